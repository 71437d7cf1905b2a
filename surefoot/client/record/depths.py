"""How much of Temporal's list a catch-up reads, and how closely it checks each run."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Depth:
    look_back: float | None
    """How late Temporal may list a closed workflow, in seconds. None looks at every closed workflow."""
    all_open: bool = False
    """Otherwise the open workflows are read, newest first, until a whole page is up to date."""
    exact: bool = False
    """Check that an open run has no newer entries. Otherwise only its status and its asks are checked."""
    most: int | None = None
    """Give up if more executions than this must be replayed."""
    patience: float = 0
    """Seconds to wait for a worker's recorder, which is cheaper than a replay."""


QUICK = Depth(look_back=5, most=200)
EXACT = Depth(look_back=5, exact=True, most=200)
ALL_OPEN = Depth(look_back=5, all_open=True, exact=True)
ROUTINE = Depth(look_back=5, patience=12)
DEEP = Depth(look_back=600, all_open=True, patience=12)
EVERYTHING = Depth(look_back=None, all_open=True, exact=True)
