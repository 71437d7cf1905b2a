"""Pure rules for when a run ignores a signal. Clients use them too, to tell what a queued signal will do."""

from surefoot.core.approvers import is_barred
from surefoot.core.asks import StoredAsk
from surefoot.core.names import run_of
from surefoot.core.signals import (
    SIGNALS,
    Approve,
    AskResponse,
    Cancel,
    ResumeSignal,
    RollbackSignal,
    Send,
    Signal,
    UndoSignal,
)
from surefoot.core.state import State


def reason_to_ignore(state: State, signal: Signal) -> str | None:
    """Why the run ignores this signal, or None. The code that waits on an ask checks expiry and edits later."""
    if isinstance(signal, Cancel):
        return "The run is already ending." if state.outcome and not state.wake else None
    if isinstance(signal, Send) and state.request.guard:
        return "A guard's run has no model to read a message. Send it a call."
    if isinstance(signal, Send):
        return "The run failed before it began. Start another." if state.outcome and not state.accepted_spec else None
    if isinstance(signal, RollbackSignal):
        known = signal.to is None or signal.to in state.effects or signal.to in state.archive.effects
        return None if known else f"{signal.to!r} is not one of this run's effects: {', '.join(state.effects[-20:])}."
    if isinstance(signal, UndoSignal):
        unknown = sorted(set(signal.calls) - {*state.effects, *state.archive.effects})
        return (
            f"{unknown[0]!r} is not one of this run's effects: {', '.join(state.effects[-20:])}." if unknown else None
        )
    if isinstance(signal, ResumeSignal):
        return reason_not_to_resume(state)
    assert isinstance(signal, AskResponse)
    if earlier := state.answers.get(signal.ask):
        if earlier.verdict in ("expired", "withdrawn"):
            return f"The ask had {'expired' if earlier.verdict == 'expired' else 'been withdrawn'}."
        return f"The ask was already answered: {earlier.verdict.replace('_', ' ')}, by {earlier.by or 'no name'}."
    ask = state.asks.get(signal.ask)
    if ask is None:
        for below in state.all_asks(""):
            if below.ask.id == signal.ask:
                return f"That ask is a sub-agent's. Send the signal to the workflow {below.workflow!r}."
        return f"There is no open ask {signal.ask!r}. Open now: {', '.join(state.asks) or 'none'}."
    if ask.kind not in signal.fits:
        fitting = [name for name, kind in SIGNALS.items() if issubclass(kind, AskResponse) and ask.kind in kind.fits]
        return f"This ask is of the kind {ask.kind!r}. Answer it with {' or '.join(fitting)}."
    if isinstance(signal, Approve) and (
        problem := _problem_with_calls(ask, signal) or _problem_with_standing(ask, signal)
    ):
        return problem
    if isinstance(signal, Approve) and signal.arguments and (ask.kind, ask.subject) != ("approval", "call"):
        return "This ask has no arguments to edit. Approve it as it is, or reject it."
    if isinstance(signal, Approve) and is_barred(ask.not_by, signal.by):
        did = "asked for this or edited it" if ask.edit_needs_another else "asked for this"
        who = f"{signal.by} {did}" if signal.by else "The approval has no name"
        return f"{who}, and {ask.tool or 'these calls'} must be approved by someone other than {', '.join(ask.not_by)}."
    if ask.subject == "result" and signal.verdict == "not_happened":
        return "The write is already known to have happened. Give its result, or say again that it happened."
    return None


def reason_not_to_resume(state: State) -> str | None:
    outcome = state.outcome
    if state.request.guard:
        return "A guard's run has no model that could go on. Send it the next call."
    if state.request.parent:
        return f"A sub-agent has already reported to its parent. Resume {run_of(state.request.parent.workflow)!r}."
    if outcome is None or state.wake:
        return "The run is still open, so there is nothing to resume."
    if not state.is_accepted:
        return "The run failed before it began. Start another."
    if outcome.status != "failed" and not (outcome.reason or "").startswith(("budget_", "over_cap")):
        return (
            f"Only a run that failed, or used its budget or a cap, can be resumed, and this run ended with "
            f"{outcome.reason or outcome.status!r}. Send it a message to start another turn."
        )
    if state.rolled_back_by_person:
        return "A person rolled the run back, and resuming would redo that work. Send it a message instead."
    if state.rollbacks or state.asks:
        return "The run is still being rolled back, or waits for a person. Resume it when it has closed."
    return None


def _problem_with_calls(ask: StoredAsk, signal: Approve) -> str | None:
    names = [each.call for each in ask.calls]
    if names and signal.arguments:
        return f"This ask is for several calls, so say which to edit: {', '.join(names)}."
    if unknown := sorted({*signal.edits, *signal.strike} - set(names)):
        return f"This ask has no call {unknown[0]!r} to change. It has: {', '.join(names) or 'one call only'}."
    if set(signal.edits) & set(signal.strike):
        return "A call is both edited and struck out. Choose one."
    return (
        "That strikes out every call. Reject the ask instead." if names and set(signal.strike) == set(names) else None
    )


def _problem_with_standing(ask: StoredAsk, signal: Approve) -> str | None:
    if signal.standing is None:
        return None
    if not ask.allows_standing:
        return (
            "This ask allows no standing approval: its tool lacks standing_approval=True, or such a call always needs "
            "a person. Approve only this call."
        )
    if signal.changes_calls:
        return "An edit cannot grant a standing approval. Approve the call as it is, or edit only this call."
    if not (signal.by or "").strip():
        return "A standing approval needs the name of whoever grants it. Set `by`."
    if ask.approver and signal.roles is not None and ask.approver not in signal.roles:
        return f"Only someone in the role {ask.approver} may grant a standing approval for this call."
    return signal.standing.problem_with(ask.arguments)
