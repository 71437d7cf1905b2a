"""`approve`, `reject`, `answer`, `resolve` and `cancel`: the signals that people send to a run."""

import re
import sys
from typing import TYPE_CHECKING, Annotated, TextIO

from typer import Argument, Option

from surefoot.cli.options import By, Reason, RunId, UsageError, signer

if TYPE_CHECKING:
    from surefoot.client.views import Receipt

AskId = Annotated[str | None, Argument(metavar="ASK", help="The ask's id. On a terminal it may be left out.")]

_ASK_ID = re.compile(r"(run|[cx]\d[\dfr]*)-[0-9a-f]{8}")


async def approve(
    run: RunId,
    ask: AskId = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Edit an argument of the call. Repeatable.")
    ] = None,
    by: By = None,
) -> int:
    """Approve a call, or have a blocked run try again."""
    from surefoot import Client
    from surefoot.cli import choosing
    from surefoot.cli.inputs import read_edits

    settings = settings or []
    client, edits = await Client.connect(), None
    if ask is None:
        chosen = await choosing.choose(client, run, "approve")
        edits = read_edits(settings, chosen.arguments)
        ask = await choosing.confirm(chosen, "Approve it as edited?" if edits else "Approve?", edits)
    elif settings:
        current = next((found.arguments for found in (await client.show(run)).pending if found.id == ask), {})
        edits = read_edits(settings, current)
    return told(await client.approve(run, ask, arguments=edits or None, by=signer(by)))


async def reject(run: RunId, ask: AskId = None, reason: Reason = None, by: By = None) -> int:
    """Reject a call or a question, or stop a blocked run."""
    from surefoot import Client
    from surefoot.cli import choosing

    client = await Client.connect()
    if ask is None:
        ask = await choosing.confirm(await choosing.choose(client, run, "reject"), "Reject?")
    return told(await client.reject(run, ask, reason=reason, by=signer(by)))


async def answer(
    run: RunId,
    ask: AskId = None,
    text: Annotated[str | None, Argument(metavar="TEXT", help="The answer.")] = None,
    by: By = None,
) -> int:
    """Answer an agent's question."""
    from surefoot import Client
    from surefoot.cli import choosing

    if text is None and ask is not None and not _ASK_ID.fullmatch(ask):
        ask, text = None, ask
    if (text is None and ask is not None) or (text is not None and not text.strip()):
        raise UsageError("TEXT is missing. Give the answer after the ask's id.")
    client = await Client.connect()
    if ask is None:
        chosen = await choosing.choose(client, run, "answer")
        ask = chosen.id if text is None else await choosing.confirm(chosen, f"Answer {text!r}?")
    text = text or await choosing.typed("Your answer:")
    return told(await client.answer(run, ask, text, by=signer(by)))


async def resolve(
    run: RunId,
    ask: AskId = None,
    happened: Annotated[bool, Option("--happened", help="The write, or the undo, took effect.")] = False,
    result: Annotated[
        str | None, Option("--result", metavar="JSON", help="What the tool would have returned: JSON, or @FILE.")
    ] = None,
    not_happened: Annotated[bool, Option("--not-happened", help="It changed nothing.")] = False,
    by: By = None,
) -> int:
    """Say whether a write whose outcome is unknown happened."""
    from surefoot import Client
    from surefoot.cli import choosing
    from surefoot.cli.inputs import read_json

    if happened == not_happened:
        raise UsageError("Give one of --happened and --not-happened.")
    if not_happened and result is not None:
        raise UsageError("A write that did not happen has no result. Leave out --result.")
    value, client = read_json(result, "--result"), await Client.connect()
    if ask is None:
        question = f"Record that it {'happened' if happened else 'did not happen'}?"
        ask = await choosing.confirm(await choosing.choose(client, run, "resolve"), question)
    return told(await client.resolve(run, ask, happened=happened, result=value, by=signer(by)))


async def cancel(run: RunId, reason: Reason = None, by: By = None) -> int:
    """Stop a run. A write in flight is seen to its end first."""
    from surefoot import Client

    return told(await (await Client.connect()).cancel(run, reason=reason, by=signer(by)))


def told(receipt: "Receipt", stream: TextIO | None = None) -> int:
    """Say what became of a signal, and give the exit code for that."""
    from surefoot.cli.report import COLOURS
    from surefoot.cli.screen import Screen

    reason = receipt.reason + (" It is stored until one does." if receipt.status == "queued" else "")
    Screen(stream or sys.stdout).say(
        (receipt.status, f"bold {COLOURS[receipt.status]}"), f": {reason}" if reason else "", hang=2
    )
    return int(receipt.status == "ignored")
