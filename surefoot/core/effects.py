"""Pure questions about a run's effects, asked by the workflow and by readers alike."""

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
        workspace=state.workspace,
        stubbed=request.stubs is not None,
        writable=request.parent.writable if request.parent else None,
    )


def undoable(state: GuardState, call: Call) -> bool:
    card = state.agent_spec.tools.get(call.tool)
    return call.own and card is not None and ("undo" in card.hooks or card.child is not None)


def to_undo(state: GuardState, keeping: list[str | None]) -> list[Call]:
    """The standing effects that any of these rollbacks covers, newest first. Each names the last call that it keeps."""
    start = min((0 if call is None else state.effects.index(call) + 1 for call in keeping), default=len(state.effects))
    return [call for call in reversed(state.written()[start:]) if call.in_effect and call.own]


def idle_claims(state: GuardState) -> list[Call]:
    """Calls that hold a `once` key with no write in effect, as a terminated run can leave them."""
    return [call for call in state.calls.values() if call.claim and not call.in_effect]


def children_of(calls: Iterable[Call]) -> list[tuple[Call, list[str]]]:
    """The sub-agents' runs that each call started. A repeated batch names runs that an earlier call started."""
    seen: set[str] = set()
    found = []
    for call in calls:
        if runs := [run for run in call.children if run not in seen]:
            seen.update(runs)
            found.append((call, runs))
    return found


def is_covered(state: GuardState, call: Call, keeping: list[str | None]) -> bool:
    """Whether any of these rollbacks reaches the call, which need not be an effect."""
    order = state.effects if call.id in state.effects else list(state.calls)
    return any(kept is None or order.index(kept) < order.index(call.id) for kept in keeping)


def mark_in_effect(state: GuardState, call: Call) -> None:
    """A sub-agent of this call has written since the call ended, so the call is an effect to undo."""
    if not call.in_effect:
        call.writes, call.effect = True, "done"
    if call.id not in state.effects:
        state.effects.append(call.id)


def unverified(state: GuardState) -> list[Call]:
    """Writes that failed verification, and have been neither undone nor accepted."""
    return [call for call in state.written() if call.in_effect and call.verified is False and not call.accepted]
