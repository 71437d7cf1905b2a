from datetime import timedelta
from typing import Annotated

from typer import Option

from surefoot.cli.options import UsageError
from surefoot.cli.screen import stderr, stdout
from surefoot.cli.text import counted, format_size


async def prune(
    grace: Annotated[
        str, Option("--grace", metavar="DURATION", help="Keep whatever was stored this recently, such as 12h or 7d.")
    ] = "7d",
    dry_run: Annotated[bool, Option("--dry-run", help="Say what would be deleted, and delete nothing.")] = False,
) -> None:
    """Delete stored results that no run refers to.

    It reads every history in the namespace, and deletes nothing if one cannot be read.
    """
    from surefoot.core.durations import read_duration
    from surefoot.runtime.backups.prune import prune as prune_store
    from surefoot.server.connection import connect

    period = read_duration(grace)
    # A result is stored before a history refers to it, so without a grace period a new result could be deleted.
    if period is None or not timedelta(hours=1) <= period <= timedelta(days=3650):
        raise UsageError(f"--grace is {grace!r}. Give a time from 1h to 3650d, such as 12h or 7d.")
    pruned, out = await prune_store(await connect(), period, dry_run=dry_run), stdout()
    out.say(
        f"{'Would delete' if dry_run else 'Deleted'} {counted(pruned.deleted, 'stored result')} "
        f"({format_size(pruned.bytes)}), leaving {pruned.kept:,}. Histories read: {pruned.histories:,}."
    )
    for note in pruned.notes:
        stderr().say(note)
