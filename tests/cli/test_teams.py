import io
from datetime import UTC, datetime

from surefoot.cli.report import print_run
from surefoot.cli.screen import Screen
from surefoot.client.details import Child
from surefoot.client.views import CallView, Effect, Run, Usage
from tests.cli.scripts import APPROVAL, goal, pay, printed_command
from tests.processes import until


def test_batch_is_seen_through_as_far_as_it_goes_and_its_plan_looks_inside(surefoot, cli, ledger, name, tmp_path):
    scripts = [[pay("baker")], [{"slow": {}}], [{"mail": {"to": "admin"}}], [pay("courier")]]
    process = surefoot.spawn("run", "team.py", goal({"orders": {"scripts": scripts}}), "--id", name)
    until(lambda: ledger("slow"))
    process.says("o1 waits for a person")
    (tmp_path / "release").touch()
    left = process.wait(3)
    assert ledger("slow ended", "mail", "pay") == ["slow ended", "mail admin"]
    assert "Sub-agents: 2 needs_human, 2 ok" in cli("show", name).out
    assert f"Parent   {name}\n" in cli("show", f"{name}/orders/o1").out

    cli(*printed_command(left.out, "approve"))
    ended = cli(*printed_command(left.out, "run"), "--yes")
    assert sorted(ledger("pay")) == ["pay baker 10", "pay courier 10"]
    assert ended.err.count('to: "courier"') == 1

    plan = cli("rollback", name, code=2).out
    assert plan.index("o4 c1 undo pay") < plan.index("o3 c1 cannot be undone: mail") < plan.index("o1 c1 undo pay")


def test_sub_agents_ask_is_prompted_for_and_again_after_a_bad_edit(surefoot, ledger):
    terminal = surefoot.terminal("run", "team.py", goal({"shop": {"goal": goal(pay())}}))
    for amount in ("lots", "40"):
        terminal.answer(APPROVAL, "e")
        terminal.answer("Set:", f"amount={amount}")
        terminal.answer("Set:", "")
        terminal.answer("Approve it as edited? [y/N]", "y")
    assert terminal.wait().count("From the sub-agent") == 2
    assert ledger("pay") == ["pay baker 40"]


def test_run_whose_sub_agent_sleeps_for_days_is_left_to_a_worker(cli):
    left = cli("run", "team.py", goal({"orders": {"scripts": [[{"wait": {"days": 3}}]]}}), code=3)
    assert printed_command(left.out, "worker") == ["worker", "team.py"]


def test_thousand_steps_and_hundreds_of_children_fit_a_page_with_their_trouble_shown():
    calls = [CallView(id=f"c{n}", step=n, tool="pay", arguments={}, reason="", state="ok") for n in range(1000)]
    plain = {"tool": "pay", "arguments": {}, "undoable": True, "origin": "own", "approved_by": None, "note": ""}
    effects = [
        Effect.model_construct(call=f"c{n}", state="unknown" if n == 3 else "done", **plain) for n in range(1000)
    ]
    run = Run.model_construct(
        **dict.fromkeys(name for name, field in Run.model_fields.items() if field.is_required())
        | {"id": "r", "status": "running", "started_at": datetime.now(UTC), "calls": calls, "effects": effects}
        | {"pending": [], "ignored": [], "conversation": [], "workspace": {}, "warnings": ["The window is small."]}
        | {"usage": Usage(steps=1000, calls=1000, tokens=0, usd=None, seconds=1, estimated=False)}
    )
    out = io.StringIO()
    print_run(
        Screen(out), run, [Child(id=f"r/{n}", call="c1", status="ok" if n < 299 else "failed") for n in range(300)]
    )
    assert len(out.getvalue().splitlines()) < 100
    for expected in ("980 earlier calls", "c3 unknown", "299 ok, 1 failed", "failed r/299", "The window is small."):
        assert expected in out.getvalue()
