from pathlib import Path
from typing import Annotated

from typer import Argument

from surefoot.cli.screen import stderr, stdout
from surefoot.cli.text import counted, format_size
from surefoot.environment import settings


def backup(
    file: Annotated[Path, Argument(metavar="FILE", help="Where to. An older backup there is replaced.")],
) -> None:
    """Save the embedded server's runs, and the rest of its home.

    The server and its workers can keep running.
    """
    from surefoot.runtime.backups.backup import back_up
    from surefoot.storage.keys import FILE_VARIABLE, VARIABLE

    home, out = settings.home(), stdout()
    saved = back_up(home, file)
    out.say(
        f"Saved {home} to {file} ({counted(saved.files, 'file')}, {format_size(file.stat().st_size)}). Keep it private."
    )
    gaps = [f"{name}, which is not an ordinary file." for name in saved.left_out]
    if settings.text("TEMPORAL_ADDRESS"):
        gaps.append("the runs of the server at TEMPORAL_ADDRESS, unless that is this home's.")
    if settings.text("SUREFOOT_DATABASE_URL"):
        gaps.append("the database at SUREFOOT_DATABASE_URL. Back that up now, after this.")
    if settings.text(VARIABLE) or settings.text(FILE_VARIABLE):
        out.say("Its runs open only with your encryption keys. Keep a copy of those somewhere else.")
    for gap in gaps:
        stderr().say(("Left out: ", "yellow"), gap)
