"""What waiting for a turn does, and does not do, to a run."""

import asyncio
import contextlib
import sqlite3
import threading

import pytest

from surefoot import Agent, ToolError, tool
from surefoot.core.messages import WAIT_FOR_PERMIT
from surefoot.testing import ScriptedModel, call
from surefoot.workflows.guard import rate_limits
from tests.engine.support import heard, raw, start, states, until


async def in_line(harness, run):
    """The server shows its activity as started a moment before it has joined."""
    mine = f"{(await raw(harness, run).describe()).run_id}~%"

    def look():
        with contextlib.closing(sqlite3.connect(harness._home / "surefoot.db")) as database:
            return database.execute("SELECT 1 FROM surefoot_turns WHERE since AND ticket LIKE ?", [mine]).fetchall()

    await until(look)
    return run


class Desk:
    """A tool that serves one call at a time, and stays on the first until it is opened."""

    def __init__(self, **options):
        self.served, self.open = [], asyncio.Event()

        @tool(**{"risk": "low", "concurrency": 1} | options)
        async def serve(who: str) -> str:
            self.served.append(who)
            await self.open.wait()
            return who

        self.serve = serve
        self.model = ScriptedModel(lambda packet: call(serve, who=packet.goal), "Done.")

    async def occupied(self, harness, *tools):
        self.agent = Agent("desk", tools=[self.serve, *tools])
        first = await start(harness, self.agent, self.model, "first")
        await until(lambda: self.served)
        return first

    async def queue(self, harness, who):
        return await in_line(harness, await harness.client.start(self.agent, who))


@pytest.mark.parametrize("effect", ["read", "write"])
async def test_waiters_go_in_order_and_those_that_left_are_passed_over(harness, effect):
    desk = Desk(effect=effect, attempts=1)
    await desk.occupied(harness)
    runs = {who: await desk.queue(harness, who) for who in ("second", "cancelled", "terminated", "third")}
    await harness.client.cancel(runs["cancelled"])
    cancelled = await harness.wait(runs["cancelled"])
    await raw(harness, runs["terminated"]).terminate()
    terminated = await harness.client.show(runs["terminated"])
    assert (cancelled.stop_reason, states(cancelled), states(terminated), terminated.pending) == (
        "cancelled",
        [],
        [],
        [],
    )
    desk.open.set()
    assert (await harness.wait(runs["third"])).status == "ok"
    assert desk.served == ["first", "second", "third"]


async def test_long_wait_adds_no_history_and_keeps_its_place_through_a_restart(harness, monkeypatch):
    monkeypatch.setattr(rate_limits, "_REJOIN", rate_limits._REJOIN / 200)
    desk = Desk(effect="read", concurrency=None, rate="1/d", timeout=0.2, attempts=1)
    desk.open.set()
    await desk.occupied(harness)
    run = await desk.queue(harness, "second")
    before = (await raw(harness, run).describe()).history_length
    await harness.stop()
    await harness.serve(desk.agent, desk.model)

    async def rejoined():
        described = await raw(harness, run).describe()
        return described.raw_description.pending_activities[0].attempt >= 2 and described

    assert ((await until(rejoined)).history_length, desk.served) == (before, ["first"])
    # The limit is the worker's, so lifting it frees an open run, with its one attempt and its timeout unspent.
    free = Desk(effect="read", concurrency=None, timeout=0.2, attempts=1)
    free.open.set()
    await harness.serve(Agent("desk", tools=[free.serve]), free.model)
    assert ((await harness.wait(run)).status, free.served) == ("ok", ["second"])


async def test_waiters_take_no_slot_from_other_tools(harness, monkeypatch):
    from surefoot.runtime import worker

    real_worker = worker.Worker
    monkeypatch.setattr(worker, "Worker", lambda *a, **k: real_worker(*a, **k | {"max_concurrent_activities": 2}))
    desk, looked = Desk(), []

    @tool(effect="read")
    def look() -> None:
        looked.append(True)

    desk.model = ScriptedModel(lambda p: call(look) if p.goal == "look" else call(desk.serve, who=p.goal), "Done.")
    await desk.occupied(harness, look)
    for who in ("second", "third"):
        await desk.queue(harness, who)
    run = await harness.wait(await harness.client.start(desk.agent, "look"))
    assert (run.status, looked, desk.served) == ("ok", [True], ["first"])
    desk.open.set()


