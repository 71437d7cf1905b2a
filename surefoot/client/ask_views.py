"""Builds the views of a run's asks, and of the signals that answer them."""

from datetime import UTC, datetime

from surefoot.client.reader import RunHistory
from surefoot.client.views import Ask, AskMessage, SentSignal, file_views, utc_time
from surefoot.core import entries as e
from surefoot.core.approvers import open_places, reason_not_to_count, signature_for, waiting_for
from surefoot.core.asks import ChildAsk, StoredAsk
from surefoot.core.base import Arguments, Json
from surefoot.core.masking import masked_arguments
from surefoot.core.memo import short_goal
from surefoot.core.names import run_of
from surefoot.core.signal_rules import reason_to_ignore
from surefoot.core.signals import Approve, AskResponse, Cancel, Signal

_MAX_IGNORED = 5
_MAX_ASK_FILES = 20


def ask_view(each: ChildAsk) -> Ask:
    where = {"run": run_of(each.workflow), "workflow": each.workflow, "agent": each.agent, "goal": each.goal}
    return Ask.model_validate(each.ask.model_dump() | _approval_fields(each.ask) | where)


def open_asks(history: RunHistory) -> list[Ask]:
    state = history.state
    of_children = (each for asks in state.child_asks.values() for each in asks)
    below = [ask_view(each).model_copy(update=_message_fields(history, each.ask)) for each in of_children]
    own = [ask_in(history, ask) for ask in state.asks.values()]
    return own + [ask.model_copy(update={"user": state.request.user}) for ask in below]


def asks_for_staff(history: RunHistory) -> list[Ask]:
    """The run's own asks as a list keeps them, with no answer. A chat's question is for its customer."""
    unanswered: dict[str, object] = {"queued": None, "checking": False, "queued_signals": [], "ignored": []}
    return [
        ask_in(history, ask).model_copy(update=unanswered) for ask in history.state.asks.values() if not ask.in_chat
    ]


def ask_in(history: RunHistory, ask: StoredAsk) -> Ask:
    """One of the run's own asks, with the answers that wait and those that were ignored."""
    state = history.state
    waiting = [each for each in queued_signals(history) if each.ask == ask.id or each.signal in ("cancel", "rollback")]
    answers = [each.name for each in history.queued if isinstance(each, AskResponse) and each.ask == ask.id]
    ignored = [entry for entry in history.entries if isinstance(entry, e.SignalIgnored) and entry.ask == ask.id]
    view = ask_view(ChildAsk(ask=ask, workflow=history.workflow, agent=state.agent, goal=short_goal(state)))
    return view.model_copy(
        update={
            "queued": state.validating_answers.get(ask.id) or next(iter(answers), None),
            "checking": ask.id in state.validating_answers,
            "queued_signals": waiting if ask.id in state.asks else [],
            "ignored": [_ignored(history, entry, ask.tool) for entry in ignored[-_MAX_IGNORED:]],
            "user": state.request.user,
            "guard": bool(state.request.guard),
            **(_message_fields(history, ask) if ask.id in state.asks else {}),
            "files": file_views(state.files[-_MAX_ASK_FILES:]),
        }
    )


def _message_fields(history: RunHistory, ask: StoredAsk) -> dict[str, object]:
    late = history.late_messages()
    return {
        "messages": [AskMessage(text=each.text, by=each.by, at=utc_time(each.at)) for each in late],
        "approved_before_message": [each.by or "" for each in ask.signatures if each.messages < len(late)],
    }


def queued_signals(history: RunHistory) -> list[SentSignal]:
    """Leaves out the signals that the run is certain to ignore."""
    state = history.state
    tools = {ask.id: ask.tool for ask in state.asks.values()}
    signals = [*history.queued, *([Cancel()] if history.cancel_requested else [])]
    asks, queued = dict(state.asks), []
    for signal in (each for each in signals if not reason_to_ignore(state, each)):
        sent = _sent(history, signal, tools[signal.ask] if isinstance(signal, AskResponse) else None)
        if isinstance(signal, Approve) and not signal.changes_calls:
            ask = asks[signal.ask] = _signed(asks[signal.ask], signal)
            sent = sent.model_copy(update={"partial": open_places(ask, ask.signatures) > 0})
        queued.append(sent)
    return queued


def _signed(ask: StoredAsk, signal: Approve) -> StoredAsk:
    """The ask as it will be once a worker has read this approval."""
    person = signature_for(ask, signal.by, signal.roles, (signal.at or datetime.now(UTC)).timestamp())
    counts = not reason_not_to_count(ask, person, changes_calls=False)
    return ask.model_copy(update={"signatures": [*ask.signatures, person]}) if counts else ask


def _ignored(history: RunHistory, entry: e.SignalIgnored, tool: str | None) -> SentSignal:
    why = {"reason": history.mask().text(entry.reason), "at": utc_time(entry.at)}
    for signal in history.read:
        if entry.token and signal.token == entry.token:
            return _sent(history, signal, tool).model_copy(update=why)
    return SentSignal.model_validate({"signal": entry.signal, "by": entry.by, "ask": entry.ask} | why)


def _sent(history: RunHistory, signal: Signal, tool: str | None) -> SentSignal:
    fields = dict(signal)
    return SentSignal(
        signal=signal.name,
        by=signal.by,
        at=signal.at,
        ask=fields.get("ask"),
        arguments=fields.get("arguments") and masked_arguments(history.state, tool or "", fields["arguments"]),
        edits=masked_edits(history, fields.get("edits", {})),
        strike=fields.get("strike", []),
        text=history.mask().text(fields.get("text") or fields.get("reason") or ""),
    )


def masked_edits(history: RunHistory, edits: dict[str, Arguments]) -> dict[str, Arguments]:
    """Leaves out an edit of an unknown call, because nothing says which of its fields are secret."""
    tools = {name: history.calls[name].tool for name in edits if name in history.calls}
    return {name: masked_arguments(history.state, tool, edits[name]) for name, tool in tools.items()}


def _approval_fields(ask: StoredAsk) -> dict[str, Json]:
    return {
        "approvers": ask.roles,
        "approve_own_edit": not ask.edit_needs_another,
        "approved_by": [each.by or "" for each in ask.signatures],
        "waiting_for": waiting_for(ask),
        "escalation": [{"role": role, "at": ask.opened_at + after} for after, role in ask.escalation],
    }
