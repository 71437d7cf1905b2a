"""Drops old steps and reads from the state, so that a checkpoint grows only with writes and with user messages."""

from typing import TypeVar

from surefoot.core.base import compact_json
from surefoot.core.evidence import all_evidence
from surefoot.core.state import State

T = TypeVar("T")

MAX_OLD_RESULTS = 200
_MAX_OLD_BYTES = 200_000
_MAX_REMEMBERED = 500


def drop_old_steps(state: State, through: int) -> None:
    state.compacted = max(state.compacted, through)
    gone = [step for step in state.steps if step.number <= through]
    state.steps = state.steps[len(gone) :]
    recalled = [*state.memories, *(memory for step in gone for memory in step.memories)]
    state.memories = list({memory.key: memory for memory in recalled}.values())[-30:]
    state.opening = [] if gone else state.opening
    # The files of the request are what the first turn works on, so they stay until the user sends a message.
    state.opening_files = [] if gone and state.latest_message else state.opening_files

    # Keep the calls that the state refers to, every write, each tool's newest result, and recent reads that fit.
    kept = {*state.context.values(), *state.failed_reads, *(task.shown_by or "" for task in state.plan)}
    kept |= {call.id for call in state.calls.values() if call.step > through or call.effect or call.claim}
    # A reply can compact the packet while a write waits, and that write still depends on its evidence.
    kept |= {name for call in state.calls.values() if state.replying and not call.finished for name in call.rests_on}
    evidence = [each for each in all_evidence(state) if each.sound]
    kept |= {each.id for each in {each.tool: each for each in evidence}.values()}
    room = _MAX_OLD_BYTES
    for each in [each for each in reversed(evidence) if each.id not in kept][:MAX_OLD_RESULTS]:
        room -= len(compact_json([each.value, each.call.arguments]))
        if room >= 0:
            kept.add(each.id)
    # Keep or drop a call together with its fallbacks. A fallback's id is the call's id followed by "f".
    root_ids = {name.rstrip("f") for name in kept}
    state.calls = {name: call for name, call in state.calls.items() if name.rstrip("f") in root_ids}

    state.cache = {fingerprint: name for fingerprint, name in state.cache.items() if name in state.calls}
    state.answers = _newest(state.answers)
    state.left_out = _newest(state.left_out)
    state.read_outcomes = _newest(state.read_outcomes)
    state.write_outcomes = _newest(state.write_outcomes)


def _newest(items: dict[str, T]) -> dict[str, T]:
    return dict(list(items.items())[-_MAX_REMEMBERED:])
