"""Functions over a run's effects, the writes that it attempted. The workflow and the client both use them."""

from collections.abc import Iterable

from surefoot.core.messages import Effect, RunContext
from surefoot.core.state import Call, GuardState, State


def effect_of(call: Call) -> Effect:
    assert call.effect is not None
    return Effect(
        call=call.id,
        tool=call.tool,
        arguments=call.arguments,
        state=call.effect,
        result=call.result.value if call.result else None,
        verified=call.verified,
        unconfirmed=call.unconfirmed,
    )


def run_context(state: State, caller: str = "") -> RunContext:
    effects = [effect_of(call) for call in state.written() if call.id != caller]
    request = state.request
    return RunContext(
        goal=state.latest_message or request.goal,
        input=request.input,
        environment=state.environment,
        effects=effects,
        archived_effects=len(state.archive.effects),
        workspace=state.workspace,
        untrusted=bool(state.untrusted),
        stubbed=request.stubs is not None,
        writable=request.parent.writable if request.parent else None,
    )


def undoable(state: GuardState, call: Call) -> bool:
    definition = state.agent_spec.tools.get(call.tool)
    return call.own and definition is not None and ("undo" in definition.hooks or definition.child is not None)


def to_undo(state: GuardState, keeping: list[str | None]) -> list[Call]:
    """The writes that these rollbacks must undo, newest first.

    `keeping` has one item for each rollback: the id of the last write that it keeps, or None if it keeps no write.
    """
    start = min(
        (state.effects.index(call) + 1 if call in state.effects else 0 for call in keeping), default=len(state.effects)
    )
    return [call for call in reversed(state.written()[start:]) if call.in_effect and call.own]


def count_in_effect(state: GuardState) -> int:
    """A call to sub-agents counts as one write."""
    return len(to_undo(state, [None])) + len(set(state.archive.writes.values()))


def idle_claims(state: GuardState) -> list[Call]:
    """Calls that still hold a `once` key although their write is not in effect. A terminated run can leave these."""
    return [call for call in state.calls.values() if call.claim and not call.in_effect]


def children_of(calls: Iterable[Call]) -> list[tuple[Call, list[str]]]:
    """Each call with the sub-agent runs that it started. A run that a repeated batch lists again is given only once."""
    seen: set[str] = set()
    found = []
    for call in calls:
        if runs := [run for run in call.children if run not in seen]:
            seen.update(runs)
            found.append((call, runs))
    return found


def is_covered(state: GuardState, call: Call, keeping: list[str | None]) -> bool:
    """Whether the call comes after the last call that one of these rollbacks keeps. The call need not be a write."""
    order = state.effects if call.id in state.effects else list(state.calls)
    return any(kept is None or order.index(kept) < order.index(call.id) for kept in keeping)


def mark_in_effect(state: GuardState, call: Call) -> None:
    """Treat a finished sub-agent call as a write to undo, because its sub-agent has since made a write."""
    if not call.in_effect:
        call.writes, call.effect = True, "done"
    if call.id not in state.effects:
        state.effects.append(call.id)


def unverified(state: GuardState) -> list[Call]:
    """Writes that failed verification, and have been neither undone nor accepted."""
    return [call for call in state.written() if call.in_effect and call.verified is False and not call.accepted]
