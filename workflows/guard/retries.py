"""Pure rules for a failed attempt at a write or an undo: what it proves, and whether to try again."""

from dataclasses import dataclass
from typing import Literal

from surefoot.core.agent_spec import HookDefinition, ToolDefinition
from surefoot.core.calls import Action, Failure
from surefoot.core.entries import NotApplied, OutcomeUnknown
from surefoot.core.state import Call

NextStep = Literal["resend", "reconcile", "retry", "fail"]


@dataclass(frozen=True)
class FailedAttempt:
    action: Action
    failure: Failure
    number: int = 1
    unconfirmed: bool = False
    """Only an HTTP status says that nothing changed, and the tool's earlier requests may have succeeded."""


def policy_for(tool: ToolDefinition, action: Action) -> ToolDefinition | HookDefinition:
    return tool if action == "do" else tool.hooks.get("undo", tool)


def entry_for(tool: ToolDefinition, call: Call, attempt: FailedAttempt, ended_at: float) -> NotApplied | OutcomeUnknown:
    """What the failure proves. `ended_at` is the latest time at which the attempt could have sent a request."""
    action, failure = attempt.action, attempt.failure
    can_reconcile = ("reconcile" if action == "do" else "undo_reconcile") in tool.hooks
    if failure.changed_nothing and not call.unknown_cause and not (attempt.unconfirmed and can_reconcile):
        return NotApplied(call=call.id, action=action, failure=failure, unconfirmed=attempt.unconfirmed)
    # If a retry is refused, the outcome is still unknown: the service may refuse because the first attempt succeeded.
    cause = call.unknown_cause if call.unknown_cause and failure.changed_nothing else failure
    sent_nothing = failure.changed_nothing and not attempt.unconfirmed
    settles_at = 0 if sent_nothing else ended_at + tool.settle
    return OutcomeUnknown(call=call.id, action=action, failure=cause, settles_at=settles_at)


def next_step(tool: ToolDefinition, call: Call, attempt: FailedAttempt) -> NextStep:
    """What to do once the attempt's entry is recorded. "resend" repeats an unknown write under its idempotency key."""
    policy = policy_for(tool, attempt.action)
    may_repeat = attempt.number < policy.timing.attempts and attempt.failure.is_transient
    if call.unknown_cause:
        return "resend" if may_repeat and policy.idempotent and not call.still_running else "reconcile"
    return "retry" if may_repeat and (policy.idempotent or not attempt.unconfirmed) else "fail"


def retries_after_reconcile(tool: ToolDefinition, attempt: FailedAttempt, finding: Failure, *, by_person: bool) -> bool:
    """Whether to try again once the write is known not to have happened."""
    # A person who says that the write did not happen has not said that it should be made now.
    if by_person or attempt.failure.code == "fatal":
        return False
    return attempt.number < policy_for(tool, attempt.action).timing.attempts and finding.is_transient
