"""Keeps a guard's checkpoint small. Old calls leave it, and stay in the run's earlier histories and in the record."""

from surefoot.core.base import digest
from surefoot.core.calls import EarlierWrite
from surefoot.core.entries import Restored
from surefoot.core.guard_calls import short_digest
from surefoot.core.state import Archive, Call, GuardState, State

KEPT_CALLS = 200
"""A checkpoint keeps at least this many of the newest calls, and as many of the newest writes."""


def identities(state: GuardState, call: Call) -> set[str]:
    """The digests under which two writes are the same. A fallback also has those of the call that it replaces."""
    found = {call.fingerprint, call.identity or call.fingerprint}
    # A default such as a new UUID makes the validated arguments differ each time, so the proposed ones count too.
    if not (call.approval and call.approval.edited):
        found.add(digest(call.tool, call.proposal.arguments))
    return found | (identities(state, state.calls[call.fallback_for]) if call.fallback_for else set())


def archived_write(state: GuardState, same: set[str]) -> EarlierWrite | None:
    name = next(filter(None, (state.archive.writes.get(each[:16]) for each in sorted(same))), None)
    return EarlierWrite(run=state.run, call=name) if name else None


def without_old_calls(state: State) -> State:
    """A copy of the state, in which old calls are only digests. A rollback needs its calls, so it keeps them all."""
    if state.rollbacks:
        return state
    needed = {*state.open_calls, *state.undos, *list(state.keys.values())[-KEPT_CALLS:], *state.effects[-KEPT_CALLS:]}
    needed |= {call.id for call in state.calls.values() if _needs_attention(call)}
    needed |= {name for call in state.with_fallbacks(state.open_calls) for name in call.rests_on}
    kept = {_root_id(name) for name in needed}
    calls = {name: call for name, call in state.calls.items() if _root_id(name) in kept}
    dropped = [call for call in state.written() if call.id not in calls]
    writes = {each[:16]: call.id for call in dropped if call.in_effect for each in sorted(identities(state, call))}
    keys = [short_digest(key) for key, name in state.keys.items() if name not in calls]
    archive = Archive(
        keys=list(dict.fromkeys([*state.archive.keys, *keys])),
        writes=state.archive.writes | writes,
        effects=[*state.archive.effects, *(call.id for call in dropped)],
    )
    return state.model_copy(
        update={
            "archive": archive,
            "calls": calls,
            "keys": {key: name for key, name in state.keys.items() if name in calls},
            "effects": [name for name in state.effects if name in calls],
            "steps": [step for step in state.steps[-8:] if step.calls[0] in calls],
            "answers": dict(list(state.answers.items())[-KEPT_CALLS:]),
            "kept": None,
        }
        | {name: {} for name in ("cache", "failed_reads", "read_outcomes", "write_outcomes")}
        | {"said": []}
    )


def restore(state: GuardState, entry: Restored) -> None:
    """Put archived writes back. A reader of the whole run has never dropped them, so its state does not change."""
    for saved in entry.calls:
        call = Call.model_validate(saved)
        state.calls.setdefault(call.id, call)
    if back := {name for name in state.archive.effects if name in state.calls}:
        present = back | set(state.effects)
        state.effects = [name for name in dict.fromkeys([*entry.order, *state.effects]) if name in present]
        state.archive.effects = [name for name in state.archive.effects if name not in back]
        state.archive.writes = {same: name for same, name in state.archive.writes.items() if name not in back}


def _needs_attention(call: Call) -> bool:
    is_uncertain = call.unknown_cause or call.unconfirmed or call.resolved_before_settle
    return bool(is_uncertain or (call.in_effect and call.verified is False) or (call.claim and not call.in_effect))


def _root_id(name: str) -> str:
    """`c3` for the call itself, its fallback `c3f`, and evidence that was read again for it, `c3r1`."""
    return name.partition("r")[0].rstrip("f")
