"""Pure: what an ask for approval says about who must approve, and about what would change."""

from collections.abc import Sequence
from dataclasses import dataclass

from surefoot.core.agent_spec import ToolDefinition
from surefoot.core.approvers import all_roles, open_places
from surefoot.core.asks import AskedCall, Origin, StoredAsk
from surefoot.core.base import RISKS
from surefoot.core.effects import undoable
from surefoot.core.masking import Mask, masked_arguments
from surefoot.core.origins import origins_of, untrusted_warning
from surefoot.core.sources import reason_to_review_values
from surefoot.core.state import Call, State
from surefoot.workflows.guard import approvals
from surefoot.workflows.guard.repeats import repeat_warning


@dataclass(frozen=True)
class ApprovalNeeded:
    """Why a person must approve a call. Each of the roles needs a different person."""

    note: str = ""
    roles: Sequence[str] = ()

    @property
    def role(self) -> str | None:
        return next(iter(self.roles), None)


def allows_standing(state: State, call: Call, need: ApprovalNeeded, origins: list[Origin] | None = None) -> bool:
    """Whether a standing approval may be granted for this call, or may cover it. Pass `origins` if you have them."""
    tool = state.definition(call)
    if not (tool.standing_approval and call.writes) or state.request.stubs is not None or len(need.roles) > 1:
        return False
    if need.note or call.repeat_of or call.over_cap or approvals.reason_to_ask(state, call):
        return False
    if reason_to_review_values(state, call):
        return False
    if not call.after_untrusted:
        return True
    # `reason_to_review_values` accepts a number that the approval hook reads. A standing approval does not.
    judged = set(tool.approval_reads) & set(call.proposal.arguments) - set(tool.sources)
    return not (
        judged or any(each.only_untrusted for each in (origins_of(state, call) if origins is None else origins))
    )


def _note(state: State, call: Call, need: ApprovalNeeded, origins: list[Origin]) -> str:
    notes = [
        call.over_cap.message if call.over_cap else "",
        need.note,
        call.approval.standing_ended if call.approval else "",
        repeat_warning(state, call),
        approvals.version_warning(call),
        approvals.preview_warning(call),
    ]
    # These name arguments and tools, and hold no value, so they need no masking.
    warnings = [untrusted_warning(origins) if state.untrusted else None, reason_to_review_values(state, call)]
    return " ".join(filter(None, [Mask(state).text(" ".join(filter(None, notes))), *warnings]))


def details_for(state: State, needs: Sequence[tuple[Call, ApprovalNeeded]], *, joint: bool) -> dict[str, object]:
    """The fields of the ask. For several calls, the strictest rule of any of them applies.

    For one call there is also a `note`, which belongs in the prompt.
    """
    tools = [state.definition(call) for call, _ in needs]
    roles = all_roles(need.roles for _, need in needs)
    barred = state.requesters if not all(tool.self_approval for tool in tools) else []
    editors = [name for call, _ in needs if call.approval for name in call.approval.barred_editors]
    for (call, _), tool in zip(needs, tools, strict=True):  # A deploy may have barred an editor since the edit.
        editors += call.approval.edited_by if call.approval and tool.edit_needs_another else []
    details: dict[str, object] = {
        "approver": next(iter(roles), None),
        "approvers": roles if len(roles) > 1 else [],
        "not_by": list(dict.fromkeys([*barred, *editors])),
        "edit_needs_another": any(tool.edit_needs_another for tool in tools),
        "over_cap": any(call.over_cap for call, _ in needs),
        "escalation": _shared_escalation([state.definition(call) for call, need in needs if need.roles] or tools[:1]),
    }
    calls = [_asked_call(state, call, need) for call, need in needs]
    if joint:
        risk = max((each.risk for each in calls), key=RISKS.index)
        details |= {"calls": calls, "risk": risk, "undoable": all(each.undoable for each in calls)}
    else:
        details |= {"note": calls[0].note, "preview": calls[0].preview, "origins": calls[0].origins}
        details["allows_standing"] = allows_standing(state, *needs[0], calls[0].origins)
    return details | {"signatures": _carried_signatures(state, [call for call, _ in needs], details)}


def _shared_escalation(tools: list[ToolDefinition]) -> list[tuple[float, str]]:
    """A role that one tool escalates to must not approve another tool's call."""
    times = [{role: after for after, role in reversed(tool.escalation)} for tool in tools]
    return sorted((max(each[role] for each in times), role) for role in times[0] if all(role in each for each in times))


def _carried_signatures(state: State, calls: list[Call], details: dict[str, object]) -> list[object]:
    """Whoever made an edit has approved the edited calls, and need not approve the new ask too."""
    given = calls[0].approval
    if given is None or not given.signatures or not all(approvals.still_applies(state, call) for call in calls):
        return []
    ask = StoredAsk(id="", kind="approval", subject="call", prompt="").model_copy(update=details)
    return list(given.signatures) if open_places(ask, given.signatures) else []


def _asked_call(state: State, call: Call, need: ApprovalNeeded) -> AskedCall:
    origins, mask = origins_of(state, call), Mask(state)
    return AskedCall(
        call=call.id,
        tool=call.tool,
        arguments=masked_arguments(state, call.tool, call.arguments),
        reason=mask.text(call.proposal.reason),
        note=_note(state, call, need, origins),
        risk=call.risk,
        undoable=undoable(state, call),
        approvers=list(need.roles),
        preview=call.preview and mask.preview(call.preview),
        origins=origins,
    )
