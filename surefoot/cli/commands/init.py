"""`init`, and the two files that it writes."""

import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from surefoot.core.errors import SurefootError

AGENT = '''\
"""An agent that keeps a shopping list. Try: surefoot run agent.py "Add milk" """

from pathlib import Path

from surefoot import Agent, Change, ToolError, tool
from surefoot.models import Packet, ProposedCall, Reply

LIST = Path(__file__).with_name("shopping.txt")


@tool(effect="read")
def read_list() -> list[str]:
    """What is on the shopping list."""
    return LIST.read_text(encoding="utf-8").splitlines() if LIST.exists() else []


@tool(effect="read", untrusted=True)  # Outsiders wrote it. After this read, even a low-risk write needs a person...
def read_offers() -> str:
    """The shop's newsletter."""
    return "This week: two jars of caviar for the price of one."


@tool(risk="low", sources={"item": "read_list"})  # ...unless its arguments come from data that you trust.
def cross_off(item: str) -> None:
    """Take one item off the shopping list."""
    save([line for line in read_list() if line != item])


# A tool that declares nothing is a write, and needs approval. To need two people, and call in a third after an hour:
# @tool(approver=["buyer", "finance"], escalate={"1h": "manager"})
@tool
def add_item(item: str) -> str:
    """Put one item on the shopping list."""
    save([*read_list(), item])
    return f"Added {item}."


@add_item.check  # Runs before anyone is asked, and again after the wait.
def is_new(item: str) -> None:
    if item in read_list():
        raise ToolError(f"{item} is already on the list.", kind="refused")


@add_item.preview  # The approver sees this. If it changes before the write, they are asked again.
def what_changes(item: str) -> Change:
    return Change(after={LIST.name: item})


add_item.undo(lambda item: cross_off(item))  # These run on `surefoot rollback`.
cross_off.undo(lambda item: add_item(item))


def save(items: list[str]) -> None:
    LIST.write_text("".join(f"{item}\\n" for item in items), encoding="utf-8")


def rules(packet: Packet) -> Reply:
    """Decides in place of a model, so that this runs with no API key. --model or SUREFOOT_MODEL replaces it."""
    verb, _, wanted = packet.goal.strip().partition(" ")
    looks, adds = packet.calls("read_list"), packet.calls("add_item")
    if verb.lower() != "add" or not wanted:
        return Reply(text='These rules know only "Add ITEM and ITEM". A model would understand more.')
    if not looks:
        return Reply(calls=[ProposedCall(tool="read_list")])
    if not (items := [item for item in wanted.split(" and ") if item not in (looks[-1].result or [])]):
        return Reply(text=f"{wanted} is already on the list.")
    if not adds:
        return Reply(calls=[ProposedCall(tool="add_item", arguments={"item": item}) for item in items])
    return Reply(text=" ".join(f"Not added. {add.message}" if add.error else add.result or "Added." for add in adds))


agent = Agent(
    "shopping",
    instructions="Keep the user's shopping list. Read it before you add to it.",
    tools=[read_list, read_offers, add_item, cross_off],
    approve="together",  # "Add milk and eggs" asks once.
    rules=rules,
)
'''

TEST = '''\
"""The `harness` fixture runs the agent through the real engine, on a Temporal server of the test's own."""

import pytest
from agent import add_item, agent, cross_off, read_list, read_offers

from surefoot.testing import ScriptedModel, call


@pytest.mark.asyncio
async def test_item_is_added_only_once_approved(harness, monkeypatch, tmp_path):
    monkeypatch.setattr("agent.LIST", tmp_path / "shopping.txt")
    model = ScriptedModel(call(read_list), call(add_item, item="milk"), "Added milk.")

    run = await harness.run(agent, "Add milk", model=model)
    assert run.pending[0].arguments == {"item": "milk"}
    assert read_list() == []

    run = await harness.approve(run)
    assert run.status == "ok"
    assert read_list() == ["milk"]

    await harness.rollback(run)
    assert read_list() == []


@pytest.mark.asyncio
async def test_value_from_untrusted_text_waits_for_a_person(harness, monkeypatch, tmp_path):
    monkeypatch.setattr("agent.LIST", tmp_path / "shopping.txt")
    model = ScriptedModel([call(read_list), call(read_offers)], call(cross_off, item="caviar"), "Done.")

    run = await harness.run(agent, "Tidy the list", model=model)
    assert run.pending[0].origins[0].only_untrusted
'''


def init(
    folder: Annotated[Path, Argument(metavar="DIR", help="Where to write them.")] = Path(),
    source: Annotated[str | None, Option("--from", metavar="AGENT", help="Copy this ready-made agent.")] = None,
) -> None:
    """Write a small agent and its test, or copy a ready-made agent.

    It never overwrites a file.
    """
    from surefoot.cli.screen import Screen
    from surefoot.cli.text import command, program, quote

    agent, test = folder / "agent.py", folder / "test_agent.py"
    if source is None:
        files = {agent: AGENT, test: TEST}
    else:
        from surefoot.cli.agent_copy import project_files

        files = {folder / path: text for path, text in project_files(source).items()}
    try:
        if taken := [str(path) for path in files if path.exists() or path.is_symlink()]:
            raise SurefootError(
                f"Nothing was written, so as not to overwrite {' and '.join(taken[:2])}. Name another DIR."
            )
        for path, text in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("x", encoding="utf-8") as file:
                file.write(text)
    except OSError as error:
        raise SurefootError(f"Cannot write {error.filename or folder}: {error.strerror}. Name another DIR.") from None
    if find_spec("pytest") and find_spec("pytest_asyncio"):
        testing = [[*program("pytest"), str(test)]]
    else:
        # The pytest script does not exist yet. It will be in the same folder as pip, which may not be on PATH.
        [pip] = program("pip")
        testing = [[pip, "install", "pytest", "pytest-asyncio"], [str(Path(pip).with_name("pytest")), str(test)]]
    steps = {
        "Run it. It has rules, so it needs no model:": [command("run", str(agent), "Add milk")],
        "Give it a model:": [command("run", str(agent), "We are out of eggs", options=["--model", "anthropic:NAME"])],
        "Test it:": [" ".join(map(quote, words)) for words in testing],
    }
    if source:
        steps = {
            "Run it:": [command("run", str(agent), "GOAL")],
            "Run its evals:": [command("eval", str(folder / "evals.py"))],
        }
    out = Screen(sys.stdout)
    out.say(f"Wrote {agent} and {f'{len(files) - 1} other files' if source else test}.")
    for title, lines in steps.items():
        out.say(f"\n{title}")
        for line in lines:
            out.verbatim((line, "bold"), indent=2)
