"""The part of the fold that updates one call: its attempts, its outcome and its effect."""

from typing import Any

from surefoot.core import entries as e
from surefoot.core.base import digest, truncate
from surefoot.core.built_ins import Wait
from surefoot.core.calls import EffectState, Failure, Proposal, WorkspaceItem
from surefoot.core.evidence import advance_plan, is_done
from surefoot.core.masking import describe_call
from surefoot.core.prompt.tool_selection import show_found
from surefoot.core.state import Call, GivenApproval, PlanTask, RejectedCall, State

_MAX_NOTES = 50


def apply_to_call(state: State, call: Call, entry: e.CallEntry) -> None:
    # After a rollover, a guard starts a held call again with no `HoldEnded`. So any later entry ends the hold.
    if call.held and not isinstance(entry, e.Withdrawn):
        call.held = None
        state.holds.pop(call.id, None)
    match entry:
        case e.Admitted():
            call.arguments, call.writes, call.risk = entry.arguments, entry.writes, entry.risk
            call.tool_digest, call.version, call.identity = entry.tool_digest, entry.version, entry.identity
            call.rests_on, call.unbound = list(entry.rests_on), []
        case e.RepeatFound():
            call.repeat_of = entry.earlier
        case e.Previewed():
            call.preview = entry.preview
        case e.SourcesChecked():
            call.unbound, call.rests_on = list(entry.unbound), list(dict.fromkeys([*call.rests_on, *entry.evidence]))
            call.origins = list(entry.origins)
        case e.Claimed():
            call.claim = entry.claim
        case e.Attempted():
            _attempted(state, call, entry)
        case e.Held():
            _revert_attempt(state, call)
            call.held = state.holds[call.id] = entry.reason
        case e.CapExceeded():
            call.over_cap = entry.over_cap
            if call.in_flight:
                _revert_attempt(state, call)
        case e.StandingApplied():
            same = {"arguments": call.arguments, "risk": call.risk, "version": call.version}
            call.approval = GivenApproval(standing=entry.id, by=entry.by, approver=entry.role, **same)
        case e.StandingEnded() if call.approval:
            call.approval.standing_ended = entry.reason
            _revert_attempt(state, call)
        case e.Withdrawn():
            call.withdrawn = entry.reason
        case e.ShareReleased():
            call.has_share = False
        case e.OutcomeUnknown():
            call.effect = "unknown" if entry.action == "do" else "undoing"
            call.in_flight, call.unknown_cause = False, entry.failure
            call.settles_at = max(call.settles_at, entry.settles_at)
            call.still_running |= entry.still_running
        case e.NotApplied():
            _set_known_outcome(call, "failed" if entry.action == "do" else "done")
            call.resolved_before_settle |= entry.resolved_before_settle
            call.unconfirmed |= entry.unconfirmed and entry.action == "do"
        case e.Undone():
            _set_known_outcome(call, "undone")
        case e.UndoFailed():
            _set_known_outcome(call, "undo_failed")
            call.note = entry.failure.message
        case e.Returned():
            _returned(state, call, entry)
        case e.Failed():
            _failed(state, call, entry)
        case e.FellBack():
            call.fallback = entry.to.id
            _add_call(state, call, entry.to, fallback_for=call.id, by_engine=call.by_engine)
        case e.Reread():
            call.rests_on = [entry.by.id if name == entry.evidence else name for name in call.rests_on]
            call.reread.append(entry.by.id)
            _add_call(state, call, entry.by, reread_of=entry.evidence, by_engine=True)
        case e.Noted():
            notes = [item for item in state.notes.items() if item[0] != entry.note.replaces]
            state.notes = dict([*notes, (call.id, entry.note)][-_MAX_NOTES:])
        case e.ChildStarted():
            call.children[entry.run] = True
        case e.ItemShared():
            version = state.workspace[entry.name].version if entry.name in state.workspace else 0
            state.workspace[entry.name] = WorkspaceItem(result=entry.result, version=version + 1)
        case e.ToolsFound():
            show_found(state, entry.tools)
        case e.Slept():
            state.asleep_until = entry.until
        case e.Planned():
            _planned(state, entry)
    if call.effect is not None:
        # A read that overlaps a write may see the data before or after it, so each entry of a write clears the cache.
        state.cache.clear()
        state.wrote_at = entry.at


def _add_call(state: State, cause: Call, proposal: Proposal, **fields: Any) -> None:
    state.calls[proposal.id] = Call(proposal=proposal, step=cause.step, arguments=proposal.arguments, **fields)


