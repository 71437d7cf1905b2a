"""The filters that `list`, `audit`, `costs`, `undo` and `resume` share."""

from datetime import datetime

from surefoot.core.base import Record


class Filters(Record):
    """A field that is None matches everything. `since` is inclusive, and `until` is exclusive."""

    agent: str | None = None
    user: str | None = None
    tenant: str | None = None
    tool: str | None = None
    version: str | None = None
    since: datetime | None = None
    until: datetime | None = None
