"""Whole runs with encryption on."""

import asyncio
import json
import re
import uuid
from datetime import timedelta

from temporalio import activity
from temporalio.api.workflowservice.v1 import QueryWorkflowRequest
from temporalio.client import Client as Temporal
from temporalio.worker import Worker

from surefoot import Agent, Client, ToolContext, ToolError, tool
from surefoot.activities.tools.validation import ValidationActivities
from surefoot.core import messages as m
from surefoot.core.names import task_queue
from surefoot.runtime.worker import serve
from surefoot.server import embedded
from surefoot.storage import payloads
from surefoot.testing import ScriptedModel, call
from surefoot.workflows.run.agent_run import AgentRun
from tests.engine.support import Bank, states, until
from tests.storage.support import KEYS, NEW, OLD, command, connected, id_of, listed


def canaries(data):
    return {found.decode() for found in re.findall(rb"canary-([a-z]+)", data)}


def canary_agent():
    seen = asyncio.Event()

    @tool(effect="read")
    async def look(what: str, ctx: ToolContext) -> dict:
        ctx.progress("canary-progress")
        await seen.wait()
        return {"found": "canary-result", "more": ["filler"] * 5000 + ["canary-long"]}

    @tool(effect="read", attempts=2, backoff=0.01)
    def broken() -> None:
        raise ConnectionError("canary-error")

    @tool(risk="high", once=lambda order: order)
    def pay(order: str) -> str:
        return "paid"

    @pay.undo
    def pay_back() -> None: ...

    @tool(effect="read")
    def doomed() -> None:
        raise ToolError("canary-fatal", kind="fatal")

    helper = Agent("helper", "Helps.", model=ScriptedModel("Helped."))
    script = ScriptedModel(
        [call(look, what="canary-argument"), call(broken)],
        call("ask_user", question="canary-ask"),
        call("helper", goal="canary-child"),
        call(pay, order="canary-claim"),
        call(doomed),
    )
    tools = [look, broken, pay, doomed, helper]
    return Agent("bird", "canary-instructions", tools=tools, model=script, on_failure="keep"), seen


async def test_server_holds_no_user_data_and_every_reader_works(tmp_path, monkeypatch):
    monkeypatch.setattr(payloads, "_ASIDE_BYTES", 4000)
    home, (agent, seen) = tmp_path / "home", canary_agent()
    server = await asyncio.to_thread(embedded.up, home, scratch=True)
    try:
        client, plain = Client(await connected(server, **{KEYS: NEW})), await Temporal.connect(server.address)
        async with client.serving(agent):
            run = await client.start(agent, "canary-goal", input={"a": "canary-input"}, user="canary-user")

            async def progress():
                return "canary-progress" in (await client.show(run)).model_dump_json()

            await until(progress)
            held = [(await plain.get_workflow_handle(run.id).describe()).raw_description.SerializeToString()]
            seen.set()
            run = await client.wait(run, timeout=60)
            (ask,) = await until(client.pending)
            assert "canary-ask" in ask.model_dump_json()
            request = {"namespace": "default", "execution": {"workflow_id": run.id}}
            details = await plain.workflow_service.query_workflow(
                QueryWorkflowRequest(**request, query={"query_type": "__temporal_workflow_metadata"})
            )
            held.append(details.SerializeToString())
            await client.answer(run, ask, "canary-answer")
            run = await client.wait(run, timeout=60)
            # In plain JSON, as the Temporal CLI sends it.
            await plain.get_workflow_handle(run.id).signal("approve", {"ask": run.pending[0].id, "by": "canary-plain"})
            run = await client.wait(run, timeout=60, asks=False)
            assert (run.status, states(run)[-1], "canary-fatal" in run.stop_detail) == ("failed", "done", True)

            fork = await client.wait(await client.fork(run, 2), timeout=60)
            await client.cancel(fork, reason="canary-reason")
            await client.wait(fork, timeout=60, asks=False)
            await client.rollback(run)
            assert states(await client.wait(run, timeout=60))[-1] == "undone"
        schedule = await client.add_schedule(agent, "canary-schedule", every="300d")
        await client.pause_schedule(schedule)
        assert [each.goal for each in await until(client.schedules)] == ["canary-schedule"]
        await listed(client, run, fork)
        assert {row.goal for row in await client.list()} == {"canary-goal", "canary-child"}
        assert "canary-answer" in json.dumps(await client.trace(run))
        assert "canary-claim" in "".join([record.model_dump_json() async for record in client.audit()])
        assert (await client.replay(run)).ok
        (tmp_path / "run.json").write_text(await client.export(run))

        async for row in plain.list_workflows():
            held.append(row.raw_info.SerializeToString())
            history = await plain.get_workflow_handle(row.id, run_id=row.run_id).fetch_history()
            held += [event.SerializeToString() for event in history.events]
        held.append(
            (
                await plain.get_schedule_handle((await anext(await plain.list_schedules())).id).describe()
            ).raw_description.SerializeToString()
        )
    finally:
        await asyncio.to_thread(embedded.down, home)
    assert canaries(b"\n".join(held)) == {"plain"}
    assert canaries(b"\n".join(path.read_bytes() for path in home.rglob("*") if path.is_file())) == {"plain"}
    # An export needs no key.
    played = await Client.replay_file(tmp_path / "run.json")
    assert (played.ok, played.missing) == (True, [])
    assert canaries(played.model_dump_json().encode()) >= {"goal", "long", "error", "claim", "child", "fatal"}


