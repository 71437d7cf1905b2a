"""The agent file of these tests. PRIVATE is in every text that telemetry must leave out."""

import os

from opentelemetry import trace

from surefoot import Agent, ToolError, tool
from surefoot.models import Reply, Usage
from surefoot.testing import ScriptedModel, call


@tool(effect="read")
def look(what: str) -> str:
    with trace.get_tracer("desk").start_as_current_span("SELECT orders"):
        return "PRIVATE result"


@tool(effect="read", attempts=2, backoff=0.01, needed=False)
async def broken() -> str:
    raise RuntimeError("PRIVATE message")


@tool(risk="high")
def pay(to: str) -> str:
    return "PRIVATE receipt"


@pay.undo
def pay_back() -> None:
    raise ToolError("PRIVATE refusal", kind="refused")


class Priced(ScriptedModel):
    name = "anthropic:priced"

    async def complete(self, packet) -> Reply:
        usage = Usage(input_tokens=100, output_tokens=10, cached_tokens=40, usd=0.25)
        return (await super().complete(packet)).model_copy(update={"usage": usage})


clerk = Agent(f"{os.environ['DESK_NAME']}-clerk", model=ScriptedModel("PRIVATE answer"))
agent = Agent(
    os.environ["DESK_NAME"],
    tools=[look, broken, pay, clerk.as_tool(name="clerk")],
    model=Priced(
        [call(look, what="PRIVATE argument"), call("clerk", goal="PRIVATE errand")],
        # The made-up call ends before the wait, so the second worker replays it.
        [call("PRIVATE_tool"), call(pay, to="PRIVATE payee")],
        call(broken),
        "PRIVATE answer",
    ),
)
