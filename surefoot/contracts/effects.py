"""Pure questions about a run's effects, asked by the workflow and by readers alike."""

from surefoot.contracts.messages import Background, Effect
from surefoot.contracts.state import Call, State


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


def background_of(state: State, caller: str = "") -> Background:
    effects = [effect_of(call) for call in state.written() if call.id != caller]
    request = state.request
    return Background(
        goal=state.latest_message or request.goal,
        input=request.input,
        environment=state.environment,
        effects=effects,
        workspace=state.workspace,
        stubbed=request.stubs is not None,
        writable=request.parent.writable if request.parent else None,
    )


def undoable(state: State, call: Call) -> bool:
    card = state.contract.cards.get(call.tool)
    return call.own and card is not None and ("undo" in card.hooks or card.child is not None)


def to_undo(state: State, keeping: list[str | None]) -> list[Call]:
    """The standing effects that any of these rollbacks covers, newest first. Each names the last call that it keeps."""
    start = min((0 if call is None else state.effects.index(call) + 1 for call in keeping), default=len(state.effects))
    return [call for call in reversed(state.written()[start:]) if call.standing and call.own]


def unverified(state: State) -> list[Call]:
    """Writes that failed verification, and have been neither undone nor accepted."""
    return [call for call in state.written() if call.standing and call.verified is False and not call.accepted]
