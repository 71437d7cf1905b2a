"""Shows an earlier call to the model: its result or its error, as JSON."""

from datetime import UTC, datetime

from surefoot.core.base import Arguments, Json, compact_json
from surefoot.core.calls import UNCONFIRMED, Failure
from surefoot.core.model import DECISION_FIELD, Exchange
from surefoot.core.preview import preview
from surefoot.core.prompt.files import files_of_call, notes_on_left_out, shown
from surefoot.core.state import Call, State

# For each code: the likely cause, and whether the same call could work later.
_CAUSES = {
    "unknown_tool": ("The name is misspelt or made up. Use a listed tool.", False),
    "forbidden": ("This run is not allowed that tool.", False),
    "invalid_arguments": ("The arguments do not fit the tool's schema. Correct them.", False),
    "invalid_answer": ("The answer does not have the form that is wanted. Correct it.", False),
    "rejected": ("A person did not want this. Do something else, or finish and say so.", False),
    "refused": ("A rule of the business or of the service forbids it.", False),
    "not_found": ("It does not exist, or the identifier is wrong.", False),
    "already_done": ("This write is made only once, and another run has it.", False),
    "repeated": ("This run has already made the same write, and the tool allows no repeat.", False),
    "skipped": ("It may depend on an earlier write of the same decision, which did not succeed.", True),
    "outdated": ("It may depend on a write that a person asked to undo. Decide again.", True),
    "withdrawn": ("You withdrew it after the user's message.", False),
    "not_withdrawn": ("The call no longer waits. Tell the user how it stands.", False),
    "unanswered": ("The user may no longer want it. Read the newest messages, and decide again.", True),
    "duplicate": ("The same write was proposed twice in one decision.", False),
    "stale_evidence": ("What the call rests on has expired. Read it again first.", True),
    "missing_evidence": ("The tool may be used only after another has shown how things stand.", True),
    "evidence_changed": ("The world moved after you looked. Decide again on the new result.", True),
    "no_plan": ("This agent plans before it changes anything. Call update_plan.", True),
    "child_stopped": ("The sub-agent could not do the task. It left nothing changed.", False),
    "permission": ("The tool's credentials do not allow it.", False),
    "unavailable": ("The service is down or busy. Nothing was changed.", True),
    "timeout": ("The service is slow or down.", True),
    "lost": ("The worker died during the call.", True),
    "not_happened": ("The write was interrupted, and is known not to have happened.", True),
    "not_ready": ("A condition that the call waits for still does not hold.", True),
    "check_failed": ("A service that the tool's check needs is failing. Nothing was changed.", True),
    "bad_result": ("The service answered with an error or with malformed data. It is not evidence.", True),
    "error": ("A fault in the tool, or in a service behind it.", True),
}


def exchange(state: State, first: Call, size: int) -> Exchange:
    """The call as the model sees it. If `first` has fallbacks, the last gives the result, cut to `size` bytes."""
    if status := (state.replying or {}).get(first.id):
        # Every API needs a result after each call. The status is from the state, so a replay gives the same packet.
        return _proposed(
            first, size, content=compact_json({"id": first.id, "status": status}), error="waiting", message=status
        )
    call, notes = first, _notes(state, first, size)
    while call.fallback:
        failed, call = call, state.calls[call.fallback]
        cause = failed.failure.message if failed.failure else ""
        notes += [f"{failed.tool} failed ({cause}), so the engine turned to {call.tool}.", *_notes(state, call, size)]
    files = files_of_call(state, first.id)
    notes += notes_on_left_out(state, files)
    body: dict[str, Json] = {"id": first.id} | _result(first.id, call, size, notes)
    if failure := _failure(call):
        cause, retry = _CAUSES.get(failure.code, ("See the description.", False))
        if call.unconfirmed:
            cause, retry = UNCONFIRMED + " The same call now needs a person's approval.", False
        error = {"tool": call.tool, "code": failure.code, "description": failure.message, "likely_cause": cause}
        definition = state.agent_spec.tools.get(call.tool)
        advice = failure.advice or (definition.advice.get(failure.code) if definition else None)
        body["error"] = error | {"retry": retry} | ({"advice": advice} if advice else {})
    return _proposed(
        first,
        size,
        final_arguments=call.arguments,
        content=compact_json(body | ({"notes": notes} if notes else {})),
        result=body.get("result"),
        error=failure.code if failure else "stale" if call.stale else None,
        message=failure.message if failure else "",
        files=shown(state, files),
    )


def _proposed(first: Call, size: int, **outcome: Json) -> Exchange:
    proposal = first.proposal
    arguments = proposal.arguments | ({DECISION_FIELD: proposal.remarks} if proposal.remarks is not None else {})
    if len(compact_json(arguments)) > size:
        arguments = {name: preview(value, size // len(arguments) + 100) for name, value in arguments.items()}
    return Exchange(id=first.id, wire_id=proposal.wire_id, tool=proposal.tool, arguments=arguments, **outcome)


def _result(name: str, call: Call, size: int, notes: list[str]) -> dict[str, Json]:
    if call.result is None or call.result.absent:
        return {}
    if call.stale:
        return {"stale": "This result has expired, and is no longer evidence. Read it again if you need it."}
    value, whole = call.result.value, call.result.size
    if (length := len(compact_json(value).encode())) > size:
        value, whole = preview(value, size), whole or length
    if whole:
        notes.append(f'The result has {whole:,} bytes and was cut short. For the rest, read_more with id "{name}".')
    if call.expires_at is None:
        return {"result": value}
    return {"result": value, "expires": f"{datetime.fromtimestamp(call.expires_at, UTC):%Y-%m-%dT%H:%M:%SZ}"}


def _failure(call: Call) -> Failure | None:
    if call.verified is False:
        return Failure(code="verification_failed", message=f"It was made, but did not work as it should: {call.note}")
    if call.finished:
        return call.failure
    if call.in_effect:
        return Failure(code="outcome_unknown", message="The run was stopped during it. Its outcome is unknown.")
    return Failure(code="not_run", message="The run was stopped before it had a result. It changed nothing.")


def note_on_edit(arguments: Arguments, size: int = 4000) -> str:
    """Without this note, the model would tell the user the values that it proposed."""
    return f"A person edited the arguments before approving. They became {compact_json(preview(arguments, size))}."


def _notes(state: State, call: Call, size: int) -> list[str]:
    notes = [call.remark] if call.remark and call.verified is not False else []
    made = (state.inherited_writes or {}).get(call.fingerprint) if call.source == "original" else None
    if (call.approval and call.approval.edited) or (made and made.edited is not None):
        notes.append(note_on_edit(call.arguments, size))
    for again in filter(None, map(state.calls.get, call.reread[-3:])):
        if again.result and not again.stale:
            value = compact_json(preview(again.result.value, size // 3))
            notes.append(f"Its evidence had expired, so {again.tool} was read again, as {again.id}: {value}")
    if call.result and call.result.absent:
        notes.append("Done." if call.source == "stub" else "It happened, but its result was lost.")
    if call.effect == "undone":
        notes.append("It has since been undone.")
    if (earlier := call.repeat_of) and not earlier.unconfirmed and call.effect == "done":
        notes.append(f"You repeated yourself: {earlier.call} had already made this write, and it was made again.")
    if call.repeats > 1:
        notes.append("Warning: you made this same call before, with the same outcome. A third stops the run.")
    return notes
