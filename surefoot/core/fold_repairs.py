"""The part of the fold for what an operator does to a run: undoing named writes, and resuming."""

from surefoot.core import entries as e
from surefoot.core.masking import describe_call
from surefoot.core.state import Call, RejectedCall, State

_MAX_NAMED = 20


def apply_repair(state: State, entry: e.UndoAsked | e.UndoEnded | e.UndosShown | e.ResumeAsked) -> None:
    match entry:
        case e.UndoAsked():
            state.undos = list(dict.fromkeys([*state.undos, *entry.calls]))
            if not state.request.guard:
                state.unseen_undos = list(dict.fromkeys([*state.unseen_undos, *entry.calls]))
        case e.UndoEnded():
            for call in () if state.request.guard else _undone(state, state.undos):
                described, told = describe_call(state, call), f"A person undid this write, {call.id}."
                state.declined[call.fingerprint] = RejectedCall(call=described, told=told, was_undone=True)
            state.undos = []
        case e.UndosShown():
            _tell_model(state, _undo_notice(state))
            state.unseen_undos = []
        case e.ResumeAsked():
            state.wake = state.resuming = True


def resume_turn(state: State) -> None:
    """The same turn goes on, so it keeps its plan, and `on_failure` still covers the writes from before the stop."""
    # Making a write again after a rollback, or a call again after the stop refused it, must not count as a loop.
    state.read_outcomes, state.write_outcomes, state.refused_answers = {}, {}, 0
    last = state.steps[-1] if state.steps else None
    # Some APIs refuse a conversation that ends with the model's own message.
    if last and not (last.calls or last.correction or last.messages or last.notice):
        _tell_model(state, "The run stopped before that answer was delivered. Answer again.")


def _undone(state: State, names: list[str]) -> list[Call]:
    return [call for name in names if (call := state.calls.get(name)) and call.effect == "undone"]


def _undo_notice(state: State) -> str:
    undone = [f"{call.id} {describe_call(state, call)}" for call in _undone(state, state.unseen_undos)]
    delegated = [name for name in state.unseen_undos if name in state.calls and state.calls[name].children]
    undone += [f"one or more writes of the sub-agents of {name}" for name in delegated]
    if not undone:
        return ""
    listed = "; ".join(undone[-_MAX_NAMED:]) + ("; and more" if len(undone) > _MAX_NAMED else "")
    return f"From the engine: a person has undone {listed}. Do not make it again unless the user asks."


def _tell_model(state: State, notice: str) -> None:
    """With no step in the packet, the state card tells the model instead."""
    if notice and state.steps:
        state.steps[-1].notice = f"{state.steps[-1].notice} {notice}".strip()
