"""The state of a closed workflow, from which the run's next workflow starts. Pure, so clients use it too."""

from surefoot.core import entries as e
from surefoot.core.archive import without_old_calls
from surefoot.core.base import Json
from surefoot.core.calls import Action, Failure, ToolResult
from surefoot.core.effects import to_undo
from surefoot.core.fold import apply
from surefoot.core.request import Request
from surefoot.core.run_outcomes import RunOutcome
from surefoot.core.state import ForkOrigin, State
from surefoot.workflows.guard.asks import new_ask
from surefoot.workflows.guard.reconciler import resolution_prompt
from surefoot.workflows.guard.refused import STOPPED
from surefoot.workflows.run.first_entry import CHECKPOINT_VERSION


def close_terminated(state: State, closed_at: float, how: str) -> list[e.Entry]:
    """Apply and return the entries that a workflow could not write, because Temporal closed it from outside."""
    added: list[e.Entry] = []

    def add(entry: e.Entry) -> None:
        added.append(entry.model_copy(update={"at": closed_at}))
        apply(state, added[-1])

    if state.outcome is None:
        add(e.Concluded(outcome=RunOutcome(status="stopped", reason="terminated", detail=f"The workflow was {how}.")))
    for ask in list(state.asks.values()):
        if ask.kind != "resolution" or ask.subject == "result":
            add(e.Answered(ask=ask.id, verdict="withdrawn"))
    for call in state.written():
        action: Action = "undo" if call.effect == "undoing" else "do"
        if call.in_flight and call.children:
            # Each child knows what became of its own effects, and is asked when this is rolled back.
            failure = Failure(code="lost", message=f"The workflow was {how} while its sub-agents ran.")
            undoing = e.UndoFailed(call=call.id, failure=failure)
            add(undoing if action == "undo" else e.Returned(call=call.id, result=ToolResult(absent=True)))
            add(e.Validated(what="verify", call=call.id, problem=failure.message))
        elif call.in_flight:
            tool = state.agent_spec.tools[call.tool]
            timing = tool.hooks["undo"].timing if action == "undo" and "undo" in tool.hooks else tool.timing
            failure = Failure(code="lost", message=f"The workflow was {how} during the attempt.")
            settles_at = closed_at + timing.timeout + tool.settle
            add(e.OutcomeUnknown(call=call.id, action=action, failure=failure, settles_at=settles_at))
        if call.unknown_cause and not state.ask_about(call):
            ask = new_ask(state, "resolution", action, resolution_prompt(state, action, call), call)
            add(e.Asked(ask=ask.model_copy(update={"opened_at": closed_at})))
    for name in list(state.open_calls):
        if not ((last := state.current_call(name)).finished or last.in_effect):
            add(e.Failed(call=last.id, failure=STOPPED))
        add(e.CallEnded(call=name))
    if state.rollbacks:
        add(e.RollbackEnded(standing=[call.id for call in to_undo(state, state.rollbacks)]))
    if state.undos:
        add(e.UndoEnded())
    add(e.Closed())
    return added


def checkpoint(state: State) -> dict[str, Json]:
    """An agent's checkpoint holds its whole state, whose size compaction limits. A guard's leaves out old calls."""
    state = without_old_calls(state) if state.request.guard else state
    # Version 2 added files. A run that has none can still go on under a 0.1 worker.
    has_files = state.files or (state.origin and state.origin.files)
    return {"version": CHECKPOINT_VERSION if has_files else 1} | state.model_dump(mode="json", exclude_defaults=True)


def forked_state(before: State, origin: ForkOrigin, request: Request, *, run: str, now: float) -> State:
    """A fork's first state, from the original run's state `before` a decision. Intake gives the fork its own nonce."""
    state = before.model_copy(deep=True)
    state.run, state.origin, state.request, state.nonce, state.started_at = run, origin, request, "", now
    state.outcome, state.wake, state.working_since, state.routed = None, False, None, None
    state.inbox, state.rollbacks, state.undos, state.messages_above = [], [], [], []
    state.chat_keys, state.chat_above = {}, False
    state.inbox_files = []
    state.reply_above = None
    for call in state.calls.values():
        call.inherited, call.claim, call.children = call.effect is not None, None, {}
    return state
