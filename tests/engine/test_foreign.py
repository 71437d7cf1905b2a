"""Code that was written for Temporal, and is used as a tool or a validator."""

import asyncio
import time

from temporalio import activity
from temporalio.exceptions import ApplicationError

from surefoot import Agent, Policy, tool
from surefoot.testing import ScriptedModel, call
from tests.engine.support import Bank, raw, start, states, until


async def test_application_error_of_a_validator_is_redacted_like_any_other(harness):
    def valid(answer):
        raise ApplicationError("https://a.test/?token=canary failed", {"code": 422})

    agent = Agent("desk", tools=[Bank().balance], validators=[valid], validate=Policy(attempts=1))
    run = await harness.run(agent, "Go", model=ScriptedModel("Hello.", repeat=True))
    told = repr(await harness.client.trace(run))
    assert run.status != "ok"
    assert "token=[hidden]" in told
    assert "canary" not in told


async def test_write_with_heartbeats_of_its_own_is_in_doubt_when_its_worker_goes_silent(harness, monkeypatch):
    monkeypatch.setenv("SUREFOOT_HEARTBEAT", "2")

    @tool(risk="low", timeout=8, settle=0)
    async def upload() -> None:
        for _ in range(50):
            activity.heartbeat("half way")
            await asyncio.sleep(0.02)
        time.sleep(5)

    run = await harness.run(Agent("desk", tools=[upload]), "Go", model=ScriptedModel(call("upload"), "Done."))
    assert (states(run), run.pending[0].kind) == (["unknown"], "resolution")


async def test_run_can_be_read_while_a_tool_sends_heartbeats_of_its_own(harness, monkeypatch):
    monkeypatch.setenv("SUREFOOT_HEARTBEAT", "2")
    seen = asyncio.Event()

    @tool(effect="read")
    async def download() -> None:
        while not seen.is_set():
            activity.heartbeat("half way", 50)
            await asyncio.sleep(0.02)

    run = await start(harness, Agent("desk", tools=[download]), ScriptedModel(call("download"), "Done."))

    async def beating():
        pending = (await raw(harness, run).describe()).raw_description.pending_activities
        return any(len(each.heartbeat_details.payloads) == 2 for each in pending)

    await until(beating)
    try:
        assert (await harness.client.show(run)).status == "running"
    finally:
        seen.set()
