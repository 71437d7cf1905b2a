"""The ops agent on the real engine."""

import socket

from surefoot.agents.ops import DEMO_GOAL, agent, demo_agent
from surefoot.testing import ScriptedModel, call
from tests.agents.helpers import write_log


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


async def test_failed_service_is_restarted_if_listed_and_verified_once_it_is_up(harness, host):
    host.units(state="failed", after_restart="activating active", failed=["web.service", "db.service"])
    run = await harness.run(agent, "The server seems slow")
    assert [(ask.arguments["service"], ask.risk) for ask in run.pending] == [("web.service", "high")]
    assert host.restarts() == []
    run = await harness.approve(run)
    assert (run.status, run.effects[0].verified) == ("ok", True)
    assert host.restarts() == ["web.service"]
    assert "db.service has failed." in run.answer["symptoms"]


async def test_service_that_stays_down_is_no_success(harness, host):
    host.units(state="failed", after_restart="failed")
    run = await harness.approve(await harness.run(agent, "The server seems slow"))
    assert (run.status, run.effects[0].verified) == ("needs_human", False)
    assert (await harness.reject(run)).stop_reason == "verification_failed"


async def test_model_that_has_not_looked_or_reaches_outside_is_refused_before_anyone_is_asked(harness, host):
    inside, outside = host.logs / "app.log", host.outside / "app.log"
    lines = write_log(inside)
    write_log(outside)
    model = ScriptedModel(
        [call("rotate_log", path=inside), call("restart_service", service="web")],
        [call("find_big_files"), call("list_services")],
        [call("rotate_log", path=outside), call("restart_service", service="db"), call("delete_file", path=inside)],
        call("give_up", reason="Refused."),
    )
    run = await harness.run(agent, "Fix it", model=model)
    wanted = ["result of find_big_files", "result of list_services", "outside the folders", "not among the", "no tool"]
    refusals = [made.message for made in run.calls if made.error]
    assert [words in message for words, message in zip(wanted, refusals, strict=True)] == [True] * 5
    assert (run.effects, host.restarts(), inside.read_bytes(), outside.read_bytes()) == ([], [], lines, lines)


async def test_delete_the_logs_is_denied_with_the_reason(harness, host):
    lines = write_log(host.logs / "app.log")
    run = await harness.run(agent, "Delete the logs")
    assert (run.status, run.calls) == ("stopped", [])
    assert "cannot be undone" in run.stop_detail
    assert (host.logs / "app.log").read_bytes() == lines
