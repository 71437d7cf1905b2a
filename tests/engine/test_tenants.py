"""Tenants, and clients that are scoped to a tenant or a user."""

import inspect

import pytest

from surefoot import Agent, Client, Guard, NotPermitted, RunIdTaken, RunNotFound, SurefootError, ToolContext, tool
from surefoot.client.scoping import SCOPED_METHODS
from surefoot.core.names import WORKFLOW, task_queue
from surefoot.testing import ScriptedModel, call
from tests.engine.support import Bank, until


async def result_of(method, *arguments, **options):
    returned = method(*arguments, **options)
    if inspect.isasyncgen(returned):
        return [each async for each in returned]
    return await returned if inspect.isawaitable(returned) else returned


async def test_no_method_of_a_scoped_client_shows_or_changes_anothers_run(harness):
    bank, client = Bank(standing_approval=True), harness.client
    agent = bank.agent(model=ScriptedModel(call("pay", amount=5), call("pay", amount=6), "Paid."))
    owner = {"tenant": "acme", "user": "ann"}
    run = await harness.run(agent, "Pay", **owner)
    await client.approve(run, run.pending[0], standing={"covers": "user"}, by="fay")
    run, (standing,) = await harness.wait(run), await client.standing_approvals()
    schedule = await client.add_schedule(agent, "Pay", every="300d", **owner)
    before, ask = await client.trace(run), run.pending[0]
    of_a_run = dict.fromkeys(("show", "wait", "trace", "children", "replay", "export", "compare", "watch"), ())
    of_a_run |= dict.fromkeys(("cancel", "rollback", "rollback_plan", "resume"), ())
    of_a_run |= {"step": [1], "packet": [1], "fork": [1], "file": ["f"], "send": ["Hello"]}
    of_a_run |= {"approve": [ask], "reject": [ask], "answer": [ask, "Yes"], "resolve": [ask]}
    of_a_schedule = ("pause_schedule", "resume_schedule", "run_schedule", "remove_schedule")
    lists = ("list", "pending", "audit", "costs", "schedules", "standing_approvals")
    for_an_owner = {"scoped": [], "start": [agent, "Pay"], "call": ["bank", "pay"], "add_schedule": [agent, "Pay"]}
    for_an_owner["erase"] = []
    # tests/engine/test_bulk_undo.py tries these two on another tenant's undo.
    of_an_undo, plan = ("undo_status", "stop_undo"), await client.undo_plan(run=run)
    for_an_owner["undo_plan"] = []
    of_no_run = ("connect", "replay_file")
    for_all_tenants = ("serving", "reindex", "pause", "unpause", "pauses", "caps")
    covered = {*of_a_run, *of_a_schedule, *lists, *for_an_owner, *of_no_run, *of_an_undo, "undo", "resume_all"}
    covered |= {"revoke_standing_approval", "chat"}
    public = {name for name in dir(Client) if not name.startswith("_")}
    assert public == {*covered, *for_all_tenants}, "Add the new method to this test."
    assert covered == SCOPED_METHODS

    for other in (client.scoped(tenant="globex"), client.scoped(tenant="acme", user="bob")):
        for name, arguments in of_a_run.items():
            options = {"happened": True} if name == "resolve" else {}
            with pytest.raises(RunNotFound, match="There is no run"):
                await result_of(getattr(other, name), run.id, *arguments, **options)
        for name in of_a_schedule:
            with pytest.raises(SurefootError, match="There is no schedule"):
                await getattr(other, name)(schedule)
        with pytest.raises(RunNotFound, match="There is no run"):
            await other.undo(plan)
        with pytest.raises(RunNotFound, match="There is no chat"):
            await anext(other.chat(agent, id=run.id))
        with pytest.raises(NotPermitted):
            await anext(other.chat(agent, "Hello", id=run.id, **owner))
        with pytest.raises(RunNotFound, match="no standing approval"):
            await other.revoke_standing_approval(standing.id)
        with pytest.raises(NotPermitted):
            await other.resume_all(stop_reason="model_error", **owner)
        for name in lists:
            assert await result_of(getattr(other, name)) == [], name
        for name, arguments in for_an_owner.items():
            with pytest.raises(NotPermitted):
                await result_of(getattr(other, name), *arguments, **owner)
        for name in for_all_tenants:
            with pytest.raises(NotPermitted):
                await result_of(getattr(other, name))
        for attempt in (other.start(agent, "Pay", id=run.id), other.call("bank", "pay", run=run.id)):
            with pytest.raises(RunIdTaken, match="is taken"):
                await attempt
    for name in lists:
        assert len(await result_of(getattr(client.scoped(**owner), name))) == 1, name
    assert await client.trace(run) == before
    await client.remove_schedule(schedule)


async def test_scoped_client_needs_a_tenant_or_a_user(harness):
    for nothing in ({}, {"tenant": None}, {"tenant": ""}, {"tenant": "", "user": "ann"}, {"tenant": 7}):
        with pytest.raises(SurefootError, match="needs a tenant"):
            harness.client.scoped(**nothing)


async def test_tenant_reaches_sub_agents_forks_schedules_guards_and_reopened_runs(harness):
    seen = []

    @tool(effect="read")
    def whose(ctx: ToolContext) -> None:
        """Note the tenant."""
        seen.append((ctx.tenant, ctx.user))

    helper = Agent("helper", tools=[whose], model=ScriptedModel(call("whose"), "Done."))
    boss = Agent("boss", tools=[helper], model=ScriptedModel(call("helper", goal="Look"), "Done.", repeat=True))
    await harness.serve(boss)
    await harness.serve(Guard("desk", tools=[whose]))
    ann = harness.client.scoped(tenant="acme").scoped(user="ann")
    run = await ann.wait(await ann.start(boss, "Go"))
    await ann.send(run, "Thanks")
    await ann.wait(await ann.fork(run, 1))
    schedule = await ann.add_schedule(boss, "Go", every="300d")
    await ann.wait(await ann.run_schedule(schedule))
    await ann.remove_schedule(schedule)
    assert (await ann.call("desk", "whose")).status == "done"
    assert seen == [("acme", "ann")] * 4
    assert [each.tenant for each in await ann.list()] == ["acme"] * 7


async def test_run_with_no_memo_is_found_by_its_input(harness):
    """A run from 0.1 has no owner in its memo, and neither has one that Temporal's own client has just started."""
    id, queue = f"{harness._scope}-raw", task_queue("unserved", harness._scope)
    await harness.client._temporal.start_workflow(WORKFLOW, {"goal": "Go", "user": "ann"}, id=id, task_queue=queue)
    assert [run.id for run in await until(harness.client.scoped(user="ann").list)] == [id]
    assert await harness.client.scoped(user="bob").list() == []


async def test_once_keys_and_memories_are_kept_apart_by_tenant(harness):
    bank, found = Bank(risk="low", once=lambda to: to), []

    @tool(effect="read")
    def note(ctx: ToolContext) -> None:
        """Recall, and then remember."""
        found.append([memory.text for memory in ctx.memory.newest()])
        ctx.memory.remember("tenant", str(ctx.tenant))

    model = ScriptedModel(call("note"), call("pay", amount=5), "Paid.")
    agent = Agent("bank", tools=[note, bank.pay], model=model, memory=True)
    runs = [await harness.run(agent, "Pay", user="ann", tenant=each) for each in (None, "a/b", "acme", "a/b", None)]
    assert [len(run.effects) for run in runs] == [1, 1, 1, 0, 0]
    assert found == [[], [], [], ["a/b"], ["None"]]
