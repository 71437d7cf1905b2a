"""Undoing the writes that match filters, across runs."""

from datetime import UTC, datetime

import pytest

from surefoot import Agent, Guard, NotPermitted, RunNotFound, SurefootError, ToolError, tool
from surefoot.client import undo_plans
from surefoot.client.later_writes import WriteId
from surefoot.client.undo_jobs import group
from surefoot.client.undo_plans import PlannedUndo
from surefoot.testing import ScriptedModel, call
from tests.engine.support import QUICKLY_SETTLED, Bank, states, until


class Prices:
    """A write that overwrites a value, and an undo that puts the old value back."""

    def __init__(self, harness):
        self.harness, self.now, self.locked = harness, {}, set()

        @tool(risk="low")
        def set_price(sku: str, cents: int) -> int:
            """Change a price, and give the old one."""
            old, self.now[sku] = self.now.get(sku, 100), cents
            return old

        @set_price.undo
        def restore(sku, result):
            if (sku, self.now[sku]) in self.locked:
                raise ToolError("The price is locked.")
            self.now[sku] = result

        self.guard = Guard("prices", tools=[set_price])

    async def set(self, run, sku, cents, **who):
        run = f"{self.harness._scope}-{run}"
        await self.harness.client.call("prices", "set_price", {"sku": sku, "cents": cents}, run=run, **who)
        return run


async def undo(client, **selection):
    return await client.undo_status(await client.undo(await client.undo_plan(**selection)), wait=60)


async def ended(client, job):
    async def look():
        return (found := await client.undo_status(job)).status == "ended" and found

    return await until(look)


def left(job):
    return sorted((each.run[-1], each.call, each.obstacle) for each in job.left)


async def test_good_later_write_to_the_same_thing_stays_and_bad_ones_are_undone_in_order(harness):
    prices, client = Prices(harness), harness.client
    await harness.serve(prices.guard)
    await prices.set("a", "tea", 1)
    await prices.set("b", "jam", 2)
    await prices.set("c", "jam", 3)
    await prices.set("d", "egg", 4)
    fixed_at = datetime.now(UTC)
    good = await prices.set("e", "tea", 150)
    await prices.set("d", "ham", 500)

    plan = await client.undo_plan(tool="set_price", until=fixed_at)
    assert [(each.arguments["cents"], each.obstacle) for each in plan.effects] == [
        *((cents, None) for cents in (4, 3, 2)),
        (1, "overwritten"),
    ]
    assert (plan.effects[-1].later, plan.warnings) == (WriteId(run=good, call="c1"), [])

    prices.locked.add(("jam", 3))
    job = await client.undo_status(await client.undo(plan), wait=60)
    assert (job.status, job.undone, job.total) == ("ended", 1, 4)
    assert left(job) == [("a", "c1", "overwritten"), ("b", "c1", "newer_failed"), ("c", "c1", "undo_failed")]
    assert any("The price is locked." in each.reason for each in job.left)

    prices.locked.clear()
    job = await client.undo_status(await client.undo(plan), wait=60)
    assert (job.undone, prices.now) == (3, {"tea": 150, "jam": 100, "egg": 100, "ham": 500})
    assert (await undo(client, tool="set_price", until=fixed_at, force=True)).undone == 1
    assert prices.now["tea"] == 100


async def test_sub_agents_write_is_undone_by_a_hook_written_afterwards_once_a_worker_is_back(harness):
    bank, client, undone = Bank(risk="low"), harness.client, []
    model = ScriptedModel(call("bank", goal="Pay"), "Done.", "I see.")

    def boss():
        return Agent("boss", tools=[bank.agent(model=ScriptedModel(call("pay", amount=5), "Paid."))], model=model)

    run = await harness.run(boss(), "See to it")
    job = await undo(client, agent="boss")
    assert [(each.run, each.obstacle) for each in job.left] == [(f"{run.id}/c1", "no_hook")]

    bank.pay.undo(lambda amount: undone.append(int(amount)))
    await harness.serve(boss())
    plan = await client.undo_plan(agent="boss")
    for selection in ({"run": run, "call": "c1"}, {"version": run.version}):
        assert (await client.undo_plan(**selection)).effects == plan.effects
    with pytest.raises(SurefootError, match=r"has made no write with the id 'c9'\. Name one of its writes: c1\."):
        await client.undo_plan(run=run, call="c9")
    await harness.stop()
    job = await client.undo_status(await client.undo(plan, by="ops"), wait=60)
    warning = "No worker serves 'bank'. The undo continues when you run `surefoot worker FILE`."
    assert (job.status, job.warnings) == ("waiting", [warning])

    await harness.serve(boss())
    await ended(client, job)
    assert (undone, states(await harness.wait(run)), (await client.undo_plan(run=run)).effects) == ([5], ["undone"], [])
    await harness.send(run, "What now?")
    assert "a person has undone" in model.packets[-1].turns[-1].correction
    assert [each.asked_by async for each in client.audit() if each.action == "undo"] == ["ops"]


