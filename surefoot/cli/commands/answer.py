import re
from typing import Annotated

from typer import Argument

from surefoot.cli.options import AskId, By, RunId, UsageError, sender_name

_ASK_ID = re.compile(r"(run|[cx]\d[\dfr]*)-[0-9a-f]{8}")


async def answer(
    run: RunId,
    ask: AskId = None,
    text: Annotated[str | None, Argument(metavar="TEXT", help="The answer.")] = None,
    by: By = None,
) -> int:
    """Answer an agent's question."""
    from surefoot import Client
    from surefoot.cli.report import print_receipt
    from surefoot.cli.select_ask import confirm_ask, read_line, select_ask

    if text is None and ask is not None and not _ASK_ID.fullmatch(ask):
        ask, text = None, ask
    if (text is None and ask is not None) or (text is not None and not text.strip()):
        raise UsageError("TEXT is missing. Give the answer after the ask's id.")
    client = await Client.connect()
    if ask is None:
        chosen = await select_ask(client, run, "answer")
        ask = chosen.id if text is None else await confirm_ask(chosen, f"Answer {text!r}?")
    text = text or await read_line("Your answer:")
    return print_receipt(await client.answer(run, ask, text, by=sender_name(by)))
