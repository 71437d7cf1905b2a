"""The `undo` command."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from surefoot.cli import filters as f
from surefoot.cli.interrupts import stoppable
from surefoot.cli.keyboard import Keyboard, at_terminal
from surefoot.cli.options import AsJson, By, OfAgent, UsageError, sender_name
from surefoot.cli.screen import Screen, stderr, stdout
from surefoot.cli.text import command, counted
from surefoot.core.errors import SurefootError

if TYPE_CHECKING:
    from surefoot import Client, UndoJob, UndoPlan

_PROGRESS_SECONDS = 2


async def undo(
    agent: OfAgent = None,
    user: f.OfUser = None,
    tenant: f.OfTenant = None,
    tool: f.OfTool = None,
    version: f.OfVersion = None,
    since: f.Since = None,
    until: f.Until = None,
    run: Annotated[str | None, Option("--run", metavar="RUN", help="Only this run's, and its sub-agents'.")] = None,
    call: Annotated[str | None, Option("--call", metavar="CALL", help="Only this call of --run.")] = None,
    force: Annotated[bool, Option("--force", help="Even if a later write changed the same thing.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the whole plan, and undo nothing.")] = False,
    yes: Annotated[bool, Option("--yes", help="Do not ask first.")] = False,
    stop: Annotated[str | None, Option("--stop", metavar="ID", help="Stop an undo that has begun.")] = None,
    by: By = None,
    as_json: AsJson = False,
) -> int:
    """Undo the writes that match filters, across runs.

    It shows its plan, asks, and follows the workers' progress, newest write first. It exits with 1 if a matching write
    is still in effect.
    """
    from surefoot import Client
    from surefoot.cli.undo_report import print_job, print_plan

    filters = f.read_filters(agent, user, tenant, tool, version, since, until)
    if stop is not None and (any(filters.values()) or run or call or dry_run):
        raise UsageError("--stop takes only the id of an undo. Leave out the other options.")
    client, report = await Client.connect(), stderr() if as_json else stdout()
    if stop is not None:
        job, is_whole = await client.stop_undo(stop), True
    else:
        plan = await client.undo_plan(**filters, run=run, call=call, force=force)
        if dry_run and as_json:
            stdout().json(plan.model_dump(mode="json"))
            return 0
        print_plan(report, plan, whole=dry_run)
        if dry_run:
            return 0
        if not yes:
            await _confirm(plan, report)
        job, is_whole = await client.undo(plan, by=sender_name(by)), plan.complete
    job, interrupted = await _follow(client, job)
    if job.total:
        print_job(report, job)
    if as_json:
        stdout().json(job.model_dump(mode="json"))
    is_done = job.status == "ended" and is_whole and (stop is not None or job.undone == job.total)
    return interrupted or int(not is_done)


async def _confirm(plan: "UndoPlan", shown_on: Screen) -> None:
    from surefoot.cli.undo_report import print_plan

    count, err = sum(not effect.obstacle for effect in plan.effects), stderr()
    if not count:
        return
    if not at_terminal():
        raise UsageError("Nothing was undone: there is no terminal to confirm on. Pass --yes to go ahead.")
    if not shown_on.terminal:
        print_plan(err, plan, whole=False)
    if not await Keyboard(err).confirm(f"Undo {counted(count, 'write')}?"):
        raise SurefootError("Nothing was undone.")


async def _follow(client: "Client", job: "UndoJob") -> tuple["UndoJob", int]:
    """Print the progress while the undo is running. Also returns the exit code of an interrupt, or 0."""
    err = stderr()

    async def follow() -> None:
        nonlocal job
        while job.status == "running":
            before, job = job.undone, await client.undo_status(job, wait=_PROGRESS_SECONDS)
            if job.status == "running" and job.undone > before:
                err.say(f"{job.undone:,} of {job.total:,} undone")

    if job.status == "running":
        stopping = command("undo", options=["--stop", job.id])
        err.suggest("The undo continues even if this command ends. To stop the undo:", stopping)
    with stoppable(lambda _: None) as stop:
        await stop.interrupts(follow())
    return job, stop.code
