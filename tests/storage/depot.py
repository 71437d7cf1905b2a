"""An agent whose write has a long result. Its ledger outlives its workers."""

import os
from pathlib import Path

from surefoot import Agent, tool
from surefoot.testing import ScriptedModel, call

LEDGER = Path(__file__).with_name("ledger.txt")


def note(line):
    with LEDGER.open("a") as ledger:
        ledger.write(f"{line} on {Path(os.environ['SUREFOOT_HOME']).name}\n")


@tool(risk="low")
def ship() -> list[str]:
    note("shipped")
    return [f"parcel-{n}" for n in range(5000)]


@ship.undo
def recall(result) -> None:
    note(f"recalled {len(result)}")


@tool(risk="high")
def bill() -> None:
    note("billed")


@bill.undo
def credit() -> None:
    note("credited")


script = ScriptedModel(call(ship), call(bill), call("read_more", id="c1", find="parcel-4321"), "Done.")
agent = Agent("depot", tools=[ship, bill], model=script)