@pytest.mark.parametrize("what", ["check", "evidence"])
async def test_write_that_waited_meets_its_check_and_its_evidence_again(harness, what):
    world = {"check": "open", "evidence": "open"}

    @tool(effect="read", fresh_for=0.001)
    def status() -> str:
        return world["evidence"]

    desk = Desk(requires=[status])

    @desk.serve.check
    def still_open() -> None:
        if world["check"] != "open":
            raise ToolError("It has closed.")

    desk.model = ScriptedModel(call(status), lambda packet: call(desk.serve, who=packet.goal), "Done.")
    await desk.occupied(harness, status)
    run = await desk.queue(harness, "second")
    world[what] = "closed"
    desk.open.set()
    assert (states(await harness.wait(run)), desk.served) == ([], ["first"])
    told = next(packet for packet in desk.model.packets if (packet.goal, packet.step) == ("second", 3))
    assert "closed" in told.calls()[-1].content


async def test_write_whose_turn_lapsed_waits_again_and_runs_once(harness, monkeypatch):
    monkeypatch.setattr(rate_limits, "_KEEP_SECONDS", 0.3)
    desk, checks, done = Desk(attempts=1), [], asyncio.Event()

    @desk.serve.check
    async def slow(who: str) -> None:
        checks.append(who)
        if who == "second" and checks.count(who) == 2:
            desk.open.clear()
            await until(lambda: "third" in desk.served)
            done.set()

    await desk.occupied(harness)
    second, third = await desk.queue(harness, "second"), await desk.queue(harness, "third")
    desk.open.set()
    await done.wait()
    await in_line(harness, second)
    assert desk.served == ["first", "third"]
    desk.open.set()
    assert [states(await harness.wait(run)) for run in (second, third)] == [["done"], ["done"]]
    assert desk.served == ["first", "third", "second"]


async def test_each_attempt_takes_a_turn_and_attempts_stay_finite(harness):
    tries = []

    @tool(effect="read", rate="2/s", attempts=3, backoff=0)
    def flaky() -> None:
        tries.append(True)
        raise ToolError("Down.", kind="unavailable")

    model = ScriptedModel(call(flaky), "No.", repeat=True)
    await harness.run(Agent("flaky", tools=[flaky]), "Try", model=model)
    assert (len(tries), "Down." in str(heard(model))) == (3, True)


async def test_function_that_outlives_its_timeout_keeps_its_slot(harness):
    go_on, running = threading.Event(), []

    @tool(effect="read", concurrency=1, timeout=1, attempts=2, backoff=0)
    def stuck() -> None:
        running.append(True)
        go_on.wait()

    run = await start(harness, Agent("stuck", tools=[stuck]), ScriptedModel(call(stuck), "Done."))
    try:
        await in_line(harness, run)
        assert len(running) == 1
    finally:
        go_on.set()
    assert ((await harness.wait(run)).status, len(running)) == ("ok", 2)


async def test_new_limit_does_not_ask_for_an_approval_again(harness):
    before, after = Desk(risk="high", concurrency=None), Desk(risk="high", rate="5/s")
    after.open.set()
    run = await harness.run(Agent("desk", tools=[before.serve]), "first", model=before.model)
    await harness.serve(Agent("desk", tools=[after.serve]), after.model)
    assert ((await harness.approve(run)).status, after.served) == ("ok", ["first"])


async def test_variable_limits_a_model_and_its_wait_gives_way_to_cancel(harness, monkeypatch):
    monkeypatch.setenv("SUREFOOT_MODEL_RATE", "1/d")
    agent, model = Agent("talker"), ScriptedModel("Hello.")
    assert (await harness.run(agent, "Greet", model=model)).status == "ok"
    run = await in_line(harness, await harness.client.start(agent, "Greet"))
    await harness.client.cancel(run)
    assert ((await harness.wait(run)).stop_reason, len(model.packets)) == ("cancelled", 1)


async def test_write_in_doubt_is_settled_when_its_repeat_is_cancelled_in_line(harness):
    tries = []

    @tool(risk="low", idempotent=True, rate="1/d", backoff=0)
    def pay() -> str:
        tries.append(True)
        raise ConnectionResetError

    @pay.reconcile
    def found() -> str:
        return "paid"

    run = await in_line(harness, await start(harness, Agent("payer", tools=[pay]), ScriptedModel(call(pay))))
    await harness.client.cancel(run)
    assert (states(await harness.wait(run)), len(tries)) == (["done"], 1)


async def test_waking_a_waiter_puts_nothing_of_the_wakers_in_its_history(harness):
    """Any worker of the namespace may wake it, and might encrypt with a key that the run's own workers lack."""
    desk = Desk()
    await desk.occupied(harness)
    run = await desk.queue(harness, "second")
    desk.open.set()
    await harness.wait(run)
    events = (await raw(harness, run).fetch_history()).events
    waits = [
        each.event_id
        for each in events
        if each.activity_task_scheduled_event_attributes.activity_type.name == WAIT_FOR_PERMIT
    ]
    ends = [each.activity_task_completed_event_attributes for each in events]
    assert [len(end.result.payloads) for end in ends if end.scheduled_event_id == waits[0]] == [0]
