"""Computes a run's state from its entries. The workflow, activities and clients all use this, so they agree."""

from collections.abc import Iterable

from surefoot.core import entries as e
from surefoot.core.archive import restore
from surefoot.core.asks import LateMessage
from surefoot.core.calls import Decision, WorkspaceItem
from surefoot.core.chat import remember_key
from surefoot.core.compaction import drop_old_steps
from surefoot.core.effects import mark_in_effect
from surefoot.core.evidence import advance_plan
from surefoot.core.fold_asks import add_requesters, apply_to_ask
from surefoot.core.fold_calls import apply_to_call
from surefoot.core.fold_files import apply_to_files
from surefoot.core.fold_repairs import apply_repair, resume_turn
from surefoot.core.fold_replies import apply_to_reply
from surefoot.core.fold_trust import apply_to_trust
from surefoot.core.model import Usage
from surefoot.core.prompt.state_card import packet_card
from surefoot.core.prompt.tool_selection import show_relevant
from surefoot.core.prompt.withholding import withhold
from surefoot.core.state import Call, Spent, State, StepState, UserStatement


def fold(entries: Iterable[e.Entry]) -> State:
    state = State()
    for entry in entries:
        apply(state, entry)
    return state


def apply(state: State, entry: e.Entry) -> None:
    match entry:
        case e.Requested():
            state.run, state.agent, state.request, state.started_at = entry.run, entry.agent, entry.request, entry.at
            parent = entry.request.parent
            add_requesters(state, entry.request.by, entry.request.user, *(parent.requesters if parent else ()))
            given = parent.items if parent else {}
            state.workspace = {name: WorkspaceItem.model_validate(item) for name, item in given.items()}
        case e.Resumed():
            # A client that has folded the entries of the earlier workflows already has this state.
            if not state.run:
                vars(state).update(vars(State.model_validate(entry.checkpoint)))
            state.closed_at = None
        case e.SpecAccepted():
            state.accepted_spec, state.nonce = entry.agent_spec, state.nonce or entry.nonce
            if state.origin:
                state.origin.contracted = True
        case e.Decided():
            _decided(state, entry.decision, while_waiting=entry.while_waiting)
        case e.ModelUnavailable():
            state.outage = entry
        case e.Corrected():
            state.steps[-1].correction = entry.text
        case e.Validated():
            _validated(state, entry)
        case e.Asked():
            state.asks[entry.ask.id] = entry.ask
            state.asked += 1
        case e.AnswerValidating():
            state.validating_answers[entry.ask] = entry.signal
            if entry.done:
                del state.validating_answers[entry.ask]
        case e.PartlyApproved() | e.Escalated() | e.Answered():
            apply_to_ask(state, entry)
        case e.Concluded():
            # A message that arrived during the last decision starts another turn, unless the run was stopped or failed.
            state.outcome, state.outage, state.resuming = entry.outcome, None, False
            state.wake = bool(state.inbox) and entry.outcome.reason in (None, "gave_up")
        case e.RollbackAsked():
            state.rollbacks.append(entry.to)
            state.wake = state.wake and entry.by == e.BY_POLICY
            state.rolled_back_by_person |= entry.token is not None
        case e.RollbackEnded():
            state.rollbacks = []
        case e.UndoAsked() | e.UndoEnded() | e.UndosShown() | e.ResumeAsked():
            apply_repair(state, entry)
        case e.Closed():
            state.closed_at, state.asleep_until, state.child_asks, state.holds = entry.at, None, {}, {}
            state.replying, state.reply_above, state.withdrawn_above = None, None, ""
        case e.ChildAsksChanged():
            state.child_asks = {run: asks for run, asks in (state.child_asks | {entry.run: entry.asks}).items() if asks}
            state.holds = {name: why for name, why in (state.holds | {entry.run: entry.held}).items() if why}
        case e.ChildEnded():
            state.calls[entry.call].children[entry.run] = entry.standing
            if entry.standing and state.calls[entry.call].finished:
                mark_in_effect(state, state.calls[entry.call])
            state.child_asks.pop(entry.run, None)
            state.holds.pop(entry.run, None)
            add_requesters(state, *entry.requesters)
            state.spent.calls += entry.spent.calls
            _spend(state, entry.spent.usage)
        case e.CallEnded():
            state.open_calls.remove(entry.call)
            # A guard's run has no user who could cancel a rejection, so a later call may ask again.
            state.declined = {}
        case e.Restored():
            restore(state, entry)
        case e.CallEntry():
            apply_to_call(state, state.calls[entry.call], entry)
        case e.ParentMessaged():
            state.messages_above += entry.messages
            state.chat_above |= entry.chat
            state.reply_above, state.withdrawn_above = entry.reply, entry.withdrawn
        case e.ReplyStarted() | e.Replied() | e.NotReplied() | e.WaitEnded():
            apply_to_reply(state, entry)
        case e.Messaged() | e.Delivered() | e.Continued():
            _apply_to_conversation(state, entry)
        case _:
            _apply_to_context(state, entry)
    apply_to_trust(state, entry)
    remember_key(state, entry)
    apply_to_files(state, entry)
    if isinstance(entry, e.SpecAccepted | e.Delivered):
        show_relevant(state)
    if isinstance(entry, e.SpecAccepted | e.Compacted | e.Expired | e.Withheld) or (
        isinstance(entry, e.Continued | e.UndosShown) and state.compacted
    ):
        state.card = packet_card(state)
    _update_clock(state, entry.at)


