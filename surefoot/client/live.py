"""The journals of the runs that a worker in this process has. Reading one here saves a query to that worker."""

from collections.abc import Sequence
from dataclasses import dataclass
from weakref import WeakValueDictionary

from surefoot.core.entries import Entry
from surefoot.core.executions import Execution
from surefoot.core.messages import JournalPage

Task = tuple[int, int]
"""The event id and the time, in nanoseconds, at which a workflow task started. A retry can have the same id."""


@dataclass(eq=False)
class Watched:
    """One execution that this process runs, or ran. Another worker may have taken it over since."""

    execution: Execution
    entries: Sequence[Entry] = ()
    digests: Sequence[str] = ()
    """The digest of the journal at each length."""
    started_at: float = 0
    task: Task = (0, 0)
    """The newest workflow task."""
    length: int = 0
    """How many entries there were after the last activation."""
    accepted: int = 0
    """How many entries the tasks before the newest one made. Temporal has accepted those tasks."""
    evicted: bool = False
    is_new: bool = True
    """The recorder has stored none of it yet."""
    due: float = float("inf")
    """When the recorder must store it."""
    quiet_at: float = float("inf")
    """When the recorder stores it sooner, unless it has another activation first."""

    def journal(self) -> list[Entry]:
        """A replay gives the first entry the exact time of the start, which the workflow knows only rounded."""
        return [self.entries[0].model_copy(update={"at": self.started_at}), *self.entries[1:]]

    def length_after(self, completed: Task) -> int | None:
        """How many entries count, now that Temporal has accepted this task. None if another worker ran the task."""
        if completed == self.task:
            return self.length
        return self.accepted if completed[0] < self.task[0] else None

    def has(self, length: int, digest: str) -> bool:
        return length < len(self.digests) and self.digests[length] == digest

    def copies(self, start: int, end: int) -> list[Entry]:
        """Users' code gets parts of these entries, and must not be able to change the workflow's own."""
        page = JournalPage.model_construct(entries=list(self.entries[start:end]), length=end)
        return JournalPage.model_validate_json(page.model_dump_json()).entries


LIVE: WeakValueDictionary[str, Watched] = WeakValueDictionary()
"""By the id of the execution."""
