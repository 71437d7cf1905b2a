from typing import Annotated

from typer import Argument, Option

import surefoot
from surefoot.cli.inputs import read_request
from surefoot.cli.options import Allow, AsJson, Env, Forbid, Goal, Input, Role, Startable, Tenant, UsageError, User
from surefoot.cli.screen import Screen, stderr, stdout, stdout_reserved
from surefoot.cli.text import counted

Name = Annotated[str, Argument(metavar="NAME", help="The schedule's id.")]


def add(
    agent: Startable,
    goal: Goal,
    cron: Annotated[str | None, Option("--cron", metavar="EXPR", help="Five fields, as in '0 9 * * MON-FRI'.")] = None,
    every: Annotated[str | None, Option("--every", metavar="INTERVAL", help="As in 90s, 15m, 1h30m or 2d.")] = None,
    timezone: Annotated[str, Option("--timezone", metavar="ZONE", help="As in Europe/Berlin.")] = "UTC",
    id: Annotated[str | None, Option("--id", metavar="NAME", help="Its id, with which its runs' ids begin.")] = None,
    input: Input = None,
    user: User = None,
    tenant: Tenant = None,
    role: Role = None,
    env: Env = None,
    allow: Allow = None,
    forbid: Forbid = None,
) -> None:
    """Add a schedule, and print its id."""
    if (cron is None) == (every is None):
        raise UsageError("Say when it runs, with one of --cron '0 9 * * *' and --every 15m.")
    from surefoot.cli import logs
    from surefoot.cli.runs import as_usage_error
    from surefoot.runtime import loading

    request = read_request(
        id=id, input=input, user=user, tenant=tenant, role=role, environment=env, allow=allow, forbid=forbid
    )

    async def work() -> None:
        client = await surefoot.Client.connect()
        with as_usage_error():
            added = await client.add_schedule(target, goal, cron=cron, every=every, timezone=timezone, **request)
        out.verbatim(added.id)
        _print_schedule(stderr(), added, None if loading.is_name(agent) else agent)

    with stdout_reserved() as out:
        target = agent if loading.is_name(agent) else loading.load_agent(agent)
        logs.execute(work())


async def list_(as_json: AsJson = False) -> None:
    """List schedules, with their next times and recent runs."""
    schedules, out = await (await surefoot.Client.connect()).schedules(), stdout()
    if as_json:
        out.json([schedule.model_dump(mode="json") for schedule in schedules])
        return
    if not schedules:
        stderr().say("There are no schedules.")
    for schedule in schedules:
        if schedule is not schedules[0]:
            out.verbatim()
        _print_schedule(out, schedule)


async def pause(name: Name) -> None:
    """Pause a schedule. It starts no runs until it is resumed, and its open runs continue."""
    _print_schedule(stdout(), await (await surefoot.Client.connect()).pause_schedule(name))


async def resume(name: Name) -> None:
    """Resume a schedule. The runs that it missed while paused are not started."""
    _print_schedule(stdout(), await (await surefoot.Client.connect()).resume_schedule(name))


async def run(name: Name) -> int:
    """Start one run now, even if it is paused, and print the run's id."""
    from surefoot.cli.runs import print_started

    client = await surefoot.Client.connect()
    return await print_started(client, await client.run_schedule(name), None, stdout())


async def remove(name: Name) -> None:
    """Remove a schedule. Its runs are kept, and open ones go on."""
    await (await surefoot.Client.connect()).remove_schedule(name)
    stdout().say(f"Removed {name}. Its runs are kept.")


def _print_schedule(screen: Screen, schedule: "surefoot.Schedule", spec: str | None = None) -> None:
    from surefoot.cli.report import COLOURS, worker_command
    from surefoot.client.recurrence import zone_named

    zone = zone_named(schedule.timezone)
    screen.verbatim((schedule.id, "bold"), "  ", ("paused", "yellow") if schedule.paused else ("active", "green"))
    when = f"cron {schedule.cron}" if schedule.cron else f"every {schedule.every}"
    default = " (the default: --timezone sets another)" if schedule.timezone == "UTC" and schedule.cron else ""
    facts = {
        "Goal": schedule.goal,
        "Agent": schedule.agent,
        "When": f"{when}, in {schedule.timezone}{default}",
        "Next": ", ".join(f"{time.astimezone(zone):%a %Y-%m-%d %H:%M:%S %Z}" for time in schedule.next_times[:3]),
        "Missed": f"{counted(schedule.missed, 'run')}, while the server was down" if schedule.missed else "",
    }
    for label, fact in facts.items():
        if fact:
            screen.truncated((f"{label:8}", "dim"), rest=fact, indent=2)
    for run in schedule.recent_runs:
        label = "Runs" if run is schedule.recent_runs[0] else ""
        screen.verbatim((f"{label:8}", "dim"), run.id, "  ", (run.status, COLOURS[run.status]), indent=2)
    for warning in schedule.warnings:
        screen.say((warning, "yellow"), indent=2)
    if not schedule.workers:
        screen.say((f"No worker serves {schedule.agent!r}. Its runs will pile up until one does:", "yellow"), indent=2)
        screen.verbatim((worker_command(schedule.agent, spec), "bold"), indent=4)


SUBCOMMANDS = (add, list_, pause, resume, run, remove)
