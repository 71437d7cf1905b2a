"""A guard's run: tools with no model, called from outside."""

import asyncio
import threading

import pytest
from pydantic import SecretStr
from temporalio.workflow import Info

from surefoot import Agent, Client, Guard, RunIdTaken, SurefootError, ToolContext, ToolError, tool
from surefoot.client.client import internals
from surefoot.client.record.derived import Derived
from surefoot.core import archive
from surefoot.core.executions import Execution
from surefoot.testing import ScriptedModel
from tests.engine.support import QUICKLY_SETTLED, Bank, raw, shown, states, until
from tests.record.differences import differences


class Desk:
    """A served guard, and one run of it."""

    def __init__(self, harness, *tools, **options):
        self.harness, self.client, self.run = harness, harness.client, f"{harness._scope}-run"
        self.guard = Guard("bank", tools=tools, **options)

    async def serve(self):
        await self.harness.serve(self.guard)
        return self

    async def call(self, tool, key, wait=60, **arguments):
        return await self.client.call("bank", tool, arguments, run=self.run, key=key, wait=wait)

    async def asked(self, tool, key, **arguments):
        async def look():
            outcome = await self.call(tool, key, wait=0, **arguments)
            assert outcome.status == "pending", outcome
            return outcome.ask

        return await until(look)

    async def approve(self, ask, **options):
        assert (await self.client.approve(self.run, ask, **options)).status == "accepted"

    async def closed(self):
        return await self.client.wait(self.run, asks=False, timeout=60)


async def serving(harness, *tools, **options):
    return await Desk(harness, *tools, **options).serve()


async def test_a_key_is_one_call_for_ever(harness):
    bank = Bank(risk="low")
    desk = await serving(harness, bank.balance, bank.pay, idle_timeout=0.5)
    racing = await asyncio.gather(*(desk.call("pay", "k", amount=5) for _ in range(12)))
    assert {(each.status, each.call, each.result["receipt"]) for each in racing} == {("done", "c1", 1)}
    with pytest.raises(SurefootError, match="other arguments"):
        await desk.call("pay", "k", amount=6)
    assert (await desk.closed()).status == "ok"
    assert (await desk.client.replay(desk.run)).problems == []

    await harness.stop()
    desk.client = Client(harness._connection, harness._scope)
    assert (await desk.call("pay", "k", amount=5)).result == {"receipt": 1}
    with pytest.raises(SurefootError, match="other arguments"):
        await desk.call("pay", "k", amount=6)
    await desk.serve()
    assert (await desk.call("balance", "later")).result["balance"] == 995
    assert len(bank.paid) == 1


async def test_a_call_that_waits_holds_up_no_other_and_a_new_key_is_caught_as_a_repeat(harness):
    bank = Bank()
    desk = await serving(harness, bank.balance, bank.pay)
    first, twin = await desk.asked("pay", "a", amount=5), await desk.asked("pay", "b", amount=5)
    assert twin.id == first.id
    await desk.approve(await desk.asked("pay", "c", amount=7), arguments={"amount": 8})
    assert (await desk.call("pay", "c", amount=7)).status == "done"
    assert (await desk.call("balance", "d")).result["balance"] == 992

    waiting = asyncio.create_task(desk.call("pay", "a", amount=5))
    await desk.approve(first)
    assert (await waiting).status == "done"
    again = await desk.asked("pay", "b", amount=5)
    assert "repeats c1" in again.prompt
    await desk.client.reject(desk.run, again, reason="Paid already.")
    refused = await desk.call("pay", "b", amount=5)
    assert (refused.status, refused.code, "Paid already." in refused.error) == ("refused", "rejected", True)
    assert [int(amount) for _, amount in bank.paid] == [8, 5]


async def test_refusals_and_failures_are_outcomes_in_words(harness):
    @tool(risk="low", attempts=1)
    def ship(parcel: int) -> str:
        if parcel == 2:
            raise ToolError("The carrier is down.", "unavailable")
        return "x" * 100_000

    ship.check(lambda parcel: "No such parcel." if parcel == 1 else None)
    ship.verify(lambda parcel: parcel != 3)
    desk = await serving(harness, ship)
    calls = [("shop", 0), ("ship", "many"), ("ship", 1), ("ship", 2), ("ship", 3), ("ship", 4)]
    outcomes = await asyncio.gather(
        *(desk.call(name, f"k{n}", parcel=parcel) for n, (name, parcel) in enumerate(calls))
    )
    assert [(each.status, each.code) for each in outcomes] == [
        ("refused", "unknown_tool"),
        ("refused", "invalid_arguments"),
        ("refused", "refused"),
        ("failed", "unavailable"),
        ("failed", "verification_failed"),
        ("done", None),
    ]
    assert (outcomes[2].error, len(outcomes[-1].result)) == ("No such parcel.", 100_000)


