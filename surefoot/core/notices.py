"""Decides which entries cause a notification. Notices are stored in history, so they hold no address or secret."""

from collections.abc import Mapping
from typing import Literal, TypeAlias

from surefoot.core import entries as e
from surefoot.core.asks import StoredAsk
from surefoot.core.base import Record, compact_json, digest, truncate
from surefoot.core.masking import Mask
from surefoot.core.run_outcomes import RunOutcome
from surefoot.core.state import State

NOTICE_WORKFLOW = "SurefootNotice"
SEND_NOTICE = "surefoot.send_notice"
SENDING_SECONDS = 10
BUSY = "busy"
"""The failure code of a delivery that was postponed, because its channel had too many deliveries in progress."""

NoticeType: TypeAlias = Literal[
    "ask.opened", "ask.escalated", "ask.expired", "ask.withdrawn", "run.halted", "undo.failed"
]

_ARGUMENT_BYTES = 8000
_MAX_WRITES_LISTED = 20
_AFTER_A_REJECTION = ("blocked", "verification_failed")


class NotifySettings(Record):
    """The content of `AgentSpec.notices`."""

    channels: list[str]
    reminders: list[float] = []
    """When to send each reminder, in seconds after the ask opened."""


class WriteInEffect(Record):
    call: str
    tool: str
    state: str


class Notice(Record):
    id: str
    type: NoticeType
    at: float
    run: str
    workflow: str
    agent: str
    goal: str
    ask: StoredAsk | None = None
    escalated_to: str | None = None
    arguments_left_out: bool = False
    calls_left_out: int = 0
    stop_reason: str | None = None
    detail: str = ""
    standing: list[WriteInEffect] = []


class Announcement(Record):
    notice: Notice
    notifying: NotifySettings


class Delivery(Record):
    notice: Notice
    channel: str
    reminder: int = 0


def notice_of(state: State, entry: e.Entry, workflow: str, were_open: Mapping[str, StoredAsk]) -> Notice | None:
    """The notice that this entry causes, if any. A sub-agent sends its own notices, so its asks cause none here."""
    match entry:
        case e.Asked(ask=ask) if not ask.in_chat:
            # A failed undo opens this ask, so one notice reports both the failure and the ask.
            undo = ask.kind == "blocked" and ask.subject == "undo"
            notice = _notice(state, "undo.failed" if undo else "ask.opened", entry, workflow, ask.id)
            return _with_ask(notice, ask)
        case e.Escalated():
            notice = _notice(state, "ask.escalated", entry, workflow, f"{entry.ask} {entry.role}")
            return _with_ask(notice, state.asks[entry.ask]).model_copy(update={"escalated_to": entry.role})
        case e.Answered(verdict="expired") if not were_open[entry.ask].in_chat:
            return _with_ask(_notice(state, "ask.expired", entry, workflow, entry.ask), were_open[entry.ask])
        case e.Answered(verdict="withdrawn") if entry.text and not were_open[entry.ask].in_chat:
            # Only a withdrawal by the model has a reason.
            notice = _with_ask(_notice(state, "ask.withdrawn", entry, workflow, entry.ask), were_open[entry.ask])
            return notice.model_copy(update={"detail": _masked(state, entry.text)})
        case e.UndoFailed() if state.calls[entry.call].children:
            notice = _notice(state, "undo.failed", entry, workflow, entry.call)
            return notice.model_copy(update={"detail": _masked(state, entry.failure.message)})
        case e.Concluded(outcome=outcome) if _is_a_halt(state, outcome):
            notice = _notice(state, "run.halted", entry, workflow, str(state.spent.steps))
            return notice.model_copy(update={"stop_reason": outcome.reason, "detail": _masked(state, outcome.detail)})
    return None


def _is_a_halt(state: State, outcome: RunOutcome) -> bool:
    """Whether people must be told that the run ended. They need not be if a person's own decision ended it."""
    if state.request.parent:
        # The parent handles any other outcome. Otherwise a batch that ran out of budget would notify for each item.
        return outcome.reason == "fatal_error"
    if outcome.status == "ok" or outcome.reason in ("cancelled", "rolled_back"):
        return False
    last = next(reversed(state.answers.values()), None)
    follows = outcome.reason in _AFTER_A_REJECTION or (outcome.reason == "gave_up" and bool(state.declined))
    return not (follows and last and last.verdict == "rejected")


def _notice(state: State, type: NoticeType, entry: e.Entry, workflow: str, about: str) -> Notice:
    standing = [call for call in state.written() if call.in_effect and call.own and not type.startswith("ask.")]
    return Notice(
        id=digest(state.nonce, type, about, entry.at),
        type=type,
        at=entry.at,
        run=state.run,
        workflow=workflow,
        agent=state.agent,
        goal=_masked(state, state.latest_message or state.request.goal, 500),
        standing=[
            WriteInEffect(call=call.id, tool=call.tool, state=call.effect or "")
            for call in standing[-_MAX_WRITES_LISTED:]
        ],
    )


def _with_ask(notice: Notice, ask: StoredAsk) -> Notice:
    """The ask's secrets were already masked when the ask was created."""
    too_long = len(compact_json([ask.arguments, *(each.arguments for each in ask.calls)]).encode()) > _ARGUMENT_BYTES
    shown = {
        "prompt": truncate(ask.prompt, 2000),
        "reason": truncate(ask.reason, 2000),
        "arguments": {} if too_long else ask.arguments,
        "evidence": [],
        "calls": [
            each.model_copy(update={"arguments": {}}) if too_long else each for each in ask.calls[:_MAX_WRITES_LISTED]
        ],
    }
    left_out = {"arguments_left_out": too_long, "calls_left_out": len(ask.calls[_MAX_WRITES_LISTED:])}
    return notice.model_copy(update={"ask": ask.model_copy(update=shown), **left_out})


def _masked(state: State, text: str, size: int = 2000) -> str:
    return truncate(Mask(state).text(text), size)
