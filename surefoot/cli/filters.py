"""The options that select runs, for the commands that work across runs."""

from datetime import datetime
from typing import Annotated, Any

from typer import Option

from surefoot.cli.options import UsageError

OfUser = Annotated[str | None, Option("--user", metavar="NAME", help="Only this user's.")]
OfTenant = Annotated[str | None, Option("--tenant", metavar="NAME", help="Only this tenant's.")]
OfTool = Annotated[str | None, Option("--tool", metavar="NAME", help="Only with this tool.")]
OfVersion = Annotated[str | None, Option("--version", metavar="LABEL", help="Only under this version of the agent.")]
Since = Annotated[
    str | None, Option("--since", metavar="TIME", help="From then: a date, an ISO 8601 time, or an age such as 24h.")
]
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
    from surefoot.core.filters import parse_time

    try:
        return None if text is None else parse_time(text, whole_day=whole_day)
    except ValueError as error:
        raise UsageError(f"{option} {error}.") from None
