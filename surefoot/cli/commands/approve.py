from typing import Annotated

from typer import Option

from surefoot.cli import standing
from surefoot.cli.inputs import read_edits
from surefoot.cli.options import AskId, By, RunId, sender_name


async def approve(
    run: RunId,
    ask: AskId = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Edit an argument, as amount=5 or c2.amount=5. Repeatable."),
    ] = None,
    strike: Annotated[
        list[str] | None, Option("--strike", metavar="CALL", help="Leave out one of several calls. Repeatable.")
    ] = None,
    seen: Annotated[
        int | None,
        Option("--seen", metavar="NUMBER", min=0, help="How many of the ask's messages from the user you have read."),
    ] = None,
    covers: standing.Covers = None,
    duration: standing.Duration = None,
    count: standing.Count = None,
    at_most: standing.AtMost = None,
    at_least: standing.AtLeast = None,
    one_of: standing.OneOf = None,
    free: standing.Free = None,
    by: By = None,
) -> int:
    """Approve a call, or have a blocked run try again."""
    from surefoot import Client
    from surefoot.cli.asks import as_changes, editable_arguments, print_ask
    from surefoot.cli.keyboard import at_terminal
    from surefoot.cli.report import print_receipt
    from surefoot.cli.screen import stderr
    from surefoot.cli.select_ask import confirm_ask, find_ask, select_ask

    client, chosen = await Client.connect(), None
    if ask is None:
        chosen = await select_ask(client, run, "approve")
    elif settings or one_of or at_terminal():
        chosen = await find_ask(client, run, ask)
        # The person may have the id from a notice, which was sent before the user wrote.
        if chosen and chosen.messages and seen is None and at_terminal():
            print_ask(stderr(), chosen, run)
            ask = None
    edits = read_edits(settings or [], editable_arguments(chosen) if chosen else {})
    changes = as_changes(chosen, edits) if chosen else {"arguments": edits or None}
    given = {"covers": covers, "duration": duration, "count": count, "free": free}
    if terms := standing.read_terms(chosen.arguments if chosen else {}, at_most, at_least, one_of, **given):
        changes["standing"] = terms.model_dump(mode="json")
    if ask is None:
        assert chosen
        question = "Approve" + " it as edited" * bool(edits) + (f" without {', '.join(strike)}" if strike else "")
        question += f" it, and {terms.describe()}" if terms else ""
        ask = await confirm_ask(chosen, f"{question}?", edits)
    if seen is None and chosen and at_terminal():
        seen = len(chosen.messages)
    return print_receipt(await client.approve(run, ask, strike=strike, by=sender_name(by), seen=seen, **changes))
