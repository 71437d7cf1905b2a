"""A run keeps its id and its newest state when parts of its history are deleted, and the record lacks them."""

import pytest
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.client import WorkflowFailureError

from surefoot import Agent, RunIdTaken, SurefootError
from surefoot.client.chain import describe
from surefoot.client.stored import StoredJournals
from surefoot.core.names import WORKFLOW, task_queue
from surefoot.testing import ScriptedModel, call
from tests.engine.support import states, until
from tests.engine.test_teams import boss, undoable


@pytest.fixture(autouse=True)
def _unrecorded(monkeypatch):
    async def none(journals, run):
        return []

    monkeypatch.setattr(StoredJournals, "chains", none)


async def delete(harness, workflow):
    """Delete a workflow's current execution, as retention or `temporal workflow delete` does."""
    temporal = harness.client._temporal
    execution = WorkflowExecution(workflow_id=workflow, run_id=(await describe(temporal, workflow)).run_id)
    request = DeleteWorkflowExecutionRequest(namespace=temporal.namespace, workflow_execution=execution)
    await temporal.workflow_service.delete_workflow_execution(request)

    async def gone():
        return await describe(temporal, workflow, execution.run_id) is None

    await until(gone)


async def conversation(harness, name="chat"):
    """RUN pays 1, RUN~2 pays 2, and RUN~3 waits for approval to pay 3."""
    bank = undoable(approval=lambda amount: amount == 3)
    lines = [line for amount in (1, 2, 3) for line in (call("pay", amount=amount), "Paid.")]
    agent = bank.agent(model=ScriptedModel(*lines))
    run = await harness.run(agent, "Pay", id=f"{harness._scope}-{name}", user="ann")
    run = await harness.send(await harness.send(run, "Again"), "Once more")
    await until(harness.client.pending)
    return bank, agent, run


@pytest.mark.parametrize(("gone", "name"), [(["~2"], "50%_é"), (["", "~2"], 'it\'s 100%_\\ "é"')])
async def test_run_goes_on_from_its_newest_state_whichever_earlier_part_is_deleted(harness, gone, name):
    bank, _, run = await conversation(harness, name)
    for suffix in gone:
        await delete(harness, run.id + suffix)
    assert (await harness.client.show(run.id)).pending == run.pending
    assert [record.call async for record in harness.client.audit()] == ["c1", "c2"]
    assert await harness.client.list(status="ok") == []
    run = await harness.rollback(await harness.approve(run))
    assert (run.workflow, states(run), bank.paid) == (f"{run.id}~4", ["undone"] * 3, [])


async def test_id_stays_taken_while_any_part_of_its_run_exists(harness):
    bank, agent, run = await conversation(harness)
    await delete(harness, run.id)
    await delete(harness, f"{run.id}~2")
    with pytest.raises(RunIdTaken, match="user"):
        await harness.client.start(agent, "Pay", id=run.id, user="bob")
    with pytest.raises(SurefootError, match="Choose another id"):
        await harness.client.fork(run, 5, id=run.id)
    assert (await harness.client.start(agent, "Pay", id=run.id, user="ann")).pending == run.pending

    temporal, queue = harness.client._temporal, task_queue(agent.name, harness._scope)
    with pytest.raises(WorkflowFailureError) as refused:
        await temporal.execute_workflow(WORKFLOW, {"goal": "Hello", "user": "bob"}, id=run.id, task_queue=queue)
    assert (refused.value.cause.type, f"{run.id}~3" in refused.value.cause.message) == ("invalid_request", True)
    run = await harness.approve(run)
    assert (run.user, run.status, len(bank.paid)) == ("ann", "ok", 3)

    async def listed():
        return [(each.goal, each.status) for each in await harness.client.list()] == [("Pay", "ok")]

    await until(listed)


async def test_run_whose_newest_execution_is_deleted_is_shown_but_not_continued(harness, monkeypatch):
    monkeypatch.setenv("SUREFOOT_ROLLOVER_EVENTS", "10")
    bank = undoable(risk="low")
    run = await harness.run(bank.agent(), "Pay", model=ScriptedModel(call("pay", amount=1), "Paid."))
    await delete(harness, run.id)
    run = await harness.wait(run)
    assert (states(run), "has been deleted" in run.warnings[0]) == (["done"], True)
    for act in (lambda: harness.client.rollback(run), lambda: harness.client.send(run, "More")):
        with pytest.raises(SurefootError, match="has been deleted"):
            await act()


async def test_run_is_not_continued_where_a_sub_agent_shows_that_a_later_part_existed(harness):
    child = Agent("bank", model=ScriptedModel("Helped."))
    run = await harness.run(boss(child, lines=["Hello.", call("bank", goal="Help"), "Done."]), "Go")
    run = await harness.send(run, "Delegate")
    await delete(harness, f"{run.id}~2")
    with pytest.raises(SurefootError, match="~2', has been deleted"):
        await harness.client.send(run.id, "More")
    assert await describe(harness.client._temporal, f"{run.id}~2") is None


async def test_new_run_does_not_roll_back_the_sub_agent_of_a_deleted_run_with_its_id(harness):
    bank = undoable(risk="low")
    agent = boss(bank.agent(model=ScriptedModel(call("pay", amount=5), "Paid.")))
    first = await harness.run(agent, "Go", user="ann")
    await delete(harness, first.id)
    second = await harness.run(agent, "Go", id=first.id, user="bob")
    assert await harness.client.rollback_plan(second) == []
    await harness.rollback(second)
    assert bank.paid == [("A", 5)]
