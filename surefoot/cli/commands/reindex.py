from typing import Annotated

from typer import Option

from surefoot.cli.options import AsJson
from surefoot.cli.screen import stdout


async def reindex(
    rebuild: Annotated[
        bool, Option("--rebuild", help="Also make every run's rows again, encrypted with the first key.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Add to the record every run that Temporal has and the record lacks.

    It is safe to interrupt, and to run while workers are up. It exits with 1 if a run could not be read.
    """
    from surefoot import Client
    from surefoot.cli.report import report_unreadable

    done = await (await Client.connect()).reindex(rebuild=rebuild)
    if as_json:
        stdout().json(done.model_dump(mode="json"))
    else:
        stdout().say(f"Histories added: {done.added:,}." + (f" Runs rebuilt: {done.rebuilt:,}." if rebuild else ""))
    report_unreadable(done.unreadable, others=False)
