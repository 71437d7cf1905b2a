"""`backup`, `restore` and `prune`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from surefoot.cli.options import UsageError

_RUNS_SHOWN = 50


def backup(
    file: Annotated[Path, Argument(metavar="FILE", help="Where to. An older backup there is replaced.")],
) -> None:
    """Save the embedded server's runs, and the rest of its home.

    The server and its workers can keep running.
    """
    from surefoot.cli.screen import Screen
    from surefoot.environment import settings
    from surefoot.runtime.backups.backup import back_up
    from surefoot.storage.keys import FILE_VARIABLE, VARIABLE

    home, out = settings.home(), Screen(sys.stdout)
    saved = back_up(home, file)
    out.say(f"Saved {home} to {file} ({_count(saved.files, 'file')}, {_size(file.stat().st_size)}). Keep it private.")
    gaps = [f"{name}, which is not an ordinary file." for name in saved.left_out]
    if settings.text("TEMPORAL_ADDRESS"):
        gaps.append("the runs of the server at TEMPORAL_ADDRESS, unless that is this home's.")
    if settings.text("SUREFOOT_DATABASE_URL"):
        gaps.append("the database at SUREFOOT_DATABASE_URL. Back that up now, after this.")
    if settings.text(VARIABLE) or settings.text(FILE_VARIABLE):
        out.say("Its runs open only with your encryption keys. Keep a copy of those somewhere else.")
    for gap in gaps:
        Screen(sys.stderr).say(("Left out: ", "yellow"), gap)


def restore(file: Annotated[Path, Argument(metavar="FILE", help="A file from `backup`.")]) -> None:
    """Restore a backup into an empty home.

    Runs go on from where the backup has them, so writes that they made after it can be made again.
    """
    from surefoot.cli.screen import Screen
    from surefoot.environment import settings
    from surefoot.runtime.backups.restore import restore as restore_backup

    home, out = settings.home(), Screen(sys.stdout)
    restored = restore_backup(file, home)
    runs = restored.open_runs
    out.say(f"Restored {home} as it was at {restored.taken_at:%Y-%m-%d %H:%M:%S %Z}. Nothing has been started.")
    out.say(
        ("Writes can happen twice. ", "bold yellow"),
        "This home knows of no write, undo, approval or once= key since then. Its open runs and its schedules go on "
        "from that moment as soon as a worker starts. Keep the old home's server and all workers stopped for now.",
    )
    if runs:
        out.say(f"{_count(len(runs), 'run')} open then:")
        for run in runs[:_RUNS_SHOWN]:
            out.verbatim(run, indent=2)
        if runs[_RUNS_SHOWN:]:
            out.say(f"and {len(runs) - _RUNS_SHOWN:,} more, which `surefoot list` shows.", indent=2)
        out.say(
            "Compare `surefoot show RUN` with your own systems. Stop each run that has gone further than it shows "
            "with `surefoot cancel RUN`, and only then start a worker. If it shows a write under way, or would roll "
            "back on a cancel, use `temporal workflow terminate` instead."
        )


async def prune(
    grace: Annotated[
        str, Option("--grace", metavar="DURATION", help="Keep whatever was stored this recently, such as 12h or 7d.")
    ] = "7d",
    dry_run: Annotated[bool, Option("--dry-run", help="Say what would be deleted, and delete nothing.")] = False,
) -> None:
    """Delete stored results that no run refers to.

    It reads every history in the namespace, and deletes nothing if one cannot be read.
    """
    from datetime import timedelta

    from surefoot.cli.screen import Screen
    from surefoot.client.recurrence import read_duration
    from surefoot.runtime.backups import prune
    from surefoot.server.connection import connect

    period = read_duration(grace)
    # A result is stored before any history names it, so with no grace one that is on its way would be deleted.
    if period is None or not timedelta(hours=1) <= period <= timedelta(days=3650):
        raise UsageError(f"--grace is {grace!r}. Give a time from 1h to 3650d, such as 12h or 7d.")
    pruned, out = await prune.prune(await connect(), period, dry_run=dry_run), Screen(sys.stdout)
    out.say(
        f"{'Would delete' if dry_run else 'Deleted'} {_count(pruned.deleted, 'stored result')} "
        f"({_size(pruned.bytes)}), leaving {pruned.kept:,}. Histories read: {pruned.histories:,}."
    )
    for note in pruned.notes:
        Screen(sys.stderr).say(note)


def _count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'' if number == 1 else 's'}"


def _size(size: int) -> str:
    return f"{size / 1e6:,.1f} MB" if size >= 1e5 else f"{size:,} bytes"
