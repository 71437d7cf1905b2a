"""The rules for a write that repeats an earlier one, and for the writes that follow a failed one. All are pure."""

from difflib import get_close_matches

from surefoot.core.agent_spec import RepeatPolicy
from surefoot.core.base import digest
from surefoot.core.entries import EarlierWrite, Failure
from surefoot.core.state import Call, State
from surefoot.workflows.guard.gate import calls_of, risk_of


def earlier_write(state: State, call: Call) -> EarlierWrite | None:
    """The run's newest write that is the same as this call, and that is or may be in effect."""
    child = state.agent_spec.tools[call.tool].child
    # A batch starts one run for each item only once, so it can be called again for new items.
    if not call.writes or (child and child.each):
        return None
    same = _identities(state, call)
    for earlier in reversed(state.written()):
        in_effect = earlier.in_effect and (not earlier.children or any(earlier.children.values()))
        if earlier.id != call.id and (in_effect or earlier.unconfirmed) and same & _identities(state, earlier):
            return EarlierWrite(run=state.run, call=earlier.id, unconfirmed=earlier.unconfirmed)
    return None


def _identities(state: State, call: Call) -> set[str]:
    """A fallback makes the same write as the call that it replaces, so it is compared under both."""
    found = {call.fingerprint, call.identity or call.fingerprint}
    # A default such as a new UUID makes the validated arguments differ each time, so the proposed ones count too.
    if not (call.approval and call.approval.edited):
        found.add(digest(call.tool, call.proposal.arguments))
    return found | (_identities(state, state.calls[call.fallback_for]) if call.fallback_for else set())


def repeat_policy(state: State, call: Call, earlier: EarlierWrite) -> RepeatPolicy:
    if earlier.unconfirmed:
        return "ask"
    card = state.agent_spec.tools[call.tool]
    return card.repeat or ("allow" if risk_of(card, call) == "low" else "ask")


def repeat_warning(state: State, call: Call) -> str:
    """What every ask about a repeat says."""
    earlier = call.repeat_of
    if earlier is None:
        return ""
    name = earlier.call if earlier.run == state.run else f"{earlier.call} of run {earlier.run}"
    if earlier.unconfirmed:
        return f"This repeats {name}, which is unconfirmed: it failed, but part of it may have been made."
    return f"This repeats {name}, which is still in effect. If you approve, the same write is made again."


def repeat_refusal(state: State, call: Call, earlier: EarlierWrite | None) -> Failure | None:
    if earlier is None or repeat_policy(state, call, earlier) != "refuse":
        return None
    return Failure(code="repeated", message=f"The same write was already made, as {earlier.call}.")


def failed_write(state: State, first: Call) -> Call | None:
    """If this finished call of the decision was a write and did not succeed: the call, or its last fallback."""
    last = calls_of(state, [first.id])[-1]
    failure, name = last.failure, first.tool
    if failure and failure.code == "unknown_tool":
        # A misspelt name is taken for the tool that it is nearest to.
        name = next(iter(get_close_matches(name, state.offered(), n=1)), name)
    if name not in state.agent_spec.tools or not state.agent_spec.tools[name].writes:
        return None
    if failure and failure.code == "skipped":
        return None  # The later writes already know of the failure that caused this.
    if failure and failure.code == "duplicate":
        before = state.batch[: state.batch.index(first.id)]
        return None if any(state.calls[name].fingerprint == last.fingerprint for name in before) else last
    return last if failure or last.verified is False else None


def reason_to_skip(call: Call, failed: list[Call], *, can_be_approved: bool = False) -> Failure | None:
    """Why a write must not run after these earlier writes of its decision have failed."""
    for earlier in failed if call.writes and call.risk != "low" else ():
        # A person who rejects one write, and then approves another, has decided that the second can run alone.
        rejected = earlier.failure is not None and earlier.failure.code == "rejected"
        if rejected and (can_be_approved or (call.approval and call.approval.at >= (earlier.finished_at or 0))):
            continue
        what = "failed its verification" if earlier.failure is None else "was rejected" if rejected else "failed"
        message = f"It was not run, because the write before it, {earlier.id} ({earlier.tool}), {what}."
        return Failure(code="skipped", message=message, advice="Propose it again only if it is still right.")
    return None
