"""The agent file of these tests. Its goal is its script, and `ledger.txt` outlives its workers."""

import json
import os
import subprocess
import time
from pathlib import Path
from typing import Any

from surefoot import Agent, ToolContext, ToolError, tool
from surefoot.testing import ScriptedModel, call

HERE = Path(__file__).parent


def note(line):
    with (HERE / "ledger.txt").open("a") as ledger:
        ledger.write(f"{line}\n")


@tool(effect="read")
def echo(value: Any) -> Any:
    return value


@tool(effect="read")
def chatter() -> None:
    print("a tool's print")
    subprocess.run(["echo", "a tool's child"], check=True)


@tool(effect="read", attempts=1)
def guarded() -> str:
    if not (HERE / "access").exists():
        raise ToolError("No access.", kind="permission")
    return "in"


@tool(risk="high", standing_approval="SHOP_STANDING" in os.environ)
def pay(to: str, amount: int) -> str:
    note(f"pay {to} {amount}")
    return "paid"


@pay.undo
def pay_back(to: str) -> None:
    if to == "stubborn":
        raise ToolError("They will not give it back.", kind="refused")
    note(f"undo {to}")


@tool(risk="low")
def mail(to: str) -> None:
    note(f"mail {to}")


@tool(risk="low")
def slow(ctx: ToolContext) -> None:
    note("slow began")
    while not (HERE / "release").exists():
        ctx.progress("half way")
        time.sleep(0.02)
    note("slow ended")


@tool(risk="low", timeout=5, settle=0.1)
def flaky() -> dict[str, int]:
    raise ConnectionError(f"The line dropped, with {os.environ.get('OPENAI_API_KEY')} on it.")


@tool(risk="low")
def botched() -> None:
    note("botched")


@botched.verify
def never() -> bool:
    return False


class FromGoal:
    """The goal is a JSON list with a line for each step: an answer, or {tool: arguments} for its calls."""

    name = "from-goal"

    async def complete(self, packet):
        note(f"decide {packet.step}")
        lines = json.loads(packet.goal)
        script = [line if isinstance(line, str) else [call(t, **given) for t, given in line.items()] for line in lines]
        return await ScriptedModel(*script).complete(packet)


agent = Agent(
    os.environ["SHOP_NAME"],
    tools=[echo, chatter, guarded, pay, mail, slow, flaky, botched],
    model=None if os.environ.get("SHOP_NO_MODEL") else FromGoal(),
    ask_timeout=float(os.environ.get("SHOP_ASK_TIMEOUT", 0)) or None,
)
