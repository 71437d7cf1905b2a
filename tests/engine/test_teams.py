"""Sub-agents, batches and the workspace."""

import asyncio

import pytest

from surefoot import Agent, Budget, ToolContext, ToolError, tool
from surefoot.models import Reply, Usage
from surefoot.testing import ScriptedModel, call
from tests.engine.support import Bank, heard, raw, shown, states, until

GIVE_UP = call("give_up", reason="No.")
DELEGATE = call("bank", goal="Pay them")


def boss(*tools, lines=(DELEGATE, "Done."), **options):
    return Agent("boss", tools=tools, model=ScriptedModel(*lines, repeat=True), **options)


def undoable(**options):
    bank = Bank(**options)
    bank.pay.undo(lambda amount, to: bank.paid.remove((to, amount)))
    return bank


async def test_childs_ask_shows_in_the_parent_and_once_in_pending_and_rollback_reaches_it(harness):
    bank, inner = undoable(), ScriptedModel(call("pay", amount=5), "Paid.")
    middle = Agent("middle", tools=[bank.agent(model=inner)], model=ScriptedModel(DELEGATE, "Passed on."))
    agent = boss(middle, lines=[call("middle", goal="See to it"), "Done."])
    run = await harness.run(agent, "A secret goal")
    (ask,) = run.pending
    assert ask.goal == (await harness.client.show(ask.run)).goal != run.goal
    assert (run.status, ask.run, ask.agent, ask.tool) == ("needs_human", f"{run.id}/c1/c1", "bank", "pay")
    assert (await until(lambda: harness.client.pending()), "secret" in inner.packets[0].task) == ([ask], False)
    run = await harness.approve(run)
    assert (run.status, heard(agent.model)["result"]["answer"], bank.paid, run.usage.calls) == (
        "ok",
        "Passed on.",
        [("A", 5)],
        3,
    )
    assert (states(await harness.rollback(run)), bank.paid) == (["undone"], [])
    assert states(await harness.client.show(ask.run)) == ["undone"]


async def test_child_has_no_more_rights_than_its_parent(harness):
    seen = []

    @tool(effect="read")
    def who(ctx: ToolContext) -> None:
        seen.append((ctx.user, ctx.role, ctx.environment))

    restart = tool(name="restart", roles=["operator"], risk="low")(lambda: seen.append("restarted"))
    bank, inner = Bank(risk="low"), ScriptedModel([call(who), call(restart), call("pay", amount=1)], "Tried.")
    child = Agent("bank", tools=[who, restart, bank.pay], model=inner)
    await harness.run(boss(child), "Go", user="u1", role="developer", environment="staging", forbid=["pay"])
    assert (seen, bank.paid) == ([("u1", "developer", "staging")], [])


async def test_child_spends_only_its_share_and_the_parent_pays_for_it(harness):
    def spending(packet):
        return Reply(calls=[call("balance", account=str(packet.step))], usage=Usage(input_tokens=1000))

    child = Agent("bank", tools=[Bank().balance], model=ScriptedModel(spending, repeat=True))
    lines = [Reply(calls=[DELEGATE], usage=Usage()), Reply(text="All is well.", usage=Usage())]
    run = await harness.run(boss(child.as_tool(share=0.3), lines=lines, budget=Budget(tokens=10_000)), "Go")
    assert (run.usage.tokens, "budget_tokens" in run.calls[0].message, run.stop_reason) == (
        3000,
        True,
        "insufficient_evidence",
    )


async def test_cancel_reaches_the_child_and_the_parents_policy_undoes_what_it_did(harness):
    bank = undoable(risk="low")
    child = bank.agent(model=ScriptedModel(call("pay", amount=5), call("ask_user", question="More?")))
    run = await harness.run(boss(child, on_failure="rollback"), "Go")
    await harness.client.cancel(run)
    run = await harness.client.wait(run, asks=False)
    assert (run.stop_reason, states(run), bank.paid) == ("cancelled", ["undone"], [])


