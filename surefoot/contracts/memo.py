"""A run's memo and its summaries: what Temporal shows of it with no history read."""

import re

from surefoot.contracts import entries as e
from surefoot.contracts.base import Record, clip
from surefoot.contracts.masking import Mask
from surefoot.contracts.state import State

MEMO = "surefoot"


class Memo(Record):
    """Enough for `list` and `pending`, which then need no history."""

    goal: str
    status: e.Status = "running"
    reason: str | None = None
    asks: list[e.Ask] | None = []
    """None where they are too large for a memo, and must be read from history."""
    open: list[str] = []
    """The ids of its own open asks."""
    waits: list[tuple[e.AskKind, e.Subject, float]] = []
    """The kind, subject and opening time of each, which is what metrics need."""
    wrote: bool = False


def memo_for(goal: str) -> Memo:
    return Memo(goal=label(goal, 200))


def short_goal(state: State) -> str:
    return label(Mask(state).text(state.request.goal), 200)


def label(text: str, size: int = 200) -> str:
    """One short line, for a summary."""
    return clip(" ".join(text[: size * 4].split()), size)


def literal(text: str, size: int = 200) -> str:
    """Text that stays text where the Web UI renders Markdown."""
    text = label(text, size)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if text else ""
