"""The shop as a sub-agent, alone and for each item of a batch, under a boss that can also sleep."""

import json

from shop import FromGoal, mail, pay, slow
from shop import agent as shop

from surefoot import Agent, tool
from surefoot.testing import ScriptedModel, call


def orders(scripts: list[list]) -> list[dict]:
    """Work through the orders."""
    return [{"id": f"o{number}", "script": json.dumps(script)} for number, script in enumerate(scripts, 1)]


@tool(effect="read", fresh_for=3600)
def price() -> int:
    return 10


def follow_the_item(packet):
    line = [*json.loads(packet.input["script"]), "Done."][packet.step - 1]
    return line if isinstance(line, str) else [call(name, **given) for name, given in line.items()]


clerk = Agent(
    f"{shop.name}-clerk",
    tools=[pay, mail, slow],
    model=ScriptedModel(follow_the_item, repeat=True),
    longest_wait=7 * 86400,
)
agent = Agent(
    f"{shop.name}-boss",
    tools=[shop.as_tool(name="shop"), clerk.for_each(orders, "Do this order.", at_once=1), price, pay],
    model=FromGoal(),
    longest_wait=7 * 86400,
)
