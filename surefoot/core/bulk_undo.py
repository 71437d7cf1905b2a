"""What the workflow of `surefoot undo` holds. It is only ids and codes, so erasing a user need not touch it."""

from typing import Literal, TypeAlias

from surefoot.core.base import Record

UNDO_WORKFLOW = "SurefootUndo"
UNDO_BATCH = "surefoot.undo_batch"
STOP_UNDO = "stop"
UNDO_HOOKS_QUERY = "undo_hooks"
"""A run's worker answers with each tool that has an undo hook now, and the tool's arguments that the hook takes."""
PROGRESS = "surefoot-undo"
"""The key of the memo that holds an `UndoProgress`."""

Obstacle: TypeAlias = Literal[
    "no_hook", "unconfirmed", "overwritten", "undo_failed", "newer_failed", "refused", "unreadable", "stopped",
    "needs_person", "no_worker", "slow",
]  # fmt: skip
TEMPORARY: tuple[Obstacle, ...] = ("needs_person", "no_worker", "slow")


class RunWrites(Record):
    """Writes of one run that are next to each other in the plan, newest first."""

    run: str
    agent: str
    calls: list[str]
    after: list[str] = []
    """Other runs whose newer writes changed the same things, and must be undone first."""
    obstacle: Obstacle | None = None
    sent: bool = False
    """The run has been asked already. Asking again would retry an undo that has failed since."""


class UndoBatch(Record):
    by: str | None
    writes: list[RunWrites]
    held: dict[str, Obstacle]
    """For each run with a newer write that is still in effect, why its older writes must stay too."""
    unserved: list[str]
    """The agents that were found to have no worker."""

    def obstacle_to(self, writes: RunWrites) -> Obstacle | None:
        held = (self.held[run] for run in (writes.run, *writes.after) if run in self.held)
        return next(held, "no_worker" if writes.agent in self.unserved else None)

    def note(self, left: RunWrites) -> None:
        assert left.obstacle is not None
        self.held.setdefault(left.run, "newer_failed" if left.obstacle == "undo_failed" else left.obstacle)
        if left.obstacle == "no_worker" and left.agent not in self.unserved:
            self.unserved.append(left.agent)


class UndoWork(Record):
    """The workflow's input and its result. Each round through `todo` is one execution."""

    by: str | None
    todo: list[RunWrites]
    left: list[RunWrites]
    """The writes that this undo has given up on."""
    rounds: int = 0


class UndoProgress(Record):
    total: int
    undone: int = 0
    owner: str = ""
    """A digest of the restriction of the client that started the undo."""


def count(writes: list[RunWrites]) -> int:
    return sum(len(each.calls) for each in writes)
