"""From entries to state. The workflow, the decide activity and every reader use this one function."""

from collections.abc import Iterable

from surefoot.contracts import entries as e
from surefoot.contracts.base import digest
from surefoot.contracts.model import BUILT_INS
from surefoot.contracts.state import Approval, Call, State, Step


def fold(entries: Iterable[e.Entry]) -> State:
    state = State()
    for entry in entries:
        apply(state, entry)
    return state


def apply(state: State, entry: e.Entry) -> None:
    match entry:
        case e.Requested():
            state.run, state.agent, state.request, state.started_at = entry.run, entry.agent, entry.request, entry.at
        case e.Resumed():
            # A reader that has the earlier workflows' entries knows more than the checkpoint does.
            if not state.run:
                vars(state).update(vars(State.model_validate(entry.checkpoint)))
            state.closed_at = None
        case e.Contracted():
            state.fixed, state.nonce = entry.contract, state.nonce or entry.nonce
        case e.Decided():
            _decided(state, entry.decision)
        case e.Corrected():
            state.steps[-1].correction = entry.text
        case e.Validated(what="verify", call=str(call)):
            state.calls[call].verified, state.calls[call].note = entry.problem is None, entry.problem or ""
        case e.Asked():
            state.asks[entry.ask.id] = entry.ask
            state.asked += 1
        case e.Answered():
            _answered(state, entry)
        case e.Concluded():
            state.outcome = entry.outcome
        case e.RollbackAsked():
            state.rollbacks.append(entry.to)
        case e.RollbackEnded():
            state.rollbacks = []
        case e.Closed():
            state.closed_at = entry.at
        case e.OfCall():
            _happened(state, state.calls[entry.call], entry)
    _clock(state, entry.at)


def _clock(state: State, now: float) -> None:
    working = state.fixed is not None and not state.asks and state.outcome is None
    if working != (state.working_since is not None):
        state.spent.seconds = state.worked(now)
        state.working_since = now if working else None


def _decided(state: State, decision: e.Decision) -> None:
    spent, usage = state.spent, decision.usage
    spent.steps += 1
    spent.tokens += usage.input_tokens + usage.output_tokens
    spent.usd = None if spent.usd is None or usage.usd is None else spent.usd + usage.usd
    spent.estimated |= usage.estimated
    state.proposed += len(decision.calls)
    state.steps.append(Step(number=spent.steps, decision=decision, calls=[call.id for call in decision.calls]))
    for proposal in decision.calls:
        state.calls[proposal.id] = Call(proposal=proposal, step=spent.steps, arguments=proposal.arguments)


def _answered(state: State, answer: e.Answered) -> None:
    ask = state.asks.pop(answer.ask)
    state.answers[ask.id] = e.Answered(ask=ask.id, verdict=answer.verdict, by=answer.by, at=answer.at)
    if answer.verdict == "answered":
        state.read_outcomes.clear()
    if ask.call is None or answer.verdict not in ("approved", "happened"):
        return
    call = state.calls[ask.call]
    if ask.subject == "unverified":
        call.accepted = True
    elif ask.subject == "result" and answer.result:
        call.result = answer.result
    elif ask.kind == "approval":
        if answer.arguments is not None:
            call.arguments = answer.arguments
        edited = answer.arguments is not None or bool(call.approval and call.approval.edited)
        call.approval = Approval(
            arguments=call.arguments, risk=ask.risk, approver=ask.approver, by=answer.by, edited=edited
        )


def _happened(state: State, call: Call, entry: e.OfCall) -> None:
    match entry:
        case e.Admitted():
            call.card, call.arguments, call.writes, call.risk = entry.card, entry.arguments, entry.writes, entry.risk
        case e.Claimed():
            call.claim = entry.claim
        case e.Attempted():
            _attempted(state, call, entry)
        case e.Doubted():
            call.effect = "unknown" if entry.action == "do" else "undoing"
            call.in_flight, call.doubt = False, entry.failure
            call.settles_at, call.alive = max(call.settles_at, entry.settles_at), call.alive or entry.alive
        case e.Missed():
            _settled(call, "failed" if entry.action == "do" else "done")
            call.hasty |= entry.hasty
        case e.Undone():
            _settled(call, "undone")
        case e.UndoFailed():
            _settled(call, "undo_failed")
            call.note = entry.failure.message
        case e.Returned():
            call.result, call.source = entry.result, entry.source
            if call.writes:
                _settled(call, "done")
            elif call.started_at is not None and call.started_at > state.wrote_at and not _writing(state):
                state.cache[call.fingerprint] = call.id
            _finished(state, call, entry.at, digest(entry.result.value, entry.result.stored))
        case e.Failed():
            call.failure = entry.failure
            if entry.failure.code == "rejected":
                state.declined.setdefault(call.fingerprint, entry.failure.message)
            _finished(state, call, entry.at, entry.failure.code)
        case e.FellBack():
            call.fallback = entry.to.id
            state.calls[entry.to.id] = Call(
                proposal=entry.to, step=call.step, arguments=entry.to.arguments, fallback_for=call.id
            )
    if call.effect is not None:
        # A read that overlaps a write may have seen either side of it, so any news of a write drops the cache.
        state.cache.clear()
        state.wrote_at = entry.at


def _attempted(state: State, call: Call, entry: e.Attempted) -> None:
    if call.started_at is None:
        call.started_at = entry.at
        state.spent.calls += call.tool not in BUILT_INS
        if call.writes:
            state.effects.append(call.id)
    call.attempts += entry.action == "do"
    if call.writes:
        call.in_flight = True
        call.effect = "undoing" if entry.action == "undo" else "unknown" if call.doubt else "running"


def _settled(call: Call, effect: e.EffectState) -> None:
    call.effect, call.in_flight, call.doubt, call.alive = effect, False, None, False


def _writing(state: State) -> bool:
    return bool(state.effects) and state.calls[state.effects[-1]].effect in ("running", "unknown")


def _finished(state: State, call: Call, now: float, outcome: str) -> None:
    call.finished_at = now
    seen = state.write_outcomes if call.writes else state.read_outcomes
    mark = digest(call.fingerprint, outcome)
    count, step = seen.get(mark, (0, 0))
    call.repeats = count + (step != call.step)
    seen[mark] = (call.repeats, call.step)
    if call.effect == "done" and call.repeats == 1:
        # The world has changed, so looking at it again is no loop.
        state.read_outcomes.clear()
