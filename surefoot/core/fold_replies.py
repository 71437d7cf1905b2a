"""The part of the fold that follows a reply, which the model gives while its calls wait."""

from surefoot.core import entries as e
from surefoot.core.state import State
from surefoot.core.waiting import open_calls, status_of


def apply_to_reply(state: State, entry: e.ReplyStarted | e.Replied | e.NotReplied | e.WaitEnded) -> None:
    state.replying = None
    match entry:
        case e.ReplyStarted():
            state.replying = {name: status_of(state, call) for name, call in open_calls(state).items()}
        case e.Replied():
            state.replied_to = len(state.late_messages) - len(state.inbox)
        case e.NotReplied():
            state.reply_failed = not state.inbox
        case e.WaitEnded() if state.steps[-1].while_waiting:
            # Some APIs refuse a conversation that ends with the model's own message, so there is always a notice.
            state.steps[-1].notice = _end_of_wait(state)


def _end_of_wait(state: State) -> str:
    calls = {name: state.current_call(name) for name in state.batch}
    outcomes = "; ".join(
        f"{name} {call.tool}: {call.failure.code if call.failure else 'see its result'}" for name, call in calls.items()
    )
    is_answered = state.replied_to == len(state.late_messages) - len(state.inbox)
    return f"From the engine: the calls that waited have now ended ({outcomes}). " + (
        "The user already has your replies, so do not repeat them. Go on from those results."
        if is_answered
        else "The user has had no reply to the newest message. Go on from those results, and answer it."
    )
