"""The gate: pure rules that say whether a call may run at all. `approvals.py` says whether it needs a person."""

from collections.abc import Callable, Sequence
from difflib import get_close_matches

from surefoot.core.base import Arguments, digest, truncate
from surefoot.core.calls import Failure
from surefoot.core.evidence import required_for
from surefoot.core.state import Call, GuardState

WriteRule = Callable[[Call, Arguments], Failure | None]
"""A further rule for writes, from the code that uses the guard. It gets the call and its validated arguments."""


def screen(state: GuardState, call: Call) -> Failure | None:
    """Why the call is refused, whatever its arguments are."""
    offered = state.offered()
    tool = state.agent_spec.tools.get(call.tool)
    if tool is None or not (tool.offered or call.fallback_for or call.by_engine):
        nearest = "".join(f" Did you mean {name!r}?" for name in get_close_matches(call.tool, offered, n=1))
        listed = truncate(", ".join(offered), 1500) or "none"
        message = f"There is no tool {call.tool!r}.{nearest} The tools are: {listed}."
        return Failure(code="unknown_tool", message=message)
    if not (state.reaches if call.by_engine else state.permits)(call.tool):
        return Failure(code="forbidden", message=f"This run may not use {call.tool}.")
    if call.by_engine:
        # Nobody approves the engine's own calls, so they must be reads. A deploy may have made the tool a write.
        return Failure(code="forbidden", message=f"{call.tool} is no longer a read.") if tool.writes else None
    if call.proposal.problem:
        return Failure(code="invalid_arguments", message=call.proposal.problem)
    limit = state.agent_spec.budget.calls
    if limit is not None and call.started_at is None and _calls_used(state, call) >= limit:
        return Failure(code="over_budget", message=f"The run has used its budget of {limit} calls.")
    return None


def admit(state: GuardState, call: Call, arguments: Arguments, rules: Sequence[WriteRule] = ()) -> Failure | None:
    """Why the call is refused with these arguments, which are valid and complete."""
    fingerprint = digest(call.tool, arguments)
    if rejected := None if call.by_engine else state.declined.get(fingerprint):
        return Failure(code="rejected", message=rejected.told, advice="Nobody will be asked about the same call again.")
    tool = state.definition(call)
    for required in () if call.by_engine else tool.requires:
        if not required_for(state, call.model_copy(update={"arguments": arguments}), required):
            message = f"{call.tool} needs a fresh result of {required}, about the same thing, from an earlier step."
            return Failure(code="missing_evidence", message=message)
    if not tool.writes:
        return None
    for rule in rules:
        if failure := rule(call, arguments):
            return failure
    for other in state.with_fallbacks(state.batch):
        if other is not call and other.admitted and not other.failure and other.fingerprint == fingerprint:
            return Failure(code="duplicate", message=f"This decision already holds the same write, as {other.id}.")
    return None


def is_adjacent_copy(state: GuardState, call: Call, arguments: Arguments) -> bool:
    """Whether the decision has the same write with no other write between. In "stop, start, stop", all three count."""
    tools = state.agent_spec.tools
    writes = [each for each in state.with_fallbacks(state.batch) if each.tool in tools and tools[each.tool].writes]
    position = next(index for index, each in enumerate(writes) if each is call)
    for side in writes[:position][::-1], writes[position + 1 :]:
        for other in side:
            is_same = other.fingerprint == digest(call.tool, arguments)
            if is_same and other.admitted and not other.failure:
                return True
            if not is_same and (other.tool, other.proposal.arguments) != (call.tool, call.proposal.arguments):
                break
    return False


def _calls_used(state: GuardState, call: Call) -> int:
    """The calls made so far in this turn, and the calls of this decision that come before this call."""
    calls = state.with_fallbacks(state.batch)
    ahead = calls if call.fallback_for else calls[: calls.index(call)]
    waiting = (other for other in ahead if other is not call and other.started_at is None and not other.finished)
    return state.spent.calls - state.earlier.calls + sum(other.tool in state.agent_spec.tools for other in waiting)
