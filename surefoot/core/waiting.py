"""Pure rules for `while_waiting="reply"`: what the model is told of open calls, and which it may still withdraw."""

from surefoot.core.asks import ReplyStatus, StoredAsk
from surefoot.core.state import Call, GuardState

_ASKED = {
    "approval": "It has not run. It waits for a person's approval.",
    "blocked": "It was denied access, and waits for a person to repair that.",
    "question": "It waits for the user's answer.",
}


def reply_status(state: GuardState) -> ReplyStatus:
    """Whether a late message, to this run or to one above it, is still without the reply that it should get."""
    is_open = state.agent_spec.while_waiting == "reply" and len(state.late_messages) > state.replied_to
    if state.reply_above == "due" or (is_open and not state.reply_failed):
        return "due"
    return "failed" if is_open else state.reply_above


def calls_wait(state: GuardState) -> bool:
    """The run's own question does not count, because the next message answers it."""
    return bool(state.child_asks or state.holds) or any(ask.kind != "question" for ask in state.asks.values())


def open_calls(state: GuardState) -> dict[str, Call]:
    """For each call of the decision that has not ended, that call or the fallback that now runs in its place."""
    calls = {name: state.current_call(name) for name in state.batch}
    return {name: call for name, call in calls.items() if not call.finished}


def status_of(state: GuardState, call: Call) -> str:
    """The status of an open call, for the model. The reason for a pause is for staff, so it is left out."""
    if call.children:
        if call.withdrawn:
            return "You withdrew it, and the sub-agent is stopping. It is not known yet what the sub-agent has done."
        asks = [each.ask for run in call.children for each in state.child_asks.get(run, ())]
        waits = "".join(f" Its {ask.tool or 'next step'} waits for a person ({ask.kind})." for ask in asks[:5])
        return f"The sub-agent has begun, and may have made changes already.{waits}"
    if call.withdrawn:
        return "You withdrew it. It will not run."
    if call.unknown_cause or call.unconfirmed:
        return "It was attempted, and nobody knows yet whether it happened."
    if ask := _ask_covering(state, call):
        return _ASKED[ask.kind]
    if call.held:
        return "It has not run. It is on hold, and runs when the hold ends."
    if call.in_flight or (call.started_at is not None and not call.writes):
        return "It is running now."
    approved = "It is approved, and" if call.approval else "It"
    return f"{approved} has not run yet. It runs soon after your reply, unless you withdraw it."


def reason_not_to_withdraw(state: GuardState, name: str) -> str | None:
    if name not in state.batch:
        return f"No call {name!r} waits. These do: {', '.join(open_calls(state)) or 'none'}."
    call = state.current_call(name)
    if call.finished:
        return "It is too late: the call has been made." if call.result else "The call has already ended."
    if call.children:
        return None
    if call.in_effect or call.unconfirmed:
        return f"It is too late. {status_of(state, call)}"
    ask = _ask_covering(state, call)
    return None if call.writes or (ask and ask.kind != "question") else "Only a write or an approval can be withdrawn."


def withdrawn_together(state: GuardState, call: Call) -> list[str]:
    """The calls of an ask for several are approved together, so they are withdrawn together."""
    ask = _ask_covering(state, call)
    return [each.call for each in ask.calls] if ask and ask.calls else [call.id]


def reason_withdrawn(state: GuardState, ask: StoredAsk) -> str:
    """Why the model withdrew a call of this ask, or a call above that started this sub-agent. Empty if it has not."""
    names = [each.call for each in ask.calls] or [ask.call or ""]
    if ask.subject not in ("call", "calls"):
        return ""
    return next(filter(None, (state.calls[name].withdrawn for name in names)), state.withdrawn_above)


def _ask_covering(state: GuardState, call: Call) -> StoredAsk | None:
    asks = state.asks.values()
    return next((ask for ask in asks if call.id in (ask.call, *(each.call for each in ask.calls))), None)
