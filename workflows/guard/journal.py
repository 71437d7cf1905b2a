"""The run's journal inside the workflow. Recording an entry is the only way to change the run's state."""

from collections.abc import Callable
from typing import NamedTuple, Self, TypeVar, cast

from temporalio import workflow

from surefoot.core.entries import BaseEntry, Concluded, Decided, Entry
from surefoot.core.fold import apply
from surefoot.core.messages import PAGE_BYTES, JournalPage, JournalTail, chain_digest
from surefoot.core.run_outcomes import RunOutcome
from surefoot.core.state import State

E = TypeVar("E", bound=BaseEntry)

# A larger tail is not sent. It would copy into history a checkpoint, a spec or a long result that is already there.
_TAIL_BYTES = 16_000


class HistorySize(NamedTuple):
    events: int
    rollover_suggested: bool

    @classmethod
    def now(cls) -> Self:
        info = workflow.info()
        return cls(info.get_current_history_length(), info.is_continue_as_new_suggested())


class Journal:
    def __init__(self, listener: Callable[[State, Entry], None]) -> None:
        self.entries: list[Entry] = []
        self.state = State()
        self.listeners = [listener]
        self.digests = [""]
        self._offsets = [0]
        self._sent = 0
        self.has_decided = False
        self.history_size = HistorySize(0, False)
        """The size at the newest entry. A wait's condition must use this, and not the present size.

        A rejected update can make a worker test the conditions, and leaves nothing in history. So a condition on the
        present size could become true at a point that a replay never reaches.
        """

    def record(self, entry: E) -> E:
        entry = entry.model_copy(update={"at": entry.at or workflow.time()})
        known = cast(Entry, entry)
        encoded = entry.model_dump_json().encode()
        self.entries.append(known)
        self.digests.append(chain_digest(self.digests[-1], encoded))
        self._offsets.append(self._offsets[-1] + len(encoded))
        self.history_size = HistorySize.now()
        self.has_decided |= isinstance(entry, Decided)
        apply(self.state, known)
        for listener in self.listeners:
            listener(self.state, known)
        return entry

    def conclude(self, outcome: RunOutcome) -> None:
        """End the run's decisions. If the run has concluded already, its first outcome stays."""
        if self.state.outcome is None:
            self.record(Concluded(outcome=outcome))

    def stop(self, reason: str, detail: str) -> None:
        self.conclude(RunOutcome(status="stopped", reason=reason, detail=detail))

    def fail(self, reason: str, detail: str) -> None:
        self.conclude(RunOutcome(status="failed", reason=reason, detail=detail))

    def take_unsent(self) -> JournalTail:
        """The entries that no activity has been sent yet. The activity fetches large ones from the workflow."""
        start, self._sent = self._sent, len(self.entries)
        if self._offsets[-1] - self._offsets[start] > _TAIL_BYTES:
            start = len(self.entries)
        return JournalTail(start=start, digest=self.digests[start], entries=self.entries[start:])

    def page(self, start: int) -> JournalPage:
        start = max(0, min(start, len(self.entries)))
        end = start + 1
        while end < len(self.entries) and self._offsets[end + 1] - self._offsets[start] <= PAGE_BYTES:
            end += 1
        return JournalPage(entries=self.entries[start:end], length=len(self.entries))
