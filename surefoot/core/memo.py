"""A run's memo and its summaries: what Temporal shows of it with no history read."""

import re

from surefoot.core import entries as e
from surefoot.core.base import Record, truncate
from surefoot.core.masking import Mask
from surefoot.core.state import State

MEMO = "surefoot"


class Memo(Record):
    """Enough for `list` and `pending`, which then need no history."""

    goal: str
    status: e.Status = "running"
    reason: str | None = None
    asks: list[e.StoredAsk] | None = []
    """None where they are too large for a memo, and must be read from history."""
    open: list[str] = []
    """The ids of its own open asks."""
    waits: list[tuple[e.AskKind, e.Subject, float]] = []
    """The kind, subject and opening time of each, which is what metrics need."""
    wrote: bool = False


def memo_for(goal: str) -> Memo:
    return Memo(goal=summary_line(goal, 200))


def short_goal(state: State) -> str:
    return summary_line(Mask(state).text(state.request.goal), 200)


def summary_line(text: str, size: int = 200) -> str:
    """One short line, for a summary."""
    return truncate(" ".join(text[: size * 4].split()), size)


def markdown_literal(text: str, size: int = 200) -> str:
    """Text that stays text where the Web UI renders Markdown."""
    text = summary_line(text, size)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if text else ""
