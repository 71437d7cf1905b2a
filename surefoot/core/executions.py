"""What the record knows of one execution of a run's workflow, apart from its entries."""

from datetime import datetime

from surefoot.core.base import Record

ROLLED_OVER = "rolled over"


class Execution(Record):
    id: str
    """Temporal's run id."""
    workflow: str
    queue: str
    previous: str = ""
    """The execution that continued as new into this one, if any."""
    length: int = 0
    """How many entries are known."""
    events: int = 0
    """The number of history events that those entries cover."""
    last_entry_at: float = 0
    ended_at: float | None = None
    ending: str | None = None

    @property
    def finished(self) -> bool:
        return self.ended_at is not None

    @property
    def closed(self) -> tuple[float, str] | None:
        """When and how the workflow closed. A rollover finishes an execution, and does not close the workflow."""
        return (self.ended_at, self.ending) if self.ended_at and self.ending and self.ending != ROLLED_OVER else None


def is_same_time(recorded: float | None, listed: datetime | None) -> bool:
    """Temporal's list may keep a time only to the second."""
    return recorded is not None and listed is not None and abs(recorded - listed.timestamp()) < 1
