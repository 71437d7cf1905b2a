"""A run's memo and activity summaries: the short texts that Temporal can show without reading the history."""

import re

from surefoot.core.asks import AskKind, StoredAsk, Subject
from surefoot.core.base import Record, truncate
from surefoot.core.effects import count_in_effect
from surefoot.core.late_messages import count_late
from surefoot.core.masking import Mask
from surefoot.core.restriction import RunOwner
from surefoot.core.run_outcomes import Status
from surefoot.core.state import State

MEMO = "surefoot"
_ASK_BYTES = 1500


class Memo(Record):
    """What `list` and `pending` show of a run. It is a Temporal memo, so those commands read no history."""

    goal: str
    status: Status = "running"
    reason: str | None = None
    asks: list[StoredAsk] | None = []
    """None if the open asks are too large for a memo, or the run has files. They are then read from the history."""
    open: list[str] = []
    """The ids of the open asks, without those of sub-agents."""
    waits: list[tuple[AskKind, Subject, float]] = []
    """The kind, subject and opening time of each ask that waits for staff, for metrics."""
    wrote: bool = False
    held: str | None = None
    """Why a write of the run, or of a sub-agent, is held."""
    progress: int = 0
    """The partial approvals and escalations of the open asks. When this changes, the memo is written again."""
    messages: int = 0
    """How many messages the open asks show. The messages themselves are read from the history."""
    owner: RunOwner | None = None
    """None in a run from 0.1. The workflow's input then names the owner."""
    in_effect: int = 0
    """How many writes were in effect when the run closed."""
    started_at: float | None = None
    """When the run started. A workflow that reopens or continues the run has a later start time of its own."""
    guard: bool = False


def memo_for(goal: str, owner: RunOwner | None = None, started_at: float | None = None) -> Memo:
    return Memo(goal=goal_line(goal), owner=owner, started_at=started_at)


def memo_of(state: State) -> Memo:
    asks = list(state.asks.values())
    return Memo(
        goal=short_goal(state),
        status=state.status,
        reason=state.outcome.reason if state.outcome and state.closed_at is not None else None,
        asks=asks
        if sum(len(ask.model_dump_json().encode()) for ask in asks) <= _ASK_BYTES and not (asks and state.files)
        else None,
        open=list(state.asks),
        waits=[(ask.kind, ask.subject, ask.opened_at) for ask in asks if not ask.in_chat],
        wrote=bool(state.effects),
        held=hold_reason(state),
        progress=sum(len(ask.signatures) + ask.escalated for ask in asks),
        messages=count_late(state) if asks else 0,
        owner=RunOwner.of(state.request),
        in_effect=0 if state.closed_at is None else count_in_effect(state),
        started_at=state.started_at,
        guard=bool(state.request.guard),
    )


def short_goal(state: State) -> str:
    return goal_line(Mask(state).text(state.request.goal))


def goal_line(goal: str) -> str:
    """One line of at most 200 bytes. It keeps both ends, because goals from one template often differ at the end."""
    line = summary_line(goal, 200)
    if len(goal) <= 800 and line == " ".join(goal.split()):
        return line
    end = " ".join(goal[-400:].split()).encode(errors="replace")[-70:].decode(errors="ignore")
    return truncate(line, 130) + end if len(line.encode()) > 130 else line


def hold_reason(state: State) -> str | None:
    return next((summary_line(Mask(state).text(reason), 600) for reason in state.holds.values()), None)


def summary_line(text: str, size: int = 200) -> str:
    return truncate(" ".join(text[: size * 4].split()), size)


def markdown_literal(text: str, size: int = 200) -> str:
    """The text as a Markdown code span, so that Temporal's Web UI does not render any markup in it."""
    text = summary_line(text, size)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if text else ""
