"""A run's memo and activity summaries: the short texts that Temporal can show without reading the history."""

import re

from surefoot.core import entries as e
from surefoot.core.base import Record, truncate
from surefoot.core.masking import Mask
from surefoot.core.restriction import RunOwner
from surefoot.core.state import State

MEMO = "surefoot"


class Memo(Record):
    """What `list` and `pending` show of a run. It is a Temporal memo, so those commands read no history."""

    goal: str
    status: e.Status = "running"
    reason: str | None = None
    asks: list[e.StoredAsk] | None = []
    """None if the open asks are too large for a memo. They must then be read from the history."""
    open: list[str] = []
    """The ids of the open asks, without those of sub-agents."""
    waits: list[tuple[e.AskKind, e.Subject, float]] = []
    """The kind, subject and opening time of each open ask, for metrics."""
    wrote: bool = False
    owner: RunOwner | None = None
    """None in a run from 0.1. The workflow's input then says whose the run is."""


def memo_for(goal: str, owner: RunOwner | None = None) -> Memo:
    return Memo(goal=summary_line(goal, 200), owner=owner)


def short_goal(state: State) -> str:
    return summary_line(Mask(state).text(state.request.goal), 200)


def summary_line(text: str, size: int = 200) -> str:
    return truncate(" ".join(text[: size * 4].split()), size)


def markdown_literal(text: str, size: int = 200) -> str:
    """The text as a Markdown code span, so that Temporal's Web UI does not render any markup in it."""
    text = summary_line(text, size)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if text else ""
