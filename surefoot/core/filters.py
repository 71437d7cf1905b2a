"""The filters that `list`, `audit`, `costs`, `undo` and `resume` share."""

from datetime import UTC, datetime

from pydantic import field_validator

from surefoot.core.base import Record
from surefoot.core.entries import Status


class Filters(Record):
    """A field that is None matches everything. `since` is inclusive, and `until` is exclusive."""

    agent: str | None = None
    user: str | None = None
    tenant: str | None = None
    tool: str | None = None
    version: str | None = None
    since: datetime | None = None
    until: datetime | None = None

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
