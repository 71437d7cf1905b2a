"""Which of an agent's tools the model is shown."""

from surefoot.contracts.relevance import MAX_SHOWN, rank
from surefoot.contracts.state import State


def show_relevant(state: State) -> None:
    if len(offered := state.offered()) > MAX_SHOWN:
        ranked = rank([state.contract.cards[name] for name in offered], state.latest_message or state.request.goal)
        state.show([*state.contract.requires, *ranked[: MAX_SHOWN - 3]] or offered[: MAX_SHOWN - 3])
