import asyncio
import time

import pytest

from surefoot import NOT_HAPPENED, Agent, SurefootError, ToolContext, ToolError, tool
from surefoot.testing import ScriptedModel, call
from tests.engine.support import QUICKLY_SETTLED, raw, shown, start, states, until

GIVE_UP = call("give_up", reason="No.")


class Shelf:
    """`put` can be undone, and `announce` cannot."""

    def __init__(self, *undo_fates, **undo_options):
        self.undone, self.keys, fates = [], [], list(undo_fates)

        @tool(risk="low", **QUICKLY_SETTLED)
        def put(item: str, ctx: ToolContext) -> dict:
            self.keys.append(ctx.idempotency_key)
            return {"slot": item.upper()}

        @put.undo(**undo_options)
        def take(result, ctx):
            self.keys.append(ctx.idempotency_key)
            fate = fates.pop(0) if fates else None
            if fate in (None, "lost reply"):
                self.undone.append(result["slot"])
            if fate:
                raise ConnectionError(fate) if isinstance(fate, str) else fate

        @tool(risk="low")
        def announce() -> None: ...

        self.take, self.tools = take, [put, announce]

    def run(self, harness, items, *then, **options):
        model = ScriptedModel(*(call("put", item=item) for item in items), *then or ["Done."])
        return harness.run(Agent("shelf", tools=self.tools, **options), "Stock", model=model)


async def test_closed_run_is_undone_newest_first_and_what_cannot_be_is_named(harness):
    shelf = Shelf()
    run = await shelf.run(harness, "ab", call("announce"), "Done.")
    plan = await harness.client.rollback_plan(run)
    assert [(effect.call, effect.undoable) for effect in plan] == [("c3", False), ("c2", True), ("c1", True)]
    run = await harness.rollback(run)
    assert (shelf.undone, states(run), len(set(shelf.keys))) == (["B", "A"], ["undone", "undone", "done"], 4)
    assert (run.status, run.stop_reason, run.answer, run.workflow) == ("stopped", "rolled_back", None, f"{run.id}~2")
    assert [effect.tool for effect in await harness.client.rollback_plan(run)] == ["announce"]

    async def listed():
        return [(row.id, row.stop_reason) for row in await harness.client.list()] == [(run.id, "rolled_back")]

    await until(listed)


async def test_rollback_to_a_call_keeps_it_and_a_later_one_takes_the_rest(harness):
    shelf = Shelf()
    run = await shelf.run(harness, "abc")
    assert states(await harness.rollback(run, to="c2")) == ["done", "done", "undone"]
    with pytest.raises(SurefootError, match="'c9' is not one of this run's effects: c1, c2, c3"):
        await harness.client.rollback_plan(run, to="c9")
    run = await harness.rollback(run)
    assert (shelf.undone, run.workflow) == (["C", "B", "A"], f"{run.id}~3")


async def test_racing_rollbacks_undo_each_effect_once(harness):
    shelf = Shelf()
    run = await shelf.run(harness, "ab")
    await asyncio.gather(*(harness.rollback(run) for _ in range(8)))
    assert shelf.undone == ["B", "A"]


async def test_waiting_run_is_stopped_and_rolled_back(harness):
    shelf = Shelf()
    run = await harness.rollback(await shelf.run(harness, "a", call("ask_user", question="More?")))
    assert (run.stop_reason, run.pending, shelf.undone, run.workflow) == ("rolled_back", [], ["A"], run.id)


@pytest.mark.parametrize(
    ("policy", "last", "state"),
    [("keep", GIVE_UP, "done"), ("rollback", GIVE_UP, "undone"), ("rollback", "Done.", "done")],
)
async def test_on_failure_decides_what_becomes_of_effects(harness, policy, last, state):
    assert states(await Shelf().run(harness, "a", last, on_failure=policy)) == [state]


@pytest.mark.parametrize(("verb", "state"), [("approve", "undone"), ("reject", "done"), ("rollback", "undone")])
async def test_on_failure_can_ask(harness, verb, state):
    run = await Shelf().run(harness, "a", GIVE_UP, on_failure="ask")
    assert 'Roll back put(item="a")?' in run.pending[0].prompt
    run = await getattr(harness, verb)(run)
    assert (run.stop_reason, states(run)) == ("gave_up", [state])