async def test_terminated_parent_can_still_roll_its_child_back(harness):
    bank = undoable(risk="low")
    run = await harness.run(
        boss(bank.agent(model=ScriptedModel(call("pay", amount=5), call("ask_user", question="?")))), "Go"
    )
    await raw(harness, run).terminate()
    assert (await harness.client.wait(f"{run.id}/c1", asks=False)).stop_reason == "cancelled"
    assert (states(await harness.rollback(run)), bank.paid) == (["undone"], [])


async def test_parent_is_not_ok_over_a_child_that_stopped_half_way(harness):
    run = await harness.run(boss(Bank(risk="low").agent(model=ScriptedModel(call("pay", amount=5), GIVE_UP))), "Go")
    assert (run.effects[0].verified, "effects standing" in run.pending[0].prompt) == (False, True)
    run = await harness.rollback(run)
    assert (states(run), 'pay(amount="5"' in run.effects[0].note) == (["undo_failed"], True)


async def test_childs_failed_undo_shows_in_the_parent(harness):
    bank, fates = Bank(risk="low"), [ToolError("Locked.")]

    @bank.pay.undo
    def back():
        if fates:
            raise fates.pop()

    run = await harness.rollback(
        await harness.run(boss(bank.agent(model=ScriptedModel(call("pay", amount=5), "Paid."))), "Go")
    )
    assert (states(run), run.pending[0].kind, run.pending[0].workflow) == (["undoing"], "blocked", f"{run.id}/c1~2")
    assert states(await harness.approve(run)) == ["undone"]


async def test_depth_is_limited(harness):
    agent = Agent("level0", model=ScriptedModel("Bottom."))
    bottom = agent.model
    for level in range(1, 6):
        agent = Agent(
            f"level{level}", tools=[agent], model=ScriptedModel(call(agent.name, goal="Down"), "Up.", repeat=True)
        )
    run = await harness.run(agent, "Go")
    deepest = await harness.client.show(run.id + "/c1" * 4)
    assert ("at most 4 deep" in deepest.calls[0].message, bottom.packets) == (True, [])


async def test_agents_share_only_the_named_items(harness):
    @tool(effect="read")
    def fetch(ctx: ToolContext) -> None:
        ctx.workspace.put("rows", list(range(20_000)))
        ctx.workspace.put("secret", "salaries")

    @tool(effect="read", attempts=1, needed=False)
    def add_up(item: str, into: str, ctx: ToolContext) -> None:
        ctx.workspace.put(into, sum(ctx.workspace.get(item)))

    @tool(effect="read")
    def report(ctx: ToolContext) -> list:
        return [ctx.workspace.get("total"), ctx.workspace.version("total")]

    tries = [
        call(add_up, item=item, into=into)
        for item, into in [("secret", "total"), ("rows", "secret"), ("rows", "total")]
    ]
    inner = ScriptedModel(tries, "Added.")
    child = Agent("bank", tools=[add_up], model=inner).as_tool(reads=["rows"], writes=["total"])
    run = await harness.run(
        boss(fetch, child, report, lines=[call(fetch), DELEGATE, DELEGATE, call(report), "Done."]), "Go"
    )
    assert [each.error for each in inner.packets[-1].calls()] == ["not_found", "error", None]
    assert (run.calls[-1].result, run.workspace) == ([199_990_000, 2], {"rows": 1, "secret": 1, "total": 2})


