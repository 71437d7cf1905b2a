"""The options that select runs, for the commands that work across runs."""

import contextlib
from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated, Any

from typer import Option

from surefoot.cli.options import UsageError

_FORMS = "2026-03-01, 2026-03-01T09:00, 2026-03-01T09:00+01:00, or 24h for that long ago"

OfUser = Annotated[str | None, Option("--user", metavar="NAME", help="Only this user's.")]
OfTenant = Annotated[str | None, Option("--tenant", metavar="NAME", help="Only this tenant's.")]
OfTool = Annotated[str | None, Option("--tool", metavar="NAME", help="Only with this tool.")]
OfVersion = Annotated[str | None, Option("--version", metavar="LABEL", help="Only under this version of the agent.")]
Since = Annotated[str | None, Option("--since", metavar="TIME", help=f"From then: {_FORMS}.")]
Until = Annotated[str | None, Option("--until", metavar="TIME", help="Before then. A date is included.")]


def read_filters(
    agent: str | None,
    user: str | None,
    tenant: str | None,
    tool: str | None,
    version: str | None,
    since: str | None,
    until: str | None,
) -> dict[str, Any]:
    """The fields of `Filters`, which are also the keywords of the client's methods."""
    start, end = read_time(since, "--since"), read_time(until, "--until", whole_day=True)
    if start and end and start >= end:
        raise UsageError(f"--since {since} is not before --until {until}. Swap them.")
    return {"agent": agent, "user": user, "tenant": tenant, "tool": tool, "version": version} | {
        "since": start,
        "until": end,
    }


def read_time(text: str | None, option: str, *, whole_day: bool = False) -> datetime | None:
    from surefoot.core.durations import read_duration

    if text is None:
        return None
    with contextlib.suppress(ValueError, OverflowError, OSError):
        if (ago := read_duration(text)) is not None:
            return datetime.now(UTC) - ago
        with contextlib.suppress(ValueError):
            return datetime.combine(date.fromisoformat(text.strip()) + timedelta(days=whole_day), time.min).astimezone()
        return datetime.fromisoformat(text.strip()).astimezone()
    raise UsageError(f"{option} {text!r} is not a time. Write it as {_FORMS}.")
