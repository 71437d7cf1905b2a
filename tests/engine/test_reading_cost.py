"""What keeps a watched run and a long conversation cheap, and that each still reads right."""

import asyncio

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.client import WorkflowHandle

from surefoot import Agent, tool
from surefoot.client.chain import describe, find_chains
from surefoot.client.live import Watched
from surefoot.core.executions import Execution
from surefoot.testing import ScriptedModel, call
from tests.engine.support import raw, start, until


def test_entries_of_a_workflow_task_count_only_once_temporal_has_accepted_that_very_task():
    watched = Watched(Execution(id="1", workflow="run", queue="q"), task=(9, 900), length=7, accepted=4)
    assert watched.length_after((9, 900)) == 7
    assert watched.length_after((3, 300)) == 4
    assert watched.length_after((9, 950)) is None
    assert watched.length_after((15, 990)) is None


async def test_watcher_beside_the_worker_sees_the_whole_trace_with_no_query(harness, monkeypatch):
    monkeypatch.delattr(WorkflowHandle, "query")
    seen = asyncio.Event()

    @tool(effect="read")
    async def fetch(page: int) -> str:
        await seen.wait()
        return "word " * 4000

    model = ScriptedModel(call("fetch", page=1), call("fetch", page=2), "Done.")
    run, events = await start(harness, Agent("desk", tools=[fetch]), model), []
    async for event in harness.client.watch(run):
        events.append(event)
        if event["event"] == "attempted":
            seen.set()
    assert events == await harness.client.trace(run)
    assert (await harness.client.show(run)).answer == "Done."


async def test_late_turn_looks_up_few_workflows_and_holds_its_checkpoint_once(harness):
    client, temporal, pasted = harness.client, harness.client._temporal, "word " * 4000
    run = await harness.run(Agent("desk"), pasted, model=ScriptedModel("Hello.", repeat=True))
    for turn in range(2, 8):
        assert (await client.send(run, f"Message {turn}")).status == "accepted"
        await raw(harness, f"{run.id}~{turn}").result()

    async def numbers(whole):
        [chain] = await find_chains(temporal, run.id, whole=whole)
        return [each.id.partition("~")[2] for each in chain.workflows]

    async def is_short():
        return await numbers(whole=False) == ["6", "7"]

    await until(is_short)
    assert await numbers(whole=True) == ["", *"234567"]
    events = (await raw(harness, f"{run.id}~7").fetch_history()).events
    assert len(pasted) < sum(event.ByteSize() for event in events) < 2 * len(pasted)

    async def is_deleted():
        return await describe(temporal, f"{run.id}~6") is None

    execution = WorkflowExecution(workflow_id=f"{run.id}~6")
    request = DeleteWorkflowExecutionRequest(namespace=temporal.namespace, workflow_execution=execution)
    await temporal.workflow_service.delete_workflow_execution(request)
    await until(is_deleted)
    assert await numbers(whole=False) == ["7"]
