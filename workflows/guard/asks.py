"""Waits for a person. The first answer to an open ask counts. Every later answer is recorded and ignored."""

import contextlib
from collections.abc import Awaitable, Callable, Mapping

from temporalio import workflow

from surefoot.core.approvers import open_places, reason_not_to_count, signature_for
from surefoot.core.asks import AskKind, EvidenceRef, PersonApproval, StoredAsk, Subject
from surefoot.core.base import digest, truncate
from surefoot.core.effects import undoable
from surefoot.core.entries import Answered, AnswerValidating, Asked, Escalated, PartlyApproved, SignalIgnored
from surefoot.core.evidence import evidence_for
from surefoot.core.late_messages import count_late, reason_to_read_first
from surefoot.core.masking import Mask, masked_arguments
from surefoot.core.memo import summary_line
from surefoot.core.signal_rules import reason_to_ignore
from surefoot.core.signals import Answer, Approve, AskResponse, Signal
from surefoot.core.state import Call, GuardState
from surefoot.core.waiting import reason_withdrawn
from surefoot.workflows.guard.journal import Journal

# Validates an answer that has an edit or a result. It returns the answer to record, or why the ask stays open.
AnswerValidator = Callable[[AskResponse, Answered], Awaitable[Answered | str]]

# An ask with no expiry still waits on a timer, or the Web UI's timeline would not show it.
_TEN_YEARS = 3650 * 86400.0


def new_ask(state: GuardState, kind: AskKind, subject: Subject, prompt: str, call: Call | None = None) -> StoredAsk:
    """The ask's id depends on the call and its arguments, and cannot be guessed before the ask opens."""
    suffix = digest(state.nonce, state.asked, kind, call and call.id, call and call.arguments)[:8]
    mask = Mask(state)
    approves_a_call = kind == "approval" and subject in ("call", "calls")
    # That prompt is already masked by field. Masking by value could hide an ordinary argument from the approver.
    prompt = truncate(prompt if approves_a_call else mask.text(prompt), 4000)
    if call is None:
        return StoredAsk(id=f"run-{suffix}", kind=kind, subject=subject, prompt=prompt)
    return StoredAsk(
        id=f"{call.id}-{suffix}",
        kind=kind,
        subject=subject,
        prompt=prompt,
        call=call.id,
        tool=call.tool,
        arguments=masked_arguments(state, call.tool, call.arguments),
        reason=mask.text(call.proposal.reason),
        risk=call.risk if call.admitted else None,
        undoable=undoable(state, call),
        evidence=[
            EvidenceRef(id=name, tool=found.tool, read_at=found.call.finished_at or 0, expires_at=found.call.expires_at)
            for name in call.rests_on[-20:]
            if (found := evidence_for(state, name))
        ],
    )