def paying():
    bank = Bank(attempts=1)
    model = ScriptedModel(call(bank.pay, amount=5), call(bank.pay, amount=6), "Paid.")
    return bank, Agent(f"a{uuid.uuid4().hex[:8]}", tools=[bank.pay], model=model)


async def start_impatiently(client, agent):
    """A task that fails twice is left to time out, which by default takes ten seconds."""
    queue, timeout = task_queue(agent.name, "keys"), timedelta(seconds=3)
    await client._temporal.start_workflow(
        "AgentRun", {"goal": "Pay"}, id=agent.name, task_queue=queue, task_timeout=timeout
    )
    return agent.name


async def test_open_run_outlives_turning_encryption_on_a_wrong_key_and_a_rotation(surefoot_server, capsys, monkeypatch):
    bank, agent = paying()
    plain, old, wrong, both = [
        Client(await connected(surefoot_server, **{KEYS: keys}), "keys") for keys in ("", OLD, NEW, f"{NEW} {OLD}")
    ]
    async with plain.serving(agent):
        run = await plain.wait(await start_impatiently(plain, agent), timeout=60)
    async with old.serving(agent):
        await old.approve(run, run.pending[0])
        run = await old.wait(run, timeout=60)
    await old.approve(run, run.pending[0])

    async def refusals():
        events = (await old._temporal.get_workflow_handle(run.id).fetch_history()).events
        return "".join(event.workflow_task_failed_event_attributes.failure.message for event in events)

    async with wrong.serving(agent):
        assert f"the key {id_of(OLD)}, and this process has only {id_of(NEW)}" in await until(refusals)
    assert len(bank.paid) == 1
    async with both.serving(agent):
        run = await both.wait(run, timeout=60)
    assert (run.status, states(run), len(bank.paid)) == ("ok", ["done", "done"], 2)

    monkeypatch.setenv("TEMPORAL_ADDRESS", surefoot_server.address)
    for words in (["show", run.id], ["export", run.id]):
        said = (await asyncio.to_thread(command, capsys, *words, code=1)).err
        assert said.startswith(f"Error: This was encrypted with the key {id_of(OLD)}, and this process has no key.")
        assert said.count("\n") == 1


async def test_write_that_falls_to_a_worker_without_the_key_is_handed_back(surefoot_server, monkeypatch):
    bank, agent = paying()
    keyed, keyless = [Client(await connected(surefoot_server, **{KEYS: keys}), "keys") for keys in (OLD, NEW)]
    async with serve(keyed._temporal, [agent], scope="keys") as (host,):
        run = await keyed.wait(await keyed.start(agent, "Pay"), timeout=60)
    await keyed.approve(run, run.pending[0])

    @activity.defn(name=m.activity_for("call"))
    async def never(invocation: m.Invocation) -> None:
        raise AssertionError

    # Its workflow tasks go to a worker that has the key, and its activities to one that has another.
    queue, local = task_queue(agent.name, "keys"), ValidationActivities(host).activities()

    async def handed_back_twice():
        events = (await keyed._temporal.get_workflow_handle(run.id).fetch_history()).events
        said = [event.activity_task_failed_event_attributes.failure.message for event in events]
        return sum(f"the key {id_of(OLD)}" in each for each in said) >= 2

    async with (
        Worker(keyed._temporal, task_queue=queue, workflows=[AgentRun], activities=local, no_remote_activities=True),
        Worker(keyless._temporal, task_queue=queue, activities=[never]),
    ):
        await until(handed_back_twice)
    async with keyed.serving(agent):
        run = await keyed.wait(run, timeout=60)
    assert (states(run), [ask.kind for ask in run.pending], len(bank.paid)) == (["done"], ["approval"], 1)
