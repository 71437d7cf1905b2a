"""Temporal Cloud bills each heartbeat, and cancels and write deadlines depend on them."""

import asyncio
import time

import pytest

from surefoot import Agent, ToolContext, tool
from surefoot.activities.supervision import rare_beat_interval
from surefoot.testing import ScriptedModel, call
from tests.engine.support import raw, start


def test_model_call_of_20_seconds_sends_two_heartbeats_by_default():
    assert 20 // rare_beat_interval(9) == 2


@pytest.mark.parametrize("timeout", [3, 4, 9, 61])
def test_rare_heartbeat_has_two_seconds_to_arrive(timeout):
    assert timeout - rare_beat_interval(timeout) >= 2


async def test_cancel_ends_a_model_call_whose_next_heartbeat_is_far_off(harness, monkeypatch):
    monkeypatch.setenv("SUREFOOT_HEARTBEAT", "600")
    began, ended = asyncio.Event(), asyncio.Event()

    class Slow(ScriptedModel):
        async def complete(self, packet):
            began.set()
            try:
                await asyncio.Event().wait()
            finally:
                ended.set()

    run = await start(harness, Agent("desk"), Slow("Never."))
    await began.wait()
    await harness.client.cancel(run)
    await asyncio.wait_for(ended.wait(), 30)


async def test_write_that_is_lost_before_its_first_heartbeat_settles_no_sooner_than_its_deadline(harness, monkeypatch):
    monkeypatch.setenv("SUREFOOT_HEARTBEAT", "2")
    deadlines = []

    @tool(risk="low", timeout=30, settle=0)
    async def upload(ctx: ToolContext) -> None:
        deadlines.append(ctx.deadline.timestamp())
        time.sleep(4)  # It blocks the worker, which then sends no heartbeat.

    run = await harness.run(Agent("desk", tools=[upload]), "Go", model=ScriptedModel(call("upload"), "Done."))
    events = (await raw(harness, run).fetch_history()).events
    lost = next(n for n, event in enumerate(events) if event.HasField("activity_task_timed_out_event_attributes"))
    noticed = [e for e in events[lost:] if e.HasField("workflow_task_started_event_attributes")][-1]
    settles_at = (await harness.client._reader.read(run.id)).state.calls["c1"].settles_at
    assert deadlines[0] <= settles_at < noticed.event_time.ToNanoseconds() / 1e9 + 30 - 1.9