def _update_clock(state: State, now: float) -> None:
    """Start or stop the clock for the budget of seconds. It runs only while the run is working."""
    working = state.is_accepted and not state.waiting and state.outcome is None
    if working != (state.working_since is not None):
        state.spent.seconds = state.worked(now)
        state.working_since = now if working else None


def _spend(state: State, usage: Usage | None, *, on_reply: bool = False) -> None:
    if usage:
        for spent in (state.spent, state.on_replies) if on_reply else (state.spent,):
            spent.tokens += usage.input_tokens + usage.output_tokens
            spent.usd = None if spent.usd is None or usage.usd is None else spent.usd + usage.usd
            spent.estimated |= usage.estimated


def _decided(state: State, decision: Decision, *, while_waiting: bool) -> None:
    _spend(state, decision.usage, on_reply=while_waiting)
    state.outage = None
    state.spent.steps += 1
    state.on_replies.steps += while_waiting
    state.proposed += len(decision.calls)
    if decision.text or decision.calls:
        state.refusals = 0
    names = [call.id for call in decision.calls]
    if state.request.guard:
        state.open_calls += names
        state.keys |= {call.wire_id: call.id for call in decision.calls}
    elif not while_waiting:
        state.batch, state.replied_to, state.reply_failed = names, 0, False
        # Only the messages that arrived during this decision are still unread.
        state.late_messages = state.late_messages[-len(state.inbox) :] if state.inbox else []
    kept = decision.model_copy(update={"reasoning": ""})
    state.steps.append(StepState(number=state.spent.steps, decision=kept, calls=names, while_waiting=while_waiting))
    for proposal in decision.calls:
        state.calls[proposal.id] = Call(proposal=proposal, step=state.spent.steps, arguments=proposal.arguments)


def _validated(state: State, entry: e.Validated) -> None:
    call = state.calls[entry.call] if entry.call else None
    if entry.what == "answer":
        state.refused_answers += entry.problem is not None
    elif call and entry.what == "verify":
        call.verified, call.note = entry.problem is None, entry.problem or ""
        advance_plan(state)
    elif call and entry.what in ("evidence", "defaults") and entry.problem and call.approval:
        call.approval.lapsed = True


def _apply_to_conversation(state: State, entry: e.Messaged | e.Delivered | e.Continued) -> None:
    match entry:
        case e.Messaged():
            state.inbox.append(entry.text)
            state.late_messages.append(LateMessage(text=entry.text, by=entry.by, at=entry.at))
            state.reply_failed = False
            add_requesters(state, entry.by)
            if entry.inherited and state.origin:
                del state.origin.messages[0], state.origin.files[:1]
            state.wake = state.outcome is not None
        case e.Delivered():
            (state.steps[-1].messages if state.steps else state.opening).extend(state.inbox)
            state.said += [UserStatement(occasion="The user wrote", words=text) for text in state.inbox]
            state.latest_message, state.inbox = state.inbox[-1], []
            # After a new message the user may want a call that they rejected, or want a read to be repeated.
            state.declined, state.read_outcomes, state.write_outcomes, state.refused_answers = {}, {}, {}, 0
        case e.Continued():
            state.outcome, state.wake, state.earlier = None, False, state.spent.model_copy()
            state.on_replies = Spent()
            if state.resuming and not state.inbox:
                resume_turn(state)
            else:
                state.kept, state.failed_reads, state.plan = state.effects[-1] if state.effects else None, {}, []
            state.cache, state.routed, state.resuming, state.rolled_back_by_person = {}, None, False, False


def _apply_to_context(state: State, entry: e.Entry) -> None:
    match entry:
        case e.ContextRequested():
            state.batch = [call.id for call in entry.calls]
            state.prepared += len(entry.calls)
            for proposal in entry.calls:
                state.context[proposal.tool] = proposal.id
                state.calls[proposal.id] = Call(proposal=proposal, step=state.spent.steps, arguments={}, by_engine=True)
        case e.Recalled(call=None):
            if state.steps and state.steps[-1].messages:
                known = {memory.id for memory in state.memories}
                state.steps[-1].memories = [memory for memory in entry.memories if memory.id not in known]
            else:
                state.memories = entry.memories
        case e.Expired():
            for name in entry.calls:
                state.calls[name].stale = True
            # The model is told to read expired results again, so those reads must not count as a loop.
            state.read_outcomes.clear()
        case e.Withheld():
            withhold(state)
        case e.Compacted():
            _spend(state, entry.usage, on_reply=state.replying is not None)
            state.window, state.summary = entry.window, entry.summary or state.summary
            drop_old_steps(state, entry.through)
        case e.Routed():
            _spend(state, entry.usage)
            state.routed = entry
