"""Which of a run's files the packet shows, and what the model is told about the others."""

from surefoot.core.base import truncate
from surefoot.core.evidence import evidence_for
from surefoot.core.model import Attachment, Packet, Turn
from surefoot.core.state import State


def shown(state: State, files: list[Attachment]) -> list[Attachment]:
    return [file for file in files if file.id not in state.left_out]


def notes_on_left_out(state: State, files: list[Attachment]) -> list[str]:
    """The model must know that it has not seen a file, or it may invent what the file shows."""
    names: dict[str, list[str]] = {}
    for file in files:
        if file.id in state.left_out:
            names.setdefault(state.left_out[file.id], []).append(file.name)
    return [f"(Not shown to you: {truncate(', '.join(each), 300)}. {reason})" for reason, each in names.items()]


def files_of_call(state: State, call: str) -> list[Attachment]:
    found = evidence_for(state, call)
    return found.call.result.files if found and found.call.result and not found.call.stale else []


def files_of_turn(turn: Turn) -> list[Attachment]:
    return [*(file for call in turn.calls for file in call.files), *turn.files]


def files_of_packet(packet: Packet) -> list[Attachment]:
    return [*packet.files, *(file for turn in packet.turns for file in files_of_turn(turn))]


def new_files(state: State) -> list[Attachment]:
    """The files in the packet that came after the model's last reply. The model has accepted the others."""
    last = state.steps[-1:]
    providers = [call for call in state.context.values() if state.calls[call].step == state.spent.steps]
    results = [file for call in [*providers, *(last[0].calls if last else ())] for file in files_of_call(state, call)]
    return shown(state, [*results, *(last[0].files if last else state.opening_files)])


def is_from_user(state: State, id: str) -> bool:
    """Whether the file came with what the user said since the model's last reply."""
    last = state.steps[-1:]
    answers = [call for step in last for call in step.calls if state.calls[call].source == "person"]
    files = [*(last[0].files if last else state.opening_files), *(f for c in answers for f in files_of_call(state, c))]
    return any(file.id == id for file in files)


def file_bytes(files: list[Attachment]) -> int:
    """The room that the files take in a packet, at three bytes a token as in `estimate_tokens`."""
    return 3 * sum(file.tokens for file in files)
