"""The agent of the runbook, before and after its fix. The test writes the runbook's tool to `credit.py`."""

import os

from credit import give_credit

from surefoot import Agent, Budget
from surefoot.testing import ScriptedModel, call

VERSION = os.environ["SUPPORT_VERSION"]


def bad(packet):
    loops = "angry" in packet.task
    return call(give_credit, cents=9000 + packet.step) if loops or packet.step == 1 else "Done."


def good(packet):
    return "Done." if any('-5"' in each.content for each in packet.calls()) else call(give_credit, cents=5)


agent = Agent(
    os.environ["SHOP_NAME"],
    tools=[give_credit],
    model=ScriptedModel(bad if VERSION == "42" else good, repeat=True),
    budget=Budget(steps=2 if VERSION == "42" else 5),
    version=VERSION,
)