async def test_batch_leaves_none_out_waits_for_none_and_rolls_a_failure_back_alone(harness):
    bank = undoable(approval=lambda amount: amount <= 2)

    def clerk(packet):
        number = packet.input["number"]
        return call("pay", amount=number) if packet.step == 1 else GIVE_UP if number == 3 else "Paid."

    def invoices(month: str) -> list[dict]:
        """Pay a month's invoices."""
        return [{"id": f"INV-{number}", "number": number} for number in range(1, 5)]

    batch = bank.agent(model=ScriptedModel(clerk, repeat=True)).for_each(invoices, "Pay this invoice.", at_once=2)
    agent = boss(batch, lines=[call("invoices", month="May"), call("invoices", month="may"), "Done."])
    run = await harness.run(agent, "Go")
    run = await shown(harness, run, lambda run: len(run.pending) == 2 and run.usage.calls == 3)
    assert bank.paid == [("A", 4)]
    assert sorted(ask.run for ask in run.pending) == [f"{run.id}/invoices/INV-1", f"{run.id}/invoices/INV-2"]
    run = await harness.approve(await harness.approve(run))
    first = run.calls[0].result
    assert (first["items"], first["ok"], list(first["not_ok"])) == (4, 3, [f"{run.id}/invoices/INV-3"])
    assert (run.stop_reason, "already_run" in run.calls[1].message, len(bank.paid)) == (
        "insufficient_evidence",
        True,
        3,
    )
    assert (states(await harness.rollback(run)), bank.paid) == (["undone", "failed"], [])


async def test_batch_whose_items_have_no_ids_of_their_own_starts_nothing(harness):
    lists = {"same id": [{"id": 1}, {"id": "1"}], "no id": [{"name": "a"}], "too many": list(range(1001))}

    def listing(name: str) -> list:
        return lists[name]

    calls = [call("listing", name=name) for name in lists]
    run = await harness.run(boss(Agent("bank").for_each(listing, "Go."), lines=[*calls, GIVE_UP]), "Go")
    assert [(each.error, each.children) for each in run.calls] == [("refused", [])] * 3


async def test_parent_hears_that_an_ask_has_closed_though_its_child_rolls_over(harness, monkeypatch):
    monkeypatch.setenv("SUREFOOT_ROLLOVER_EVENTS", "10")
    go_on = asyncio.Event()

    @tool(effect="read")
    async def look() -> None:
        await go_on.wait()

    model = ScriptedModel(call("ask_user", question="Whom?"), call("look"), "Done.")
    run = await harness.run(boss(Agent("bank", tools=[look], model=model)), "Pay")
    await harness.client.answer(run, run.pending[0], "A")
    await shown(harness, run, lambda run: (run.status, run.pending) == ("running", []))
    go_on.set()
    assert (await harness.wait(run)).status == "ok"


def nested(child, depth):
    """A boss with `child` that many levels below it."""
    if depth == 1:
        return boss(child)
    middle = Agent("middle", tools=[child], model=ScriptedModel(DELEGATE, "Passed on."))
    return boss(middle, lines=[call("middle", goal="See to it"), "Done."])


@pytest.mark.parametrize(("depth", "first", "amounts"), [(2, "Nothing to pay.", [5, 6]), (1, GIVE_UP, [5])])
async def test_rollback_undoes_what_a_sub_agent_wrote_after_it_had_ended(harness, depth, first, amounts):
    bank = undoable(risk="low")
    child = bank.agent(model=ScriptedModel(first, call("pay", amount=5), "Paid.", call("pay", amount=6), "Paid."))
    run = await harness.run(nested(child, depth), "Go")
    for amount in amounts:
        await harness.send(await harness.client.show(run.id + "/c1" * depth), "Pay now")
        assert (bank.paid, [each.call for each in await harness.client.rollback_plan(run)]) == ([("A", amount)], ["c1"])
        assert (states(await harness.rollback(run)), bank.paid) == (["undone"], [])
        assert await harness.client.rollback_plan(run) == []


async def test_rollback_undoes_a_write_of_a_sub_agent_that_was_read_only_when_called(harness):
    bank, model = undoable(risk="low"), ScriptedModel("Looked.", call("pay", amount=5), "Paid.")
    run = await harness.run(boss(Agent("bank", tools=[bank.balance], model=model)), "Go")
    await harness.serve(boss(bank.agent(model=model)))
    await harness.send(await harness.client.show(f"{run.id}/c1"), "Pay now")
    await shown(harness, run, lambda run: states(run) == ["done"])
    assert (states(await harness.rollback(run)), bank.paid) == (["undone"], [])