async def test_undo_with_an_unknown_outcome_waits_for_a_person_and_holds_up_no_other_run(harness):
    bank, client, tried = Bank(risk="low", **QUICKLY_SETTLED), harness.client, []

    @bank.pay.undo
    def take_back(amount):
        tried.append(int(amount))
        if amount == 2:
            raise TimeoutError

    await harness.serve(Guard("bank", tools=[bank.pay]))
    for amount in (1, 2):
        await client.call("bank", "pay", {"amount": amount}, run=f"{harness._scope}-{amount}")
    job = await undo(client, agent="bank")
    assert (job.status, job.undone, left(job)) == ("waiting", 1, [("2", "c1", "needs_person")])
    (ask,) = (await client.show(job.left[0].run)).pending
    await client.resolve(ask.run, ask, happened=True)
    job = await ended(client, job)
    assert (job.undone, job.left, tried) == (2, [], [2, 1])


async def test_scoped_client_reaches_only_its_own_writes_and_does_not_overwrite_another_users(harness):
    prices, client = Prices(harness), harness.client
    await harness.serve(prices.guard)
    await prices.set("a", "tea", 1, tenant="north", user="u1")
    await prices.set("a", "jam", 2, tenant="north", user="u1")
    await prices.set("b", "tea", 3, tenant="north", user="u2")
    foreign = await prices.set("c", "egg", 4, tenant="south", user="u1")
    mine = client.scoped(tenant="north", user="u1")

    plan = await mine.undo_plan(agent="prices")
    assert [(each.obstacle, each.later) for each in plan.effects] == [(None, None), ("overwritten", None)]
    with pytest.raises(NotPermitted):
        await mine.undo_plan(tenant="south")
    with pytest.raises(RunNotFound):
        await mine.undo_plan(run=foreign)
    with pytest.raises(RunNotFound):
        await mine.undo(await client.undo_plan(run=foreign))
    job = await mine.undo_status(await mine.undo(plan), wait=60)
    assert prices.now == {"tea": 3, "jam": 100, "egg": 4}
    south = client.scoped(tenant="south")
    for method in (south.undo_status, south.stop_undo):
        with pytest.raises(RunNotFound):
            await method(job.id)


async def test_plan_that_is_cut_short_says_so_and_a_stopped_undo_leaves_the_rest(harness, monkeypatch):
    monkeypatch.setattr(undo_plans, "MAX_WRITES", 1)
    prices, client = Prices(harness), harness.client
    await harness.serve(prices.guard)
    await prices.set("b", "tea", 2)
    await prices.set("a", "tea", 1)
    plan = await client.undo_plan(agent="prices")
    assert not plan.complete and "2 writes match" in plan.warnings[0]
    await harness.stop()
    job = await client.stop_undo(await client.undo(plan))
    await harness.serve(prices.guard)
    assert (left(await ended(client, job)), prices.now) == ([("a", "c1", "stopped")], {"tea": 1})


@pytest.mark.parametrize(
    ("selection", "words"),
    [({}, "With no filter"), ({"user": ""}, "'user' is empty"), ({"agent": "a", "call": "c1"}, "Name its run")],
)
async def test_selection_that_could_match_too_much_is_refused(harness, selection, words):
    with pytest.raises(SurefootError, match=words):
        await harness.client.undo_plan(**selection)


def test_a_run_is_visited_a_limited_number_of_times_unless_the_order_matters():
    def write(run, number, later=None):
        rest = {"agent": "a", "tenant": None, "tool": "t", "arguments": {}, "time": 0, "state": "done"}
        return PlannedUndo(run=run, call=f"c{number}", obstacle=None, later=later, **rest)

    alternating = [write(run, number) for number in range(50, 0, -1) for run in "xy"]
    groups = group([*alternating, write("x", 0, later=WriteId(run="y", call="c1"))])
    assert (len(groups), groups[-1].calls, groups[-1].after) == (41, ["c0"], ["y"])
    assert [name for each in groups if each.run == "x" for name in each.calls] == [f"c{n}" for n in range(50, -1, -1)]
