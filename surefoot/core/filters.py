"""The filters that `list`, `audit`, `costs`, `undo` and `resume` share."""

import contextlib
from datetime import UTC, date, datetime, time, timedelta

from pydantic import ValidationInfo, field_validator

from surefoot.core.base import Record
from surefoot.core.durations import read_duration
from surefoot.core.run_outcomes import Status

_TIME_FORMS = "2026-03-01, 2026-03-01T09:00, 2026-03-01T09:00+01:00, or 24h for that long ago"


def parse_time(text: str, *, whole_day: bool = False) -> datetime:
    """A time with no offset is local. With `whole_day`, a date means the end of that day."""
    try:
        if (ago := read_duration(text)) is not None:
            return datetime.now(UTC) - ago
        with contextlib.suppress(ValueError):
            return datetime.combine(date.fromisoformat(text.strip()) + timedelta(days=whole_day), time.min).astimezone()
        return datetime.fromisoformat(text.strip()).astimezone()
    except (OverflowError, OSError):
        raise ValueError(f"{text[:80]!r} is out of range. Give a time that is nearer to today") from None
    except ValueError:
        raise ValueError(f"{text[:80]!r} is not a time. Write it as {_TIME_FORMS}") from None


class Filters(Record):
    """A field that is None matches everything. `since` is inclusive, and `until` is exclusive."""

    agent: str | None = None
    """Only this agent's."""
    user: str | None = None
    """Only this user's."""
    tenant: str | None = None
    """Only this tenant's."""
    tool: str | None = None
    """Only with this tool."""
    version: str | None = None
    """Only under this version of the agent."""
    since: datetime | None = None
    """From this time."""
    until: datetime | None = None
    """Before this time."""

    @field_validator("since", "until", mode="before")
    @classmethod
    def _from_text(cls, value: object, info: ValidationInfo) -> object:
        return parse_time(value, whole_day=info.field_name == "until") if isinstance(value, str) else value

    @field_validator("since", "until")
    @classmethod
    def _with_offset(cls, time: datetime | None) -> datetime | None:
        """A naive time is local."""
        try:
            return time and time.astimezone(UTC)
        except (OverflowError, OSError) as error:
            raise ValueError("the time is out of range") from error


class RunFilters(Filters):
    """The filters of `list`. `since` and `until` apply to the time at which a run started."""

    status: Status | None = None
    stop_reason: str | None = None
    search: str | None = None
