"""`schedule add`, `list`, `pause`, `resume`, `run` and `remove`."""

import sys
from typing import Annotated

from typer import Argument, Option

from surefoot.cli.options import AsJson, UsageError
from surefoot.cli.starting import GOAL_HELP, Allow, Env, Forbid, Input, Role, Startable, User, read_request

HELP = "Start runs by the clock: add, list, pause, resume, run, remove."
Name = Annotated[str, Argument(metavar="NAME", help="The schedule's id.")]


def add(
    agent: Startable,
    goal: Annotated[str, Argument(metavar="GOAL", help=GOAL_HELP)],
    cron: Annotated[str | None, Option("--cron", metavar="EXPR", help="Five fields, as in '0 9 * * MON-FRI'.")] = None,
    every: Annotated[str | None, Option("--every", metavar="INTERVAL", help="As in 90s, 15m, 1h30m or 2d.")] = None,
    timezone: Annotated[str, Option("--timezone", metavar="ZONE", help="As in Europe/Berlin.")] = "UTC",
    id: Annotated[str | None, Option("--id", metavar="NAME", help="Its id, with which its runs' ids begin.")] = None,
    input: Input = None,
    user: User = None,
    role: Role = None,
    env: Env = None,
    allow: Allow = None,
    forbid: Forbid = None,
) -> None:
    """Add a schedule, and print its id."""
    if (cron is None) == (every is None):
        raise UsageError("Say when it runs, with one of --cron '0 9 * * *' and --every 15m.")

    from surefoot import Client
    from surefoot.cli import logs
    from surefoot.cli.running import as_usage
    from surefoot.cli.screen import Screen, stdout_reserved
    from surefoot.cli.timetable import show_schedule
    from surefoot.runtime import loading

    request = read_request(id=id, input=input, user=user, role=role, environment=env, allow=allow, forbid=forbid)

    async def work() -> None:
        client = await Client.connect()
        with as_usage():
            added = await client.add_schedule(target, goal, cron=cron, every=every, timezone=timezone, **request)
        out.verbatim(added.id)
        show_schedule(Screen(sys.stderr), added, None if loading.is_name(agent) else agent)

    with stdout_reserved() as out:
        target = agent if loading.is_name(agent) else loading.load_agent(agent)
        logs.execute(work())


async def list_(as_json: AsJson = False) -> None:
    """List schedules, with their next times and recent runs."""
    from surefoot import Client
    from surefoot.cli.screen import Screen
    from surefoot.cli.timetable import show_schedule

    schedules, out = await (await Client.connect()).schedules(), Screen(sys.stdout)
    if as_json:
        out.json([schedule.model_dump(mode="json") for schedule in schedules])
        return
    if not schedules:
        Screen(sys.stderr).say("There are no schedules.")
    for schedule in schedules:
        if schedule is not schedules[0]:
            out.verbatim()
        show_schedule(out, schedule)


async def pause(name: Name) -> None:
    """Start no runs until it is resumed. Open runs go on."""
    from surefoot import Client
    from surefoot.cli.screen import Screen
    from surefoot.cli.timetable import show_schedule

    show_schedule(Screen(sys.stdout), await (await Client.connect()).pause_schedule(name))


async def resume(name: Name) -> None:
    """Go on from its next time. Those that it was paused for are not made up."""
    from surefoot import Client
    from surefoot.cli.screen import Screen
    from surefoot.cli.timetable import show_schedule

    show_schedule(Screen(sys.stdout), await (await Client.connect()).resume_schedule(name))


async def run(name: Name) -> int:
    """Start one run now, even if it is paused, and print the run's id."""
    from surefoot import Client
    from surefoot.cli.running import see_off
    from surefoot.cli.screen import Screen

    client = await Client.connect()
    return await see_off(client, await client.run_schedule(name), None, Screen(sys.stdout))


async def remove(name: Name) -> None:
    """Remove a schedule. Its runs are kept, and open ones go on."""
    from surefoot import Client
    from surefoot.cli.screen import Screen

    await (await Client.connect()).remove_schedule(name)
    Screen(sys.stdout).say(f"Removed {name}. Its runs are kept.")


COMMANDS = (add, list_, pause, resume, run, remove)
