"""A schedule as a person sees it."""

from surefoot.cli.report import COLOURS, worker_command
from surefoot.cli.screen import Screen
from surefoot.cli.text import counted
from surefoot.client.recurrence import zone_named
from surefoot.client.schedules import Schedule


def show_schedule(screen: Screen, schedule: Schedule, spec: str | None = None) -> None:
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
            screen.glimpse((f"{label:8}", "dim"), rest=fact, indent=2)
    for run in schedule.recent_runs:
        label = "Runs" if run is schedule.recent_runs[0] else ""
        screen.verbatim((f"{label:8}", "dim"), run.id, "  ", (run.status, COLOURS[run.status]), indent=2)
    for warning in schedule.warnings:
        screen.say((warning, "yellow"), indent=2)
    if not schedule.workers:
        screen.say((f"No worker serves {schedule.agent!r}. Its runs will pile up until one does:", "yellow"), indent=2)
        screen.verbatim((worker_command(schedule.agent, spec), "bold"), indent=4)
