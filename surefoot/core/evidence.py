"""Results as evidence: which results a write depends on, which are still fresh, and which subtasks they verify."""

from collections.abc import Iterator
from typing import NamedTuple

from surefoot.core.base import Json, compact_json, truncate, value_at
from surefoot.core.built_ins import Verification
from surefoot.core.state import Call, GuardState, PlanTask, State


class Evidence(NamedTuple):
    """A result, with the id and tool that the model knows it by. If a fallback gave it, `call` is that fallback."""

    id: str
    tool: str
    call: Call

    @property
    def value(self) -> Json:
        return self.call.result.value if self.call.result else None

    @property
    def sound(self) -> bool:
        """The call succeeded, was not undone, and did not fail its verification (unless a person accepted that)."""
        call = self.call
        return (
            call.result is not None and call.effect in (None, "done") and (call.verified is not False or call.accepted)
        )

    @property
    def fresh(self) -> bool:
        return self.sound and not self.call.stale


def evidence_for(state: GuardState, name: str) -> Evidence | None:
    first = call = state.calls.get(name)
    while call and call.fallback:
        call = state.calls[call.fallback]
    return Evidence(name, first.tool, call) if first and call else None


def all_evidence(state: GuardState) -> Iterator[Evidence]:
    """The result of every call, oldest first, without the engine's own replies to built-in actions."""
    for call in state.calls.values():
        found = None if call.fallback_for else evidence_for(state, call.id)
        if found and found.call.result and found.call.source != "engine":
            yield found


def required_for(state: GuardState, call: Call, tool: str) -> Evidence | None:
    """The newest fresh result of `tool` from an earlier step, whose arguments match the call's where both have them."""
    for found in reversed([each for each in all_evidence(state) if each.tool == tool and each.fresh]):
        if found.call.step < call.step and is_about_the_same(found.call, call):
            return found
    return None


def is_about_the_same(read: Call, call: Call) -> bool:
    return all(read.arguments[name] == call.arguments[name] for name in read.arguments.keys() & call.arguments.keys())


def supporting_evidence(state: GuardState, call: Call) -> list[str]:
    """The ids of the results that a write depends on: those that it cites, and those that its tool requires.

    If the write cites no fresh result, it is assumed to depend on every earlier result that can expire.
    """
    cited = [found for name in call.proposal.evidence if (found := _source(state, name)) and found.fresh]
    if not cited and any(definition.fresh_for for definition in state.agent_spec.tools.values()):
        seen = (each for each in all_evidence(state) if each.fresh and each.call.step < call.step)
        cited = list({each.call.fingerprint: each for each in seen if each.call.expires_at}.values())
    required = [required_for(state, call, tool) for tool in state.agent_spec.tools[call.tool].requires]
    return list(dict.fromkeys(found.id for found in [*cited, *required] if found))


def _source(state: GuardState, name: str) -> Evidence | None:
    """The result that a cited id means. A `read_more` page counts as its source. Other engine replies do not count."""
    found = evidence_for(state, name)
    if found and found.call.source == "engine":
        found = evidence_for(state, str(found.call.arguments.get("id")))
    return found if found and found.call.source != "engine" else None


def expired_evidence(state: GuardState, write: Call, now: float) -> bool:
    """Whether any result that the write depends on has expired."""
    found = (evidence_for(state, name) for name in write.rests_on)
    return any(each and each.call.expires_at and each.call.expires_at <= now for each in found)


def newly_expired(state: GuardState, now: float) -> list[str]:
    return [call.id for call in state.calls.values() if call.expires_at and call.expires_at <= now and not call.stale]


def difference(before: Json, after: Json, path: str = "") -> list[str]:
    if isinstance(before, dict) and isinstance(after, dict):
        keys = dict.fromkeys([*before, *after])
        return [line for key in keys for line in difference(before.get(key), after.get(key), f"{path}.{key}")]
    if isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        pairs = enumerate(zip(before, after, strict=True))
        return [line for index, (old, new) in pairs for line in difference(old, new, f"{path}[{index}]")]
    if before == after:
        return []
    old, new = (truncate(compact_json(value), 150) for value in (before, after))
    return [f"{path.lstrip('.') or 'it'} was {old} and is now {new}"]


def _verifies(found: Evidence, verification: Verification) -> bool:
    value = value_at(found.value, filter(None, verification.field.split(".")), default=...)
    if found.tool != verification.tool or not found.fresh or value is ...:
        return False
    wanted = verification.equals
    if wanted is None:
        return not verification.field or bool(value)
    return bool(value == wanted) or compact_json(value).strip('"') == compact_json(wanted).strip('"')


def is_done(state: GuardState, task: PlanTask) -> bool:
    found = evidence_for(state, task.shown_by) if task.shown_by else None
    return found is not None and found.sound


def advance_plan(state: State) -> None:
    """Mark each open subtask done if a result verifies it. Subtasks with equal verifications need a result each."""
    for task in state.plan:
        if not is_done(state, task):
            taken = {other.shown_by for other in state.plan if other.subtask.verification == task.subtask.verification}
            found = (each.id for each in all_evidence(state) if _verifies(each, task.subtask.verification))
            task.shown_by = next((name for name in found if name not in taken), None)