async def test_parent_follows_later_writes_and_rollbacks_of_a_batchs_items(harness):
    bank = undoable(risk="low")

    def clerk(packet):
        return call("pay", amount=packet.input["id"]) if packet.step == 2 else "Done."

    def invoices() -> list[dict]:
        return [{"id": 1}, {"id": 2}]

    batch = bank.agent(model=ScriptedModel(clerk, repeat=True)).for_each(invoices, "Pay this invoice.")
    run = await harness.run(boss(batch, lines=[call("invoices"), "Done."]), "Go")
    items = [await harness.send(await harness.client.show(item), "Pay") for item in run.calls[0].children]
    await harness.rollback(items[0])
    run = await shown(harness, run, lambda run: items[0].id in run.effects[0].note)
    assert (states(run), [each.status for each in await harness.client.children(run)]) == (["done"], ["stopped", "ok"])
    assert (states(await harness.rollback(run)), bank.paid) == (["undone"], [])


async def test_parent_shows_a_rollback_that_was_sent_to_a_run_below_it(harness):
    child = undoable(risk="low").agent(model=ScriptedModel(call("pay", amount=5), "Paid."))
    run = await harness.run(nested(child, 2), "Go")
    await harness.rollback(await harness.client.show(f"{run.id}/c1/c1"))
    await shown(harness, run, lambda run: states(run) == ["undone"])
    assert await harness.client.rollback_plan(run) == []


@pytest.mark.parametrize(
    ("stop", "depth"), [("cancel", 1), ("rollback", 2), ("temporal", 2), ("terminate", 2), ("temporal", 0)]
)
async def test_earlier_cancel_wins_over_an_approval_when_no_worker_is_up(harness, stop, depth):
    bank = Bank()
    child = bank.agent(model=ScriptedModel(call("pay", amount=5), "Paid."))
    agent = nested(child, depth) if depth else child
    run = await harness.run(agent, "Go")
    (ask,) = run.pending
    await harness.stop()
    if stop in ("cancel", "rollback"):
        await raw(harness, run).signal(stop, {})
    else:
        await (raw(harness, run).cancel() if stop == "temporal" else raw(harness, run).terminate())
    receipt = await harness.client.approve(ask.run, ask)
    assert (receipt.status, run.id in receipt.reason) == ("ignored", True)
    await raw(harness, ask.workflow).signal("approve", {"ask": ask.id})
    # The child's worker comes first, so no cancel can have reached the child from above.
    await harness.serve(child)
    assert (await harness.client.wait(ask.run, asks=False, timeout=60)).stop_reason == "cancelled"
    assert bank.paid == []


async def test_earlier_cancel_wins_when_all_workers_start_together(harness):
    bank = Bank()
    agent = nested(bank.agent(model=ScriptedModel(call("pay", amount=5), "Paid.")), 2)
    run = await harness.run(agent, "Go")
    await harness.stop()
    await raw(harness, run).signal("cancel", {})
    await raw(harness, run.pending[0].workflow).signal("approve", {"ask": run.pending[0].id})
    await harness.serve(agent)
    run = await harness.client.wait(run, asks=False, timeout=60)
    assert (run.stop_reason, states(run), bank.paid) == ("cancelled", ["failed"], [])


async def test_rollback_that_the_parent_will_ignore_does_not_stop_its_child(harness):
    bank = Bank()
    child = bank.agent(model=ScriptedModel(call("pay", amount=5), "Paid."))
    run = await harness.run(boss(child), "Go")
    await harness.stop()
    await raw(harness, run).signal("rollback", {"to": "c9"})
    await harness.serve(child)
    assert (await harness.approve(await harness.client.show(f"{run.id}/c1"))).status == "ok"
    assert bank.paid == [("A", 5)]


async def test_cancelled_parent_names_the_write_that_a_run_below_it_had_made(harness):
    child = Bank(risk="low").agent(model=ScriptedModel(call("pay", amount=5), call("ask_user", question="More?")))
    run = await harness.run(nested(child, 2), "Go")
    await harness.client.cancel(run)
    (warning,) = (await harness.client.wait(run, asks=False)).warnings
    assert ('pay(amount="5"' in warning, f"{run.id}/c1/c1" in warning) == (True, True)
