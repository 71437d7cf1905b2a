from typing import Annotated

from typer import Option

from surefoot.cli.inputs import read_edits
from surefoot.cli.options import AskId, By, RunId, sender_name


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
    from surefoot.cli.report import print_receipt
    from surefoot.cli.select_ask import confirm_ask, select_ask

    settings = settings or []
    client, edits = await Client.connect(), None
    if ask is None:
        chosen = await select_ask(client, run, "approve")
        edits = read_edits(settings, chosen.arguments)
        ask = await confirm_ask(chosen, "Approve it as edited?" if edits else "Approve?", edits)
    elif settings:
        current = next((found.arguments for found in (await client.show(run)).pending if found.id == ask), {})
        edits = read_edits(settings, current)
    return print_receipt(await client.approve(run, ask, arguments=edits or None, by=sender_name(by)))
