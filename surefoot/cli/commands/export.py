import json
import os
from pathlib import Path
from typing import Annotated

from typer import Option

from surefoot.cli.options import RunId
from surefoot.cli.screen import stderr, stdout
from surefoot.cli.text import command
from surefoot.core.errors import SurefootError


async def export(
    run: RunId,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Where to. The default is standard output.")
    ] = None,
) -> None:
    """Write a run as one file that replays on another machine.

    The file holds the run's data: its goal, instructions, arguments and results.
    """
    from surefoot import Client

    text, err = await (await Client.connect()).export(run), stderr()
    for gap in json.loads(text)["missing"]:
        err.say(("Left out: ", "yellow"), gap)
    if output is None:
        stdout().write(text)
        return
    _save(output, text)
    err.say(f"Wrote {output}. It holds the run's data, so share it with care. To step through it:")
    err.verbatim((command("replay", str(output)), "bold"), indent=2)


def _save(path: Path, text: str) -> None:
    try:
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
            file.write(text)
    except OSError as error:
        raise SurefootError(f"Cannot write {path}: {error.strerror}.") from None
