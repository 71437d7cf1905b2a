"""The ops agent on the real engine."""

import socket

from surefoot.agents.ops import DEMO_GOAL, agent, demo_agent


async def test_with_nothing_given_it_diagnoses_without_asking_and_reports_the_missing_systemctl(
    harness, host, monkeypatch
):
    monkeypatch.delenv("SUREFOOT_OPS_FOLDERS")
    monkeypatch.delenv("SUREFOOT_OPS_SERVICES")
    (host.bin / "systemctl").unlink()
    run = await harness.run(agent, "The server seems slow")
    assert (run.status, run.model, run.effects) == ("ok", "rules", [])
    assert run.answer["host"] == socket.gethostname()
    assert any("no systemctl" in gap for gap in run.answer["gaps"])
    assert all(made.state == "ok" and made.reason and len(str(made.result)) < 1500 for made in run.calls)


async def test_read_that_fails_is_a_gap_in_a_run_that_is_ok(harness, host, monkeypatch):
    def broken():
        raise OSError("No process table.")

    monkeypatch.setattr("surefoot.agents.ops.host.busiest", broken)
    run = await harness.run(agent, "The server seems slow")
    assert run.status == "ok"
    assert any("No process table" in gap for gap in run.answer["gaps"])


async def test_demo_rotates_only_once_approved_and_rollback_keeps_later_lines(harness, host, tmp_path):
    demo, log = demo_agent(tmp_path / "scratch"), tmp_path / "scratch" / "checkout.log"
    before = log.read_bytes()
    host.units(state="failed")
    run = await harness.run(demo, DEMO_GOAL)
    assert [(ask.tool, ask.risk, ask.undoable) for ask in run.pending] == [("rotate_log", "medium", True)]
    assert log.read_bytes() == before

    run = await harness.approve(run)
    assert (run.status, run.effects[0].verified) == ("ok", True)
    assert sum(file.stat().st_size for file in log.parent.iterdir()) < len(before) / 4
    assert "freed" in run.answer["done"][0]

    with log.open("ab") as writer:
        writer.write(b"written since\n")
    run = await harness.rollback(run)
    assert run.effects[0].state == "undone"
    assert log.read_bytes() == before + b"written since\n"
    assert not list(log.parent.glob("*.gz"))
