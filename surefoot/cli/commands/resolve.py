from typing import Annotated

from typer import Option

from surefoot.cli.inputs import read_json
from surefoot.cli.options import AskId, By, RunId, UsageError, sender_name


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
    if happened == not_happened:
        raise UsageError("Give one of --happened and --not-happened.")
    if not_happened and result is not None:
        raise UsageError("A write that did not happen has no result. Leave out --result.")
    from surefoot import Client
    from surefoot.cli.report import print_receipt
    from surefoot.cli.select_ask import confirm_ask, select_ask

    value, client = read_json(result, "--result"), await Client.connect()
    if ask is None:
        question = f"Record that it {'happened' if happened else 'did not happen'}?"
        ask = await confirm_ask(await select_ask(client, run, "resolve"), question)
    return print_receipt(await client.resolve(run, ask, happened=happened, result=value, by=sender_name(by)))
