"""Pure rules that say whether a call needs a person, and whether an approval that was given still covers it."""

from collections import Counter
from collections.abc import Sequence

from surefoot.core.agent_spec import ToolDefinition
from surefoot.core.approvers import ANYONE, filled, is_barred
from surefoot.core.base import RISKS, Risk, digest
from surefoot.core.state import Call, GuardState


def risk_of(tool: ToolDefinition, call: Call) -> Risk:
    """A decision can raise the risk that the tool declares, and can never lower it."""
    return max(tool.risk, call.proposal.risk or "low", key=RISKS.index)


def needs_approval(tool: ToolDefinition, call: Call) -> bool:
    """What the tool's declared policy says. If the tool has an `approval` hook, the hook replaces this rule."""
    return tool.approval if tool.approval is not None else tool.writes and risk_of(tool, call) != "low"


def reason_to_ask(state: GuardState, call: Call) -> str | None:
    """A reason to ask a person that neither the tool's policy nor its hook can waive."""
    for earlier in state.written() if call.writes else ():
        if earlier is call or not (earlier.fallback == call.id or earlier.fingerprint == call.fingerprint):
            continue
        if earlier.resolved_before_settle:
            return f"The same write, {earlier.id}, was said not to have happened while it could still land."
        if earlier.in_effect and earlier.verified is False:
            return f"The same write was already made, as {earlier.id}, and failed its verification."
    return "The model asked for confirmation." if call.proposal.confirm else None


def is_approved(state: GuardState, call: Call, roles: Sequence[str]) -> bool:
    """Whether the call has an approval that covers it as it is now. Every write that needs a person passes here."""
    given = call.approval
    if given is None or not still_applies(state, call) or not Counter(roles) <= Counter(given.roles):
        return False
    places = roles or [ANYONE]
    return given.signatures is None or filled(places, given.signatures) == len(places)


def still_applies(state: GuardState, call: Call) -> bool:
    """Whether the call is still what its approver saw."""
    given = call.approval
    if given is None or given.lapsed or given.standing_ended or given.arguments != call.arguments:
        return False
    if not given.standing and given.preview != (call.preview.digest if call.preview else None):
        return False
    if given.version != call.version or call.repeat_of not in (None, given.repeat_of):
        return False
    if call.over_cap and not set(call.over_cap.ask_for) <= set(given.caps):
        return False
    # A deploy may have forbidden self-approval, or the approval of one's own edit, since the ask opened.
    tool = state.definition(call)
    barred = [] if tool.self_approval or given.by_another else list(state.requesters)
    barred += given.edited_by if tool.edit_needs_another else []
    names = [given.by] if given.signatures is None else [each.by for each in given.signatures]
    if any(is_barred(barred, name) for name in names):
        return False
    return RISKS.index(call.risk) <= RISKS.index(given.risk or "low")


def approved_caps(call: Call) -> list[str]:
    """The caps that a person let the call exceed, with the arguments that it has now."""
    given = call.approval
    return given.caps if given and not given.lapsed and given.arguments == call.arguments else []


def version_warning(call: Call) -> str:
    if call.approval is None or call.approval.version == call.version:
        return ""
    return f"It was approved for another version of the tool, which is now {call.version or 'unversioned'}."


def preview_warning(call: Call) -> str:
    if call.approval is None or call.preview is None or call.approval.preview in (None, call.preview.digest):
        return ""
    return "What it would change is no longer what was approved."


def nested_defaults(tool: ToolDefinition) -> str:
    """A digest of the defaults of nested fields. They affect what runs, but are not among the approved arguments."""
    models = tool.parameters.get("$defs", {}).values()
    fields = (field for model in models for field in model.get("properties", {}).items())
    return digest([(name, each["default"]) for name, each in fields if isinstance(each, dict) and "default" in each])
