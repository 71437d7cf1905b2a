"""What each signal does to the run. Nothing here waits, so signals take effect in the order that they came."""

from surefoot.core.chat import MessageKey
from surefoot.core.entries import Attached, Concluded, Messaged, ResumeAsked, RollbackAsked, UndoAsked
from surefoot.core.run_outcomes import RunOutcome
from surefoot.core.signal_rules import reason_to_ignore
from surefoot.core.signals import (
    Answer,
    Approve,
    AskResponse,
    Cancel,
    ResumeSignal,
    RollbackSignal,
    Send,
    Signal,
    UndoSignal,
)
from surefoot.workflows.guard.asks import Asks
from surefoot.workflows.guard.journal import Journal
from surefoot.workflows.guard.patches import patched


def receive(journal: Journal, asks: Asks, signal: Signal) -> None:
    if reason := reason_to_ignore(journal.state, signal):
        asks.ignore(signal, reason)
    elif isinstance(signal, AskResponse):
        _attach(journal, signal)
        asks.receive(signal)
    elif isinstance(signal, Cancel):
        detail = f"Cancelled by {signal.by or 'a person'}" + (f": {signal.reason}" if signal.reason else ".")
        outcome = RunOutcome(status="stopped", reason="cancelled", detail=detail)
        journal.record(Concluded(outcome=outcome, by=signal.by, token=signal.token))
    elif isinstance(signal, Send) and _is_repeat(journal, asks, signal) and patched("chat-keys", len(journal.entries)):
        # The entry has no token, because its sender must find the first message with this key.
        asks.ignore(signal.model_copy(update={"token": None}), "An earlier message has the same key.")
    elif isinstance(signal, Send):
        _attach(journal, signal)
        _send(journal, asks, signal)
    elif isinstance(signal, RollbackSignal):
        _roll_back(journal, asks, signal)
    elif isinstance(signal, UndoSignal):
        journal.record(UndoAsked(calls=signal.calls, by=signal.by, token=signal.token))
    elif isinstance(signal, ResumeSignal):
        journal.record(ResumeAsked(by=signal.by, token=signal.token))


def _attach(journal: Journal, signal: Signal) -> None:
    if isinstance(signal, Send | Answer) and signal.files:
        journal.record(Attached(files=signal.files))


def _is_repeat(journal: Journal, asks: Asks, signal: Send) -> bool:
    unread = (each.key for each in map(MessageKey.in_token, asks.unread_tokens()) if each)
    message = MessageKey.in_token(signal.token)
    return message is not None and (message.key in journal.state.chat_keys or message.key in unread)


def _send(journal: Journal, asks: Asks, signal: Send) -> None:
    """In a conversation, the reply to a question is just the next message."""
    questions = (ask for ask in journal.state.asks.values() if ask.kind == "question" and not asks.has_response(ask))
    if question := None if journal.state.outcome else next(questions, None):
        asks.receive(Answer(ask=question.id, **dict(signal)))
    else:
        journal.record(Messaged(text=signal.text, by=signal.by, token=signal.token, files=signal.files))


def _roll_back(journal: Journal, asks: Asks, signal: RollbackSignal) -> None:
    state = journal.state
    journal.record(RollbackAsked(to=signal.to, by=signal.by, token=signal.token))
    # The run's answer describes its effects, so a rollback withdraws the answer.
    if state.outcome is None or state.outcome.status == "ok":
        detail = f"Rollback was asked for by {signal.by or 'a person'}."
        journal.record(Concluded(outcome=RunOutcome(status="stopped", reason="rolled_back", detail=detail)))
    # A rollback request also answers yes to two kinds of open ask: "roll back?" and "retry this failed undo?".
    for ask in state.asks.values():
        failed_undo = ask.kind == "blocked" and ask.call and state.calls[ask.call].effect == "undo_failed"
        if ask.subject == "rollback" or failed_undo:
            asks.receive(Approve(ask=ask.id, by=signal.by))
