"""Turns a journal, and the drafts of replies, into the events that a customer may see. It does no I/O."""

from collections.abc import Callable, Iterator
from typing import Any

from surefoot.client.chat.events import ChatEvent, Cursor, EndReason, WaitReason
from surefoot.client.reader import PlacedEntry
from surefoot.core import entries as e
from surefoot.core.asks import StoredAsk
from surefoot.core.base import digest
from surefoot.core.built_ins import FinalAnswer
from surefoot.core.calls import Decision
from surefoot.core.chat import Draft
from surefoot.core.errors import SurefootError
from surefoot.core.fold import apply
from surefoot.core.masking import Mask
from surefoot.core.run_outcomes import RunOutcome
from surefoot.core.state import State

_CANCELLED = ("rejected", "withdrawn", "unanswered", "not_run")
_ENDS_A_CHECK = e.Corrected | e.Failed | e.Replied | e.NotReplied | e.WaitEnded | e.Concluded | e.Delivered


class Transcript:
    """One turn's events. They begin after the entry that `is_start` accepts, and stop once `ended` is set.

    Text is always given as the difference between what the customer has and what is true now. So an entry or a draft
    that is read twice, as after a lost connection, repeats nothing.
    """

    def __init__(
        self, is_start: Callable[[PlacedEntry], bool], after: Cursor | None = None, *, every_turn: bool = False
    ) -> None:
        self._every_turn = every_turn
        self.started = self.ended = False
        self._is_start = is_start
        self._cursor = after or Cursor()
        self._state, self._mask = State(), Mask()
        self._unread = after is None or after.awaited is not None
        """The model has not been shown the turn's message yet, so what it says belongs to the turn before."""
        self._follows_left_out = False
        self._is_checking = False
        """The newest answer may still be taken back. Only the newest message can be, so the next draft must wait."""

    @property
    def has_begun(self) -> bool:
        """Whether what the agent says from now on belongs to this turn."""
        return self.started and not self._unread

    @property
    def position(self) -> str:
        return self._cursor.id

    @property
    def waits_for_worker(self) -> bool:
        """Whether the customer has been told that there is no worker, and nothing has happened since."""
        return self._cursor.ending == _ending(["worker", self._cursor[:2]])

    @property
    def is_still_waiting(self) -> bool:
        """Whether the customer has been told of a wait that still lasts."""
        return bool(self._cursor.ending) and self._state.waiting and self._state.replying is None

    def read(self, placed: PlacedEntry) -> Iterator[ChatEvent]:
        state, entry = self._state, placed.entry
        if self.started and isinstance(entry, e.Answered) and entry.verdict == "answered":
            yield from self._question(state.asks[entry.ask])  # The answer begins another turn.
        if self.ended:
            return
        apply(state, entry)
        self._mask.follow(state, entry)
        is_shown, lost_file = self.has_begun, self._follows_left_out
        self._follows_left_out = isinstance(entry, e.FilesLeftOut)
        if isinstance(entry, e.Decided | _ENDS_A_CHECK):
            self._is_checking = isinstance(entry, e.Decided) and _is_answer(entry.decision)
        is_last = self.started and isinstance(entry, e.Concluded) and not (self._unread and state.wake)
        self.started = self.started or self._is_start(placed)
        if not self.started:
            return
        self._unread &= bool(state.inbox)
        if is_shown:
            yield from self._text_of(entry)
        self._cursor = self._cursor._replace(execution=placed.execution, entry=placed.number, awaited=None)
        if is_shown and isinstance(entry, e.Attempted | e.Returned | e.Failed):
            yield from self._tool(entry)
        if is_last and isinstance(entry, e.Concluded):
            yield from self._done(entry.outcome, lost_file=lost_file)
        elif isinstance(entry, e.Closed) and self._unread:
            # The run was rolled back or terminated between two turns, so its outcome is that of the turn before.
            reason = "rolled_back" if state.rolled_back_by_person else "terminated"
            yield from self._done(RunOutcome(status="stopped", reason=reason), lost_file=False)

    def is_ahead(self, draft: Draft) -> bool:
        """Whether the draft is for a step that this transcript has not reached."""
        return (draft.step, draft.said) > (self._state.spent.steps + 1, len(self._state.said))

    def read_draft(self, draft: Draft) -> Iterator[ChatEvent]:
        is_next = draft.model_copy(update={"text": ""}) == Draft.for_next_step(self._state)
        if is_next and self.started and not (self.ended or self._unread or self._is_checking or self._state.outcome):
            yield from self._show(f"m{draft.step}", self._mask.beginning(draft.text.strip()))

    def caught_up(self) -> Iterator[ChatEvent]:
        """End the turn if the run now waits. A wait that is already over gives no event."""
        state = self._state
        if self.ended or not self.started or state.validating_answers or state.replying is not None:
            return
        if self.waits_for_worker:
            return
        if question := next((ask for ask in state.asks.values() if ask.kind == "question"), None):
            yield from self._question(question)
        elif asks := [each.ask for each in state.all_asks("")]:
            ask = next((ask for ask in asks if ask.kind == "approval"), None)
            own = {"tool": ask.tool, "call": ask.call} if ask and ask.id in state.asks else {}
            yield from self._waiting("approval" if ask else "staff", ask=ask.id if ask else None, **own)
        elif state.holds:
            yield from self._waiting("pause")
        elif state.asleep_until and not state.inbox:
            yield from self._waiting("timer")
        elif state.outage:
            yield from self._show(f"m{state.spent.steps + 1}", "")
            yield from self._waiting("model")

    def no_worker(self) -> Iterator[ChatEvent]:
        if not self.ended:
            yield from self._end("waiting", ["worker", self._cursor[:2]], reason="worker")

    def _text_of(self, entry: e.Entry) -> Iterator[ChatEvent]:
        state = self._state
        message = f"m{state.spent.steps}"
        if isinstance(entry, e.Decided) and entry.while_waiting:
            if entry.decision.calls:  # The model wrote this text before it knew whether it could still withdraw.
                yield from self._show(message, "")
        elif isinstance(entry, e.Replied):
            yield from self._show(message, self._mask.text(entry.text))
        elif isinstance(entry, e.NotReplied | e.WaitEnded):
            yield from self._show(f"m{state.spent.steps + 1}", "")
        elif isinstance(entry, e.Decided):
            # An answer that was not streamed is given only once it has passed its checks.
            if not _is_answer(entry.decision) or (self._cursor.message == message and self._cursor.length):
                yield from self._show(message, "" if entry.decision.problem else self._mask.text(entry.decision.text))
        elif isinstance(entry, e.Corrected) or (isinstance(entry, e.Failed) and entry.failure.code == "invalid_answer"):
            yield from self._show(message, "")
        elif isinstance(entry, e.Concluded):
            yield from self._show(f"m{state.spent.steps + 1}", "")
            if state.steps and _is_answer(state.steps[-1].decision) and not state.steps[-1].while_waiting:
                yield from self._show(message, self._answer_text(entry.outcome))

    def _show(self, message: str, text: str) -> Iterator[ChatEvent]:
        """The events after which the customer has exactly this text for the message."""
        cursor = self._cursor
        length = cursor.length if cursor.message == message else 0
        if length and digest(text[:length])[:12] != cursor.text_digest:
            length, self._cursor = 0, cursor._replace(length=0, text_digest="")
            yield self._event("reset", message=message)
        if text[length:]:
            self._cursor = self._cursor._replace(message=message, length=len(text), text_digest=digest(text)[:12])
            yield self._event("text", message=message, text=text[length:])

    def _tool(self, entry: e.Attempted | e.Returned | e.Failed) -> Iterator[ChatEvent]:
        call = self._state.calls[entry.call]
        is_again = isinstance(entry, e.Attempted) and (entry.action == "undo" or call.attempts > 1)
        if call.admitted and not (call.by_engine or is_again):
            state = "running" if isinstance(entry, e.Attempted) else "done" if entry.type == "returned" else "failed"
            if isinstance(entry, e.Failed) and entry.failure.code in _CANCELLED:
                state = "cancelled"
            yield self._event("tool", tool=call.tool, call=call.id, state=state)

    def _question(self, ask: StoredAsk) -> Iterator[ChatEvent]:
        return self._end("question", ask.id, text=self._mask.text(ask.prompt), ask=ask.id)

    def _waiting(self, reason: WaitReason, **fields: str | None) -> Iterator[ChatEvent]:
        state = self._state
        unanswered = reason in ("approval", "staff", "pause") and len(state.late_messages) > state.replied_to
        return self._end("waiting", [reason, fields, state.spent.steps], reason=reason, unanswered=unanswered, **fields)

    def _done(self, outcome: RunOutcome, *, lost_file: bool) -> Iterator[ChatEvent]:
        state = self._state
        if outcome.status == "failed" and not state.is_accepted:
            raise SurefootError(f"The chat {state.run!r} could not begin. {outcome.detail}")
        answer = self._mask.value(outcome.answer) if state.is_accepted and state.agent_spec.output else None
        # The answer is final, so no later event may take it back.
        self._cursor = self._cursor._replace(message="", length=0, text_digest="")
        ending = {"status": outcome.status, "reason": _end_reason(outcome, lost_file=lost_file)}
        return self._end("done", self._cursor[:2], text=self._answer_text(outcome), answer=answer, **ending)

    def _answer_text(self, outcome: RunOutcome) -> str:
        return self._mask.text(outcome.answer) if isinstance(outcome.answer, str) else ""

    def _end(self, type: str, cause: object, **fields: Any) -> Iterator[ChatEvent]:
        if (ending := _ending(cause)) != self._cursor.ending:
            self.ended = not self._every_turn
            yield self._event(type, ending, **fields)

    def _event(self, type: Any, ending: str = "", **fields: Any) -> ChatEvent:
        self._cursor = self._cursor._replace(ending=ending)
        return ChatEvent(type=type, id=self._cursor.id, **fields)


def _ending(cause: object) -> str:
    return digest(cause)[:12]


def _end_reason(outcome: RunOutcome, *, lost_file: bool) -> EndReason | None:
    """The run's own reason is for staff, so a customer gets only its kind."""
    reason = outcome.reason or ""
    if outcome.status == "ok":
        return None
    if reason.startswith(("budget_", "over_cap", "context_overflow")):
        return "limit"
    if reason in ("cancelled", "rolled_back"):
        return "cancelled"
    return "file" if lost_file else "other"


def _is_answer(decision: Decision) -> bool:
    return [call.tool for call in decision.calls] in ([], [FinalAnswer.name])
