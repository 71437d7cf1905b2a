import asyncio
import base64
import contextlib
import dataclasses
import os
import re
import sys
import uuid

import pytest
from temporalio.client import Client as Temporal
from temporalio.client import WorkflowExecutionStatus, WorkflowFailureError
from temporalio.converter import DataConverter
from temporalio.worker import Replayer, Worker

from surefoot import Agent, Client, DefinitionError, SurefootError, ToolContext, tool
from surefoot.plugin import SurefootPlugin
from surefoot.server.connection import connect_to
from surefoot.testing import ScriptedModel, call
from tests import processes
from tests.engine.support import states, until
from tests.plugin.team import Delegate, Reversing, shout

CODED = dataclasses.replace(DataConverter.default, payload_codec=Reversing())


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("SUREFOOT_HOME", str(tmp_path))


def unique():
    return f"team-{uuid.uuid4().hex[:8]}"


@contextlib.asynccontextmanager
async def team(server, plugin, converter=DataConverter.default):
    """Gives a function that starts their workflow, and our own client."""
    theirs, queue = await Temporal.connect(server.address, data_converter=converter), unique()

    def start(agent, goal="pay", **request):
        return theirs.start_workflow(Delegate.run, args=[agent, goal, request], id=unique(), task_queue=queue)

    async with Worker(theirs, task_queue=queue, workflows=[Delegate], activities=[shout], plugins=[plugin]):
        yield start, Client(await connect_to(server))


async def first_ask(client, agent):
    return (await until(lambda: client.pending(agent=agent.name)))[0]


@pytest.mark.parametrize("encrypted", [False, True])
async def test_child_is_an_ordinary_run_beside_a_codec_of_theirs(surefoot_server, monkeypatch, encrypted):
    if encrypted:
        monkeypatch.setenv("SUREFOOT_ENCRYPTION_KEYS", base64.b64encode(os.urandom(32)).decode())
    ledger = []

    @tool
    def pay(cents: int) -> None:
        ledger.append(cents)

    @pay.undo
    def take_back(cents: int) -> None:
        ledger.remove(cents)

    agent = Agent(unique(), tools=[pay])
    plugin = SurefootPlugin(agent, model=ScriptedModel(call(pay, cents=5), "Paid."))
    async with team(surefoot_server, plugin, CODED) as (start, client):
        parent = await start(agent.name, user="customer-7")
        ask = await first_ask(client, agent)
        assert [(run.id, run.goal) for run in await client.list(agent=agent.name)] == [(ask.run, "PAY")]
        await client.approve(ask.run, ask)
        ending = await parent.result()
        assert (ending.run, ending.status, ending.answer, ledger) == (ask.run, "ok", "Paid.", [5])
        await client.rollback(ask.run)
        assert (states(await client.wait(ask.run)), ledger) == (["undone"], [])

        failing = await start(agent.name, forbid=["no_such_tool"])
        ending = await failing.result()
        assert (ending.status, ending.stop_reason) == ("failed", "invalid_request")
        assert "no_such_tool" in ending.stop_detail

    replayer = Replayer(workflows=[Delegate], data_converter=CODED, plugins=[SurefootPlugin()])
    for handle in (parent, failing):
        history = await handle.fetch_history()
        await replayer.replay_workflow(history)
        (scheduled,) = (e for e in history.events if e.HasField("activity_task_scheduled_event_attributes"))
        (sent,) = scheduled.activity_task_scheduled_event_attributes.input.payloads
        assert sent.metadata["encoding"] == b"binary/encrypted"
        assert any(b"PAY" in event.SerializeToString() for event in history.events) != encrypted


@pytest.mark.parametrize("how", ["cancel", "terminate"])
async def test_write_is_seen_through_when_the_parent_goes(surefoot_server, how):
    begun, told, go_on = asyncio.Event(), asyncio.Event(), asyncio.Event()

    @tool(risk="low")
    async def pay(ctx: ToolContext) -> str:
        begun.set()
        await until(lambda: ctx.cancelled)
        told.set()
        await go_on.wait()
        return "paid"

    agent, run = Agent(unique(), tools=[pay], model=ScriptedModel(call(pay), "Paid.")), unique()
    async with team(surefoot_server, SurefootPlugin(agent)) as (start, client):
        parent = await start(agent.name, id=run)
        await begun.wait()
        await getattr(parent, how)()
        await told.wait()
        waited = (await parent.describe()).status == WorkflowExecutionStatus.RUNNING
        go_on.set()
        ended = await client.wait(run)
        assert (ended.stop_reason, states(ended), waited) == ("cancelled", ["done"], how == "cancel")
        with pytest.raises(WorkflowFailureError):
            await parent.result()
    assert (await parent.describe()).status.name == {"cancel": "CANCELED", "terminate": "TERMINATED"}[how]
    await Replayer(workflows=[Delegate]).replay_workflow(await parent.fetch_history())


async def test_bad_request_fails_the_caller_and_a_terminated_run_is_an_ending(surefoot_server):
    async with team(surefoot_server, SurefootPlugin()) as (start, client):
        for agent, goal, request, said in [
            ("no name", "pay", {}, "not an agent's name"),
            ("shop", " ", {}, "the goal is empty"),
            ("shop", "pay", {"id": "a~2"}, "marks a reopened run"),
            ("shop", "pay", {"password": "1234"}, "sent as asterisks"),
        ]:
            with pytest.raises(WorkflowFailureError) as failed:
                await (await start(agent, goal, **request)).result()
            assert said in failed.value.cause.message
        unserved = unique()
        parent = await start(unserved)
        (run,) = await until(lambda: client.list(agent=unserved))
        await client._temporal.get_workflow_handle(run.id).terminate()
        assert (await parent.result()).stop_reason == "terminated"


async def test_plugin_on_a_client_serves_its_agents_once_for_all_workers(surefoot_server):
    opened = []
    agent = Agent(unique(), lifespan=lambda: opened.append(True), model=ScriptedModel("Hello."))
    theirs = await Temporal.connect(surefoot_server.address, plugins=[SurefootPlugin(agent)])
    one, other = (Worker(theirs, task_queue=unique(), workflows=[Delegate], activities=[shout]) for _ in range(2))
    async with one, other:
        ending = await theirs.execute_workflow(
            Delegate.run, args=[agent.name, "greet", {}], id=unique(), task_queue=other.task_queue
        )
    assert (ending.answer, opened) == ("Hello.", [True])


async def test_agent_that_cannot_be_served_stops_their_worker_with_the_cause(surefoot_server):
    def lifespan():
        raise OSError("no database")

    with pytest.raises(SurefootError, match="no database"):
        async with team(surefoot_server, SurefootPlugin(Agent(unique(), lifespan=lifespan))):
            await asyncio.Event().wait()
    with pytest.raises(DefinitionError, match="an argument of its own"):
        SurefootPlugin([Agent("listed")])


def test_example_is_approved_from_the_command_line(surefoot_server, tmp_path):
    with processes.Commands(surefoot_server, tmp_path, processes.ENGINE) as surefoot:
        example = surefoot.spawn(processes.CHECKOUT / "examples/own_worker.py", program=(sys.executable,))
        run = processes.until(lambda: re.search(r"surefoot approve (\S+)\n", example.out), lambda: example.err)[1]
        asks = processes.until(
            lambda: [ask["id"] for ask in surefoot.run("pending", "--json").json if ask["run"] == run],
            lambda: example.err,
        )
        surefoot.run("approve", run, *asks)
        assert "Dear customer: Refunded 4200 cents." in example.wait().out
