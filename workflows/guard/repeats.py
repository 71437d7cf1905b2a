"""Pure rules for a write that repeats an earlier write of the run."""

from surefoot.core.agent_spec import RepeatPolicy
from surefoot.core.archive import archived_write, identities
from surefoot.core.calls import EarlierWrite, Failure
from surefoot.core.state import Call, GuardState
from surefoot.workflows.guard.approvals import risk_of


def earlier_write(state: GuardState, call: Call) -> EarlierWrite | None:
    """The run's newest write that is the same as this call, and that is or may be in effect."""
    child = state.definition(call).child
    # A batch never runs an item twice, so calling the batch again is safe.
    if not call.writes or (child and child.each):
        return None
    same = identities(state, call)
    for earlier in reversed(state.written()):
        in_effect = earlier.in_effect and (not earlier.children or any(earlier.children.values()))
        if earlier.id != call.id and (in_effect or earlier.unconfirmed) and same & identities(state, earlier):
            return EarlierWrite(run=state.run, call=earlier.id, unconfirmed=earlier.unconfirmed)
    return archived_write(state, same)


def repeat_policy(state: GuardState, call: Call, earlier: EarlierWrite) -> RepeatPolicy:
    if earlier.unconfirmed:
        return "ask"
    tool = state.definition(call)
    return tool.repeat or ("allow" if risk_of(tool, call) == "low" else "ask")


def repeat_warning(state: GuardState, call: Call) -> str:
    """What every ask about a repeat says."""
    earlier = call.repeat_of
    if earlier is None:
        return ""
    name = earlier.call if earlier.run == state.run else f"{earlier.call} of run {earlier.run}"
    if earlier.unconfirmed:
        return f"This repeats {name}, which is unconfirmed: it failed, but part of it may have been made."
    return f"This repeats {name}, which is still in effect. If you approve, the same write is made again."


def repeat_refusal(state: GuardState, call: Call, earlier: EarlierWrite | None) -> Failure | None:
    if earlier is None or repeat_policy(state, call, earlier) != "refuse":
        return None
    return Failure(code="repeated", message=f"The same write was already made, as {earlier.call}.")
