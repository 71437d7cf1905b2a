"""Results as evidence: what each rests on, what is still fresh, and what a plan has achieved. All pure."""

from collections.abc import Iterator
from typing import NamedTuple

from surefoot.core.base import Json, compact_json, truncate
from surefoot.core.built_ins import Verification
from surefoot.core.state import Call, GuardState, PlanTask, State


class Evidence(NamedTuple):
    """A result, under the id and the tool that the model knows it by. `call` is the one that really gave it."""

    id: str
    tool: str
    call: Call

    @property
    def value(self) -> Json:
        return self.call.result.value if self.call.result else None

    @property
    def sound(self) -> bool:
        """It succeeded, and has since been neither undone nor failed by its verification."""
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
    """Oldest first."""
    for call in state.calls.values():
        found = None if call.fallback_for else evidence_for(state, call.id)
        if found and found.call.result and found.call.source != "engine":
            yield found


def required_for(state: GuardState, call: Call, tool: str) -> Evidence | None:
    """The newest fresh result of that tool, from before this decision, about the same thing as this call."""
    for found in reversed([each for each in all_evidence(state) if each.tool == tool and each.fresh]):
        shared = found.call.arguments.keys() & call.arguments.keys()
        if found.call.step < call.step and all(found.call.arguments[name] == call.arguments[name] for name in shared):
            return found
    return None


def supporting_evidence(state: GuardState, call: Call) -> list[str]:
    """What a write rests on: what it cites and what its tool requires. If it cites nothing, all that can expire."""
    cited = [found for name in call.proposal.evidence if (found := _source(state, name)) and found.fresh]
    if not cited and any(card.fresh_for for card in state.agent_spec.tools.values()):
        seen = (each for each in all_evidence(state) if each.fresh and each.call.step < call.step)
        cited = list({each.call.fingerprint: each for each in seen if each.call.expires_at}.values())
    required = [required_for(state, call, tool) for tool in state.agent_spec.tools[call.tool].requires]
    return list(dict.fromkeys(found.id for found in [*cited, *required] if found))


def _source(state: GuardState, name: str) -> Evidence | None:
    """A page stands for the result that it was read from. What else the engine says is no evidence."""
    found = evidence_for(state, name)
    if found and found.call.source == "engine":
        found = evidence_for(state, str(found.call.arguments.get("id")))
    return found if found and found.call.source != "engine" else None


def expired_evidence(state: GuardState, write: Call, now: float) -> bool:
    """Whether any result that the write rests on has expired."""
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
    return [
        f"{path.lstrip('.') or 'it'} was {truncate(compact_json(before), 150)} and is now {truncate(compact_json(after), 150)}"
    ]


def shows(found: Evidence, verification: Verification) -> bool:
    if found.tool != verification.tool or not found.fresh:
        return False
    value = found.value
    for key in filter(None, verification.field.split(".")):
        if isinstance(value, list) and key.isdecimal() and len(key) < 10 and int(key) < len(value):
            value = value[int(key)]
        elif isinstance(value, dict) and key in value:
            value = value[key]
        else:
            return False
    wanted = verification.equals
    if wanted is None:
        return not verification.field or bool(value)
    return bool(value == wanted) or compact_json(value).strip('"') == compact_json(wanted).strip('"')


def is_done(state: GuardState, task: PlanTask) -> bool:
    found = evidence_for(state, task.shown_by) if task.shown_by else None
    return found is not None and found.sound


def advance_plan(state: State) -> None:
    """Give each open subtask the first result that shows it done. One result does for one subtask."""
    for task in state.plan:
        if not is_done(state, task):
            taken = {other.shown_by for other in state.plan if other.subtask.verification == task.subtask.verification}
            found = (each.id for each in all_evidence(state) if shows(each, task.subtask.verification))
            task.shown_by = next((name for name in found if name not in taken), None)