async def test_concurrent_writes_each_see_the_total_before_them(harness):
    paid = []

    def over_the_limit(cents, ctx: ToolContext):
        return cents + sum(effect.arguments["cents"] for effect in ctx.effects) > 100

    @tool(approval=over_the_limit)
    def pay(cents: int) -> None:
        paid.append(cents)

    desk = await serving(harness, pay)
    await asyncio.gather(*(desk.call("pay", f"k{cents}", wait=0, cents=cents) for cents in (41, 42, 43, 44)))
    await shown(harness, desk.run, lambda run: len(run.pending) == 2)
    assert len(paid) == 2


async def test_an_unknown_write_waits_for_a_person_while_other_writes_go_on(harness):
    @tool(risk="low", **QUICKLY_SETTLED)
    def send(number: int) -> int:
        if number == 1:
            raise TimeoutError
        return number

    desk = await serving(harness, send)
    ask = await desk.asked("send", "a", number=1)
    assert (ask.kind, (await desk.call("send", "b", number=2)).result) == ("resolution", 2)
    await desk.client.resolve(desk.run, ask, happened=True, result=1)
    assert (await desk.call("send", "a", number=1)).result == 1


async def test_a_caller_that_gives_up_or_finds_no_worker_loses_nothing(harness, monkeypatch):
    monkeypatch.setattr("surefoot.client.calls.REPLY_SECONDS", 0.2)
    ran, release = [], threading.Event()

    @tool(risk="low")
    def slow() -> str:
        ran.append(1)
        release.wait(60)
        return "ok"

    desk = Desk(harness, slow)
    assert (await desk.call("slow", "k", wait=0)).status == "pending"
    await desk.serve()
    await until(lambda: ran)
    assert (await desk.call("slow", "k", wait=0.1)).status == "pending"
    release.set()
    assert ((await desk.call("slow", "k")).result, ran) == ("ok", [1])

    # Temporal forgets an update that no worker took, so a signal alone must do, in a replay too.
    await raw(harness, desk.run).signal("call", {"guard": "bank", "tool": "slow", "key": "signalled"})
    await until(lambda: len(ran) == 2)
    assert (await desk.client.replay(desk.run)).problems == []


async def test_outcome_of_an_edited_call_has_the_new_arguments_without_secrets(harness):
    @tool
    def pay(amount: int, pin: SecretStr) -> None:
        if amount > 100:
            raise ToolError("Too much.", kind="refused")

    desk = await serving(harness, pay)
    for key, edit, status in ("a", None, "done"), ("b", {"amount": 8}, "done"), ("c", {"amount": 800}, "refused"):
        proposed = {"amount": ord(key), "pin": "open sesame"}
        await desk.approve(await desk.asked("pay", key, **proposed), arguments=edit)
        outcome = await desk.call("pay", key, **proposed)
        assert (outcome.status, outcome.edited) == (status, edit and edit | {"pin": "[hidden]"})


async def test_outcome_says_that_a_write_which_failed_verification_was_undone(harness):
    bank = Bank(risk="low")
    bank.pay.verify(lambda: False)
    bank.pay.undo(lambda: bank.paid.clear())
    desk = await serving(harness, bank.pay)
    before = await desk.call("pay", "k", amount=5)
    await desk.client.rollback(desk.run)
    await until(lambda: not bank.paid)
    await desk.closed()
    after = await desk.call("pay", "k", amount=5)
    assert (before.code, before.undone, after.undone) == ("verification_failed", False, True)


async def test_a_run_id_never_lends_another_identity_or_starts_a_model(harness):
    bank, model = Bank(risk="low"), ScriptedModel("Done.")
    await serving(harness, bank.pay)
    await harness.serve(Agent("helper", tools=[bank.pay], model=model))
    run = f"{harness._scope}-ann"
    await harness.client.call("bank", "pay", {"amount": 1}, run=run, user="ann")
    with pytest.raises(RunIdTaken, match="another user"):
        await harness.client.call("bank", "pay", {"amount": 1}, run=run, user="bob")
    with pytest.raises(RunIdTaken, match="started with no tenant"):
        await harness.client.call("bank", "pay", {"amount": 1}, run=run, user="ann", tenant="acme")
    with pytest.raises(SurefootError, match="is an agent"):
        await harness.client.call("helper", "pay", {"amount": 1})
    assert "is a guard" in (await harness.wait(await harness.client.start("bank", "Pay"))).stop_detail
    assert (len(bank.paid), model.packets) == (1, [])


