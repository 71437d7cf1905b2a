"""Rebuilds the packet that the model was shown for a step."""

from surefoot.core import entries as e
from surefoot.core.errors import SurefootError
from surefoot.core.fold import apply
from surefoot.core.model import Packet
from surefoot.core.prompt.packet import build
from surefoot.core.state import State

# The reasons for which a turn can end while it waits for the model.
_WHILE_DECIDING = ("model_error", "model_unavailable", "context_overflow", "blocked", "cancelled", "budget_seconds")


def packet_at(entries: list[e.Entry], step: int) -> Packet:
    state = State()
    for entry in entries:
        if isinstance(entry, e.Decided) and state.spent.steps + 1 == step:
            return build(state)
        apply(state, entry)
    if packet := _undecided_packet(entries, step):
        return packet
    raise SurefootError(f"The run {state.run} has no step {step}. It has made {state.spent.steps} decisions.")


def _undecided_packet(entries: list[e.Entry], step: int) -> Packet | None:
    """For a step with no decision: the packet that the model has now, or the last one that it failed to answer."""
    state, packet = State(), None
    for entry, following in zip(entries, [*entries[1:], None], strict=True):
        apply(state, entry)
        if isinstance(following, e.Withheld):
            # `Withheld` removes the refused text from later packets, so build the packet just before that entry.
            packet = build(state) if _is_deciding(state, step) else packet
        elif not isinstance(entry, e.Withheld) and _ends_a_wait(following) and _is_deciding(state, step):
            packet = build(state)
    return packet


def _ends_a_wait(following: e.Entry | None) -> bool:
    return following is None or (isinstance(following, e.Concluded) and following.outcome.reason in _WHILE_DECIDING)


def _is_deciding(state: State, step: int) -> bool:
    idle = all(state.calls[call].finished for call in state.batch if call in state.calls)
    idle = idle or state.replying is not None
    return state.accepted_spec is not None and state.outcome is None and state.spent.steps + 1 == step and idle
