"""Pure rules for the writes that may depend on a write which has failed, or is being undone."""

from difflib import get_close_matches

from surefoot.core.calls import Failure
from surefoot.core.state import Call, GuardState


def failed_write(state: GuardState, first: Call) -> Call | None:
    """Return the call, or its last fallback, if this finished call was a write that did not succeed."""
    last = state.current_call(first.id)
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
        if rejected and (
            can_be_approved or (call.approval and call.approval.at >= (earlier.rejected_at or earlier.finished_at or 0))
        ):
            continue
        what = "failed its verification" if earlier.failure is None else "was rejected" if rejected else "failed"
        message = f"It was not run, because the write before it, {earlier.id} ({earlier.tool}), {what}."
        return Failure(code="skipped", message=message, advice="Propose it again only if it is still right.")
    return None


def outdated(state: GuardState, call: Call) -> Failure | None:
    """A write must not run if its model decided on it without knowing that a person is undoing an earlier write."""
    if not (call.writes and state.unseen_undos) or call.unknown_cause:
        return None
    message = f"It was not run, because a person asked to undo {', '.join(state.unseen_undos[-20:])} meanwhile."
    return Failure(code="outdated", message=message, advice="Propose it again only if it is still right.")