def _attempted(state: State, call: Call, entry: e.Attempted) -> None:
    if call.started_at is None:
        call.started_at = entry.at
        state.spent.calls += not call.by_engine
    if call.writes and call.effect is None:
        state.effects.append(call.id)
    call.attempts += entry.action == "do"
    if call.writes:
        call.in_flight = True
        call.has_share |= entry.action == "do" and not entry.stood_in and state.is_capped(call)
        call.effect = "undoing" if entry.action == "undo" else "unknown" if call.unknown_cause else "running"


def _revert_attempt(state: State, call: Call) -> None:
    """The tool did not begin, so the call is as it was before `Attempted`."""
    call.attempts, call.in_flight = call.attempts - 1, False
    if call.attempts:
        call.effect = "unknown" if call.unknown_cause else "failed"
    else:
        call.effect = call.started_at = None
        state.effects.remove(call.id)
        state.spent.calls -= 1


def _set_known_outcome(call: Call, effect: EffectState) -> None:
    call.effect, call.in_flight, call.unknown_cause, call.still_running = effect, False, None, False


def _returned(state: State, call: Call, entry: e.Returned) -> None:
    call.result, call.source, call.expires_at = entry.result, entry.source, entry.expires_at
    writing = bool(state.effects) and state.calls[state.effects[-1]].effect in ("running", "unknown")
    if call.writes:
        _set_known_outcome(call, "done")
        call.unconfirmed = False
    elif call.started_at is not None and call.started_at > state.wrote_at and not writing:
        state.cache[call.fingerprint] = call.id
    if call.tool == Wait.name and not call.admitted:
        # The data may have changed during the wait, so repeating a read must not count as a loop.
        state.asleep_until, state.cache, state.read_outcomes = None, {}, {}
    if entry.source != "engine":
        _clear_failed_reads(state, call)
    _finished(state, call, entry.at, digest(entry.result.value, entry.result.stored))
    if state.plan and call.admitted:
        before = [is_done(state, task) for task in state.plan]
        advance_plan(state)
        done = [str(n) for n, task in enumerate(state.plan, 1) if is_done(state, task) and not before[n - 1]]
        call.remark = f"This meets the verification of subtask {' and '.join(done)}." if done else ""


def _failed(state: State, call: Call, entry: e.Failed) -> None:
    failure = call.failure = entry.failure
    if failure.code == "rejected":
        refusal = RejectedCall(call=describe_call(state, call), told=failure.message)
        state.declined.setdefault(call.fingerprint, refusal)
    if _was_a_look_up(state, call, failure):
        # "There is no such order" is information that an answer can use. A timeout leaves information missing.
        if failure.code in ("not_found", "refused"):
            _clear_failed_reads(state, call)
        elif state.agent_spec.tools[call.tool].needed:
            state.failed_reads[call.id] = f"{describe_call(state, call)} failed: {truncate(failure.message, 300)}"
    _finished(state, call, entry.at, failure.code)


def _was_a_look_up(state: State, call: Call, failure: Failure) -> bool:
    """Whether the failed call was meant to get information: a read that ran or could not be checked, or a sub-agent."""
    if not call.admitted or call.withdrawn:
        return False
    if state.agent_spec.tools[call.tool].child and (failure.is_transient or failure.code == "child_stopped"):
        return True
    return not call.writes and (call.started_at is not None or failure.code in ("check_failed", "not_ready"))


def _clear_failed_reads(state: State, call: Call) -> None:
    """Forget the failed look-ups that this call replaces: as their fallback, or as a call of a later step."""
    for name in list(state.failed_reads):
        failed = state.calls[name]
        is_fallback = call.id.startswith(f"{name}f")
        if is_fallback or (failed.step < call.step and (not call.by_engine or failed.tool == call.tool)):
            del state.failed_reads[name]


def _finished(state: State, call: Call, now: float, outcome: str) -> None:
    """Also counts the steps in which the same call had the same outcome, which is how a loop is detected."""
    call.finished_at = now
    if call.by_engine:
        return
    seen = state.write_outcomes if call.writes else state.read_outcomes
    key = digest(call.fingerprint, outcome)
    count, step = seen.pop(key, (0, 0))
    call.repeats = count + (step != call.step)
    seen[key] = (call.repeats, call.step)
    if call.effect == "done" and call.repeats == 1:
        # A write has changed the data, so repeating a read must not count as a loop.
        state.read_outcomes.clear()


def _planned(state: State, entry: e.Planned) -> None:
    earlier, state.plan = state.plan, []
    for subtask in entry.subtasks:
        same = next((task for task in earlier if task.subtask.verification == subtask.verification), None)
        earlier = [task for task in earlier if task is not same]
        state.plan.append(PlanTask(subtask=subtask, shown_by=same.shown_by if same else None))
    advance_plan(state)
