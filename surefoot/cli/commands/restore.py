from pathlib import Path
from typing import Annotated

from typer import Argument

from surefoot.cli.screen import stdout
from surefoot.cli.text import counted
from surefoot.environment import settings

_RUNS_SHOWN = 50


def restore(file: Annotated[Path, Argument(metavar="FILE", help="A file from `backup`.")]) -> None:
    """Restore a backup into an empty home.

    Runs go on from where the backup has them, so writes that they made after it can be made again.
    """
    from surefoot.runtime.backups.restore import restore as restore_backup

    home, out = settings.home(), stdout()
    restored = restore_backup(file, home)
    runs = restored.open_runs
    out.say(f"Restored {home} as it was at {restored.taken_at:%Y-%m-%d %H:%M:%S %Z}. Nothing has been started.")
    out.say(
        ("Writes can happen twice. ", "bold yellow"),
        "This home knows of no write, undo, approval or once= key since then. Its open runs and its schedules go on "
        "from that moment as soon as a worker starts. Keep the old home's server and all workers stopped for now.",
    )
    if runs:
        out.say(f"{counted(len(runs), 'run')} open then:")
        for run in runs[:_RUNS_SHOWN]:
            out.verbatim(run, indent=2)
        if runs[_RUNS_SHOWN:]:
            out.say(f"and {len(runs) - _RUNS_SHOWN:,} more, which `surefoot list` shows.", indent=2)
        out.say(
            "Compare `surefoot show RUN` with your own systems. Stop each run that has gone further than it shows "
            "with `surefoot cancel RUN`, and only then start a worker. If it shows a write under way, or would roll "
            "back on a cancel, use `temporal workflow terminate` instead."
        )