async def test_cancel_and_terminate_end_the_waiting_calls_for_good(harness):
    bank = Bank()
    desk = await serving(harness, bank.balance, bank.pay)
    await desk.asked("pay", "a", amount=1)
    await desk.client.cancel(desk.run)
    await desk.closed()
    ask = await desk.asked("pay", "b", amount=2)
    await raw(harness, ask.workflow).terminate()
    assert (await desk.call("balance", "c")).status == "done"
    ended = [await desk.call("pay", "a", amount=1), await desk.call("pay", "b", amount=2)]
    assert ([each.status for each in ended], bank.paid) == (["refused", "refused"], [])


async def test_an_undo_plan_has_the_write_that_was_just_made_while_another_call_waits(harness):
    bank = Bank(approval=lambda amount: amount > 100)
    bank.pay.undo(lambda amount: None)
    desk = await serving(harness, bank.pay)
    await desk.asked("pay", "big", amount=500)
    assert not (await desk.client.undo_plan(tool="pay")).effects

    await desk.call("pay", "small", amount=1)
    assert [each.call for each in (await desk.client.undo_plan(tool="pay")).effects] == ["c2"]


async def test_rollovers_keep_asks_keys_repeats_and_the_undo_of_archived_writes(harness, monkeypatch):
    monkeypatch.setenv("SUREFOOT_ROLLOVER_EVENTS", "60")
    monkeypatch.setattr(archive, "KEPT_CALLS", 2)
    bank, undone = Bank(approval=lambda amount: amount > 100), []
    bank.pay.undo(lambda amount: undone.append(int(amount)))
    desk = await serving(harness, bank.pay)
    ask = await desk.asked("pay", "big", amount=500)
    for amount in range(1, 11):
        assert (await desk.call("pay", f"k{amount}", amount=amount)).status == "done"
    first_event = (await raw(harness, desk.run).fetch_history()).events[0]
    carried = first_event.workflow_execution_started_event_attributes.input.payloads[0].data
    assert b'"k1"' not in carried and b'"big"' in carried
    # A notice is sent only if the memo lists its ask, and a worker may take long to start the new workflow.
    assert ask.id.encode() in first_event.workflow_execution_started_event_attributes.memo.fields["surefoot"].data

    assert (await desk.call("pay", "k1", amount=1)).result == {"receipt": 1}
    with pytest.raises(SurefootError, match="other arguments"):
        await desk.call("pay", "k1", amount=2)
    assert "repeats c2" in (await desk.asked("pay", "again", amount=1)).prompt
    await desk.approve(ask)
    assert (await desk.call("pay", "big", amount=500)).status == "done"

    assert len(await desk.client.rollback_plan(desk.run)) == 11
    assert len((await desk.client.undo_plan(tool="pay")).effects) == 11
    derived = Derived()
    for entry in (await internals(desk.client).read(desk.run)).entries:
        derived.add(Execution(id="x", workflow=desk.run, queue="", length=0), [entry])
    assert "c2" not in derived.state.calls  # The record's writer keeps no more calls than the workflow does.
    await desk.client.rollback(desk.run)
    assert states(await desk.closed()) == ["undone"] * 11
    assert undone == [500, *range(10, 0, -1)]
    assert (await desk.client.undo_plan(tool="pay")).effects == []
    assert await differences(desk.client, desk.run) == []
    assert (await desk.call("pay", "k1", amount=1)).undone


async def test_asking_for_an_outcome_as_the_run_becomes_idle_leaves_a_history_that_replays(harness, monkeypatch):
    """The request and the timer share a workflow task, in which a rollover falls due. History keeps only the timer."""
    desk = await serving(harness, Bank(risk="low").pay, idle_timeout=1.5)
    await desk.call("pay", "k", amount=5)
    await harness.stop()

    async def fired():
        events = (await raw(harness, desk.run).fetch_history()).events
        return next((event.event_id for event in events if event.HasField("timer_fired_event_attributes")), None)

    limit = await until(fired)
    monkeypatch.setattr(Info, "is_continue_as_new_suggested", lambda info: info.get_current_history_length() > limit)
    await asyncio.gather(desk.call("pay", "k", amount=5), desk.serve())
    await desk.closed()

    assert (await desk.client.replay(desk.run)).problems == []