class Asks:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._state: GuardState = journal.state
        self._inbox: dict[str, list[AskResponse]] = {}

    def receive(self, response: AskResponse) -> None:
        """Queue an answer. Validating an edit takes time, and a later answer must not be read before it."""
        self._inbox.setdefault(response.ask, []).append(response)

    def has_response(self, ask: StoredAsk) -> bool:
        return bool(self._inbox.get(ask.id))

    def is_being_answered(self, ask: StoredAsk) -> bool:
        """Whether an answer is queued or is being validated. A rollover now would lose that answer."""
        return self.has_response(ask) or ask.id in self._state.validating_answers

    def withdraw_about(self, call: Call) -> None:
        """Close the call's open asks, for which no task waits any more."""
        for ask in [ask for ask in self._state.asks.values() if ask.call == call.id]:
            self._journal.record(Answered(ask=ask.id, verdict="withdrawn"))

    def unread_tokens(self) -> list[str | None]:
        return [response.token for responses in self._inbox.values() for response in responses]

    def ignore(self, signal: Signal, reason: str) -> None:
        ask = signal.ask if isinstance(signal, AskResponse) else None
        self._journal.record(
            SignalIgnored(signal=signal.name, reason=reason, ask=ask, by=signal.by, token=signal.token)
        )

    async def ask(
        self,
        kind: AskKind,
        subject: Subject,
        prompt: str,
        call: Call | None = None,
        *,
        details: Mapping[str, object] | None = None,
        validate: AnswerValidator | None = None,
        cancel_on_stop: bool = True,
        withdraw_if: Callable[[], bool] = lambda: False,
    ) -> Answered:
        """Open an ask and wait. With `cancel_on_stop`, the ask is withdrawn when the run concludes."""
        if cancel_on_stop and self._state.outcome:
            return Answered(ask="", verdict="withdrawn")
        now, limit = workflow.time(), self._state.agent_spec.ask_timeout
        # An unknown outcome and a failed undo need a person however long that takes, so their asks never expire.
        expires = limit is not None and kind != "resolution" and subject != "undo"
        ask = new_ask(self._state, kind, subject, prompt, call).model_copy(
            update={"opened_at": now, "expires_at": now + limit if expires and limit else None, **(details or {})}
        )
        self._journal.record(Asked(ask=ask))
        return await self.wait(ask, validate=validate, cancel_on_stop=cancel_on_stop, withdraw_if=withdraw_if)

    async def wait(
        self,
        ask: StoredAsk,
        *,
        validate: AnswerValidator | None = None,
        cancel_on_stop: bool = True,
        withdraw_if: Callable[[], bool] = lambda: False,
    ) -> Answered:
        def unwanted() -> bool:
            is_stopped = cancel_on_stop and self._state.outcome is not None
            return is_stopped or bool(reason_withdrawn(self._state, ask)) or withdraw_if()

        inbox = self._inbox.setdefault(ask.id, [])
        answer = None
        while answer is None:
            ask, now = self._state.asks[ask.id], workflow.time()
            left = _TEN_YEARS if ask.expires_at is None else ask.expires_at - now
            escalations = [(ask.opened_at + after - now, role) for after, role in ask.escalation[ask.escalated :]]
            if inbox:
                answer = await self._read_next(ask, inbox, validate)
            elif unwanted():
                answer = Answered(ask=ask.id, verdict="withdrawn", text=reason_withdrawn(self._state, ask))
            elif left <= 0:
                answer = Answered(ask=ask.id, verdict="expired")
            elif escalations and escalations[0][0] <= 0:
                self._journal.record(Escalated(ask=ask.id, role=escalations[0][1]))
            else:
                with contextlib.suppress(TimeoutError):
                    await workflow.wait_condition(
                        lambda: bool(inbox) or unwanted(),
                        timeout=min([left, *(seconds for seconds, _ in escalations)]),
                        timeout_summary=summary_line(f"{ask.kind} {ask.id}: {ask.prompt} {ask.reason}"),
                    )
        answer = self._journal.record(answer.model_copy(update={"seconds": workflow.time() - ask.opened_at}))
        for late in self._inbox.pop(ask.id):
            self.ignore(late, reason_to_ignore(self._journal.state, late) or "")
        return answer

    async def _read_next(
        self, ask: StoredAsk, inbox: list[AskResponse], validate: AnswerValidator | None
    ) -> Answered | None:
        # After a time with no worker, a signal is delivered before a timer that fired earlier. So use its own time.
        sent_at = inbox[0].at.timestamp() if inbox[0].at else workflow.time()
        if ask.expires_at is not None and sent_at > ask.expires_at:
            return Answered(ask=ask.id, verdict="expired")
        response = inbox.pop(0)
        text = getattr(response, "text", None) or getattr(response, "reason", None) or ""
        answer: Answered | str = Answered(
            ask=ask.id, verdict=response.verdict, by=response.by, token=response.token, sent_at=sent_at, text=text
        )
        if isinstance(response, Answer) and isinstance(answer, Answered):
            answer = answer.model_copy(update={"files": response.files})
        if isinstance(response, Approve) and isinstance(answer, Answered):
            person = signature_for(ask, response.by, response.roles, sent_at)
            problem = reason_not_to_count(ask, person, changes_calls=response.changes_calls)
            problem = problem or reason_to_read_first(self._state, ask, response.seen, count_late(self._state))
            given = {"roles": person.roles, "struck": response.strike, "seen": response.seen}
            answer = problem or answer.model_copy(update=given)
        if validate and response.needs_validation and isinstance(answer, Answered):
            self._journal.record(AnswerValidating(ask=ask.id, signal=response.name))
            answer = await validate(response, answer)
            self._journal.record(AnswerValidating(ask=ask.id, signal=response.name, done=True))
        if isinstance(answer, str):
            self.ignore(response, answer)
            return None
        return self._unless_partial(ask, answer) if answer.verdict == "approved" else answer

    def _unless_partial(self, ask: StoredAsk, answer: Answered) -> Answered | None:
        """An edit closes the ask even if more people must approve. They get a new ask, with the new calls."""
        person = PersonApproval(by=answer.by, roles=answer.roles)
        if answer.arguments is not None or answer.edits or answer.struck:
            return answer
        if not open_places(ask, [*ask.signatures, person]):
            return answer
        if problem := reason_not_to_count(ask, person, changes_calls=False):  # It sent an edit that changed nothing.
            entry = SignalIgnored(signal=Approve.name, reason=problem, ask=ask.id, by=answer.by, token=answer.token)
            self._journal.record(entry)
        else:
            self._journal.record(PartlyApproved(**answer.model_dump(include={"ask", "by", "token", "roles", "text"})))
        return None


def describe_rejection(answer: Answered) -> str:
    """A rejection or an expiry, in words for the model or for the run's outcome."""
    if answer.verdict == "expired":
        return "Nobody answered in time, which counts as a rejection."
    who = f"A person ({answer.by})" if answer.by else "A person"
    return f"{who} declined" + (f": {truncate(answer.text, 2000)}" if answer.text else ", and gave no reason.")
