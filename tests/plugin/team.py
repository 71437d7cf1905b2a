"""What a team already has: workflows in the default sandbox, an activity, and a codec that takes only its own."""

from datetime import timedelta

from pydantic import SecretStr
from temporalio import activity, workflow
from temporalio.api.common.v1 import Payload
from temporalio.converter import PayloadCodec

from surefoot.plugin import Ending, run_agent


class Reversing(PayloadCodec):
    async def encode(self, payloads):
        return [Payload(metadata={"encoding": b"binary/encrypted"}, data=p.SerializeToString()[::-1]) for p in payloads]

    async def decode(self, payloads):
        assert all(payload.metadata["encoding"] == b"binary/encrypted" for payload in payloads)
        return [Payload.FromString(payload.data[::-1]) for payload in payloads]


@activity.defn
async def shout(text: str) -> str:
    return text.upper()


@workflow.defn
class Delegate:
    @workflow.run
    async def run(self, agent: str, goal: str, request: dict) -> Ending:
        assert workflow.unsafe.in_sandbox()
        goal = await workflow.execute_activity(shout, goal, start_to_close_timeout=timedelta(seconds=30))
        if "password" in request:
            request = {"input": {"password": SecretStr(request["password"])}}
        return await run_agent(agent, goal, **request)
