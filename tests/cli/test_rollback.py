import asyncio

import pytest
from temporalio.client import Client as Temporal

from surefoot.cli.commands import rollback
from surefoot.client import sender
from tests.cli.scripts import goal, pay


@pytest.fixture(autouse=True)
def short_wait_for_a_worker(monkeypatch):
    """The worker of `run` has exited by the time of each rollback, so the client would wait for it in vain."""
    monkeypatch.setattr(sender, "_WORKER_WAIT_SECONDS", 0.2)


def test_rollback_shows_its_plan_then_undoes_newest_first(surefoot, cli, ledger, name):
    cli(
        "run",
        "shop.py",
        goal({"mail": {"to": "admin"}}, pay("baker"), pay("courier"), pay("driver")),
        "--id",
        name,
        "--yes",
    )

    plan = cli("rollback", name, code=2).out
    assert plan.index("c4 undo pay") < plan.index("c2 undo pay") < plan.index("c1 cannot be undone: mail")
    assert "not one of this run's effects" in cli("rollback", name, "--to", "c9", "--yes", code=1).err
    assert ledger("undo") == []

    terminal = surefoot.terminal("rollback", name, "--to", "c2", "--agent", "shop.py")
    terminal.answer("Roll back? [y/N]", "y")
    assert "The rollback is complete." in terminal.wait()
    assert ledger("undo") == ["undo driver", "undo courier"]
    assert "nothing to undo" in cli("rollback", name, "--to", "c2").out

    assert "1 effect not undone: c1" in cli("rollback", name, "--yes", "--agent", "shop.py", code=1).out
    assert ledger("undo") == ["undo driver", "undo courier", "undo baker"]


def test_plan_for_an_open_run_says_that_the_run_will_be_stopped(cli, name):
    cli("run", "shop.py", goal(pay()), "--id", name, code=3)
    plan = " ".join(cli("rollback", name, code=2).out.split())
    assert "Surefoot stops the run, and cancels any call that is waiting." in plan
    assert "So far, there is no write to undo." in plan


def test_rollback_with_no_worker_is_queued_and_a_failed_undo_waits_for_a_person(cli, ledger, name, monkeypatch):
    cli("run", "shop.py", goal(pay("baker"), pay("stubborn")), "--id", name, "--yes")
    with monkeypatch.context() as patch:
        patch.setattr(rollback, "WORKER_WAIT_SECONDS", 0.1)
        queued = cli("rollback", name, "--yes", code=1).out
    assert "The rollback is queued" in queued
    assert "surefoot worker" in queued

    waiting = cli("rollback", name, "--yes", "--agent", "shop.py", code=1).out
    assert "They will not give it back." in waiting
    assert "The rollback waits for a person" in waiting
    assert ledger("undo") == []


ONCE = """
import os
from pathlib import Path

from surefoot import Agent, ToolError, tool
from surefoot.testing import ScriptedModel, call

checks = []


@tool(once=lambda: os.environ["SHOP_NAME"])
def pay() -> None: ...


@pay.check
def denied_after_the_approval() -> None:
    checks.append(1)
    if len(checks) > 1 and not Path("access").exists():
        raise ToolError("No access.", kind="permission")


if Path("hook").exists():
    pay.undo(lambda: None)

agent = Agent(os.environ["SHOP_NAME"], tools=[pay], model=ScriptedModel(call("pay"), "Done."))
"""


def test_rollback_frees_the_once_key_of_a_run_terminated_before_its_attempt(cli, name, tmp_path, surefoot_server):
    async def terminate():
        await (await Temporal.connect(surefoot_server.address)).get_workflow_handle(name).terminate()

    (tmp_path / "once.py").write_text(ONCE)
    cli("run", "once.py", "Pay", "--id", name, "--yes", code=3)
    asyncio.run(terminate())
    (tmp_path / "access").touch()
    assert "The run holds a once key of pay" in cli("rollback", name, "--yes", "--agent", "once.py").out
    assert [each["state"] for each in cli("run", "once.py", "Pay", "--yes", "--json").json["effects"]] == ["done"]


def test_rollback_uses_an_undo_hook_that_was_added_after_the_run(surefoot, cli, name, tmp_path):
    (tmp_path / "once.py").write_text(ONCE)
    (tmp_path / "later.py").write_text(ONCE)
    (tmp_path / "access").touch()
    cli("run", "once.py", "Pay", "--id", name, "--yes")
    (tmp_path / "hook").touch()
    out = cli("rollback", name, "--yes", "--agent", "later.py").out
    assert ("c1 undo pay" in out, "The rollback is complete." in out) == (True, True)


def test_rollback_names_an_unconfirmed_write(cli, name, tmp_path):
    (tmp_path / "bank.py").write_text(
        "from surefoot import Agent, tool\n"
        "from surefoot.testing import ScriptedModel, call\n"
        "pay = tool(lambda: {'error': 'Slow down.', 'status': 429}, name='pay', risk='low')\n"
        f"agent = Agent({name!r}, tools=[pay], model=ScriptedModel(call(pay), 'No.'))\n"
    )
    cli("run", "bank.py", "Pay", "--id", name)
    assert "c1 pay failed, and was not undone" in cli("rollback", name, "--yes", code=1).out
