"""Each way to call a guard: the command line, sync code and a user's own workflow."""

import json
import subprocess
import sys
import uuid
from datetime import timedelta
from pathlib import Path

import pytest
from temporalio import workflow
from temporalio.client import Client as Temporal
from temporalio.exceptions import ApplicationError
from temporalio.worker import Replayer, UnsandboxedWorkflowRunner, Worker

from surefoot import Client, DefinitionError, Guard, load_agent
from surefoot.plugin import SurefootPlugin, call_tool
from tests.engine.support import Bank, until
from tests.storage.support import command

TOOLS = """
from pathlib import Path
from surefoot import tool

@tool(approval=lambda cents: cents > 100)
def pay(cents: int) -> dict:
    with Path("ledger").open("a") as ledger:
        print(cents, file=ledger)
    return {"paid": cents}
"""


def test_a_yaml_guard_is_called_from_the_terminal_and_from_a_sync_script(
    surefoot_server, tmp_path, monkeypatch, capsys
):
    name = f"pay{uuid.uuid4().hex[:8]}"
    (tmp_path / "tools.py").write_text(TOOLS)
    (tmp_path / "guard.yaml").write_text(f"name: {name}\nguard: true\ntools: [tools:pay]\n")
    monkeypatch.setenv("TEMPORAL_ADDRESS", surefoot_server.address)
    monkeypatch.setenv("SUREFOOT_HOME", str(tmp_path / "home"))

    def python(*words):
        return subprocess.run([sys.executable, *words], cwd=tmp_path, capture_output=True, text=True)

    words = [
        str(Path(sys.executable).with_name("surefoot")),
        "call",
        "guard.yaml",
        "pay",
        '{"cents": 500}',
        "--key",
        "k",
        "--wait",
        "5",
    ]
    asked = python(*words)
    assert (asked.returncode, "surefoot approve" in asked.stderr) == (3, True), asked.stderr
    assert "Pending. It waits for a person." in asked.stderr
    script = """
import asyncio
from surefoot import Client, call_sync, load_agent
guard = load_agent("guard.yaml")
ask = call_sync(guard, "pay", {"cents": 500}, key="k", until_asked=True).ask
assert ask.guard
async def approve():
    await (await Client.connect()).approve(ask.run, ask)
asyncio.run(approve())
print(call_sync(guard, "pay", {"cents": 500}, key="k").model_dump_json())
"""
    ran = python("-c", script)
    assert (ran.returncode, "Traceback" in ran.stderr) == (0, False), ran.stderr
    assert json.loads(ran.stdout.splitlines()[-1])["result"] == {"paid": 500}
    assert (tmp_path / "ledger").read_text() == "500\n"
    fork = command(capsys, "fork", json.loads(ran.stdout.splitlines()[-1])["run"], "--at", 1, code=2)
    assert "it cannot be forked" in " ".join(fork.err.split())


def test_a_guard_in_yaml_refuses_the_options_of_a_model(tmp_path):
    (tmp_path / "guard.yaml").write_text("name: g\nguard: true\ninstructions: Be kind.\n")
    with pytest.raises(DefinitionError, match=r"3.*A guard has no model"):
        load_agent(tmp_path / "guard.yaml")


@pytest.mark.parametrize("wait", [timedelta(seconds=5), "5s", -100, float("inf")])
async def test_a_bad_wait_fails_the_users_workflow_and_does_not_hang_it(wait):
    with pytest.raises(ApplicationError, match="Pass 0 or more seconds"):
        await call_tool("bank", "pay", wait=wait)


@workflow.defn(sandboxed=False)
class Checkout:
    @workflow.run
    async def run(self, guard: str) -> list[str]:
        paid = await call_tool(guard, "pay", {"amount": 5}, run=guard)
        misspelt = await call_tool(guard, "pya", run=guard)
        return [paid.status, str(paid.result), misspelt.status]


async def test_a_users_workflow_waits_for_an_approved_call_and_replays(harness, surefoot_server, monkeypatch, tmp_path):
    monkeypatch.setenv("SUREFOOT_HOME", str(tmp_path))
    bank, name = Bank(), f"bank{uuid.uuid4().hex[:8]}"
    theirs, ours = await Temporal.connect(surefoot_server.address), Client(harness._connection)
    options = {"workflows": [Checkout], "workflow_runner": UnsandboxedWorkflowRunner()}
    async with Worker(theirs, task_queue=name, plugins=[SurefootPlugin(Guard(name, tools=[bank.pay]))], **options):
        handle = await theirs.start_workflow(Checkout.run, name, id=f"checkout-{name}", task_queue=name)
        (ask,) = await until(lambda: ours.pending(agent=name))
        await ours.approve(name, ask)
        assert await handle.result() == ["done", "{'receipt': 1}", "refused"]
    await Replayer(plugins=[SurefootPlugin()], **options).replay_workflow(await handle.fetch_history())
    assert len(bank.paid) == 1