async def test_failed_undo_waits_for_a_person_and_holds_back_older_ones(harness):
    shelf = Shelf(ToolError("Locked."), ToolError("Locked."))
    run = await harness.rollback(await shelf.run(harness, "ab"))
    assert (states(run), run.pending[0].kind, run.effects[1].note) == (["done", "undo_failed"], "blocked", "Locked.")
    assert (await until(lambda: harness.client.pending()))[0].workflow == f"{run.id}~2"
    run = await harness.reject(await harness.approve(run))
    assert (run.status, states(run), shelf.undone) == ("stopped", ["done", "undo_failed"], [])
    assert (states(await harness.rollback(run)), shelf.undone) == (["undone", "undone"], ["B", "A"])


@pytest.mark.parametrize(("fate", "state"), [("lost reply", "undone"), ("never arrived", "done")])
async def test_lost_undo_is_not_repeated_until_a_person_says_what_happened(harness, fate, state):
    shelf = Shelf(fate)
    run = await harness.rollback(await shelf.run(harness, "a"))
    assert (states(run), run.pending[0].kind) == (["undoing"], "resolution")
    assert states(await harness.rollback(run)) == ["undoing"]
    assert (states(await harness.resolve(run, happened=state == "undone")), len(shelf.keys)) == ([state], 2)


@pytest.mark.parametrize("fate", ["lost reply", "never arrived"])
async def test_lost_undo_is_settled_by_its_own_reconcile(harness, fate):
    shelf = Shelf(fate)
    shelf.take.reconcile(lambda result: result["slot"] in shelf.undone or NOT_HAPPENED)
    assert (states(await harness.rollback(await shelf.run(harness, "a"))), shelf.undone) == (["undone"], ["A"])


async def test_idempotent_undo_goes_again_under_its_key(harness):
    shelf = Shelf("never arrived", idempotent=True)
    assert (states(await harness.rollback(await shelf.run(harness, "a"))), shelf.keys[1]) == (["undone"], shelf.keys[2])


async def test_undo_waits_until_no_attempt_at_the_write_can_still_land(harness):
    attempted_at, undone_at = [], []

    @tool(risk="low", idempotent=True, timeout=3, settle=0.5, backoff=0)
    def put() -> None:
        attempted_at.append(time.time())
        if len(attempted_at) == 1:
            raise ConnectionError

    put.undo(lambda: undone_at.append(time.time()))
    await harness.run(Agent("shelf", tools=[put], on_failure="rollback"), "Go", model=ScriptedModel(call(put), GIVE_UP))
    assert undone_at[0] >= attempted_at[0] + 0.5


async def test_rollback_says_until_when_an_undo_waits(harness):
    @tool(risk="low", settle=3600)
    def put() -> None:
        raise ConnectionError

    put.reconcile(lambda: True)
    put.undo(lambda: None)
    run = await harness.run(Agent("shelf", tools=[put]), "Go", model=ScriptedModel(call(put), "Done."))
    assert (states(run), run.warnings) == (["done"], [])
    await harness.client.rollback(run)
    assert "The undo of c1 waits until" in (await shown(harness, run, lambda view: view.warnings)).warnings[0]


async def test_cancel_as_a_write_finishes_undoes_it_and_a_second_cancel_does_not_stop_that(harness):
    writing, undoing, release, log = asyncio.Event(), asyncio.Event(), asyncio.Event(), []

    @tool(risk="low")
    async def put(ctx: ToolContext) -> str:
        writing.set()
        await until(lambda: ctx.cancelled)
        log.append("put")
        return "slot"

    @put.undo
    async def take(result):
        undoing.set()
        await release.wait()
        log.append(f"take {result}")

    run = await start(harness, Agent("shelf", tools=[put], on_failure="rollback"), ScriptedModel(call(put)))
    await writing.wait()
    await raw(harness, run).cancel()
    await undoing.wait()
    await raw(harness, run).cancel()
    assert (await harness.client.cancel(run)).status == "ignored"
    release.set()
    run = await harness.wait(run)
    assert (run.stop_reason, states(run), log) == ("cancelled", ["undone"], ["put", "take slot"])
