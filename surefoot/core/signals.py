"""The signals that people send to a run: how each is parsed, and when the run ignores it."""

from datetime import UTC, datetime
from typing import Annotated, ClassVar, Self

from pydantic import ConfigDict, Field, StrictBool, ValidationError, field_validator, model_validator
from pydantic_core import from_json

from surefoot.core.base import Arguments, Json, Record, explain_errors, json_problem, truncate
from surefoot.core.entries import AskKind, StoredAsk, Verdict
from surefoot.core.model import Files
from surefoot.core.request import run_of
from surefoot.core.standing import StandingTerms
from surefoot.core.state import State

MAX_SIGNAL_BYTES = 200_000
MAX_UNDOS_AT_ONCE = 500
"""A run does not roll over while it works on an `undo` signal, so this limits the growth of its history."""
_VERDICTS: dict[str, Verdict] = {"approve": "approved", "reject": "rejected", "answer": "answered"}

Short = Annotated[str, Field(max_length=500)]


class Signal(Record):
    # Unknown fields are refused. Otherwise an edit with "arguments" misspelt would approve the unedited call.
    model_config = ConfigDict(extra="forbid")

    name: ClassVar[str]
    example: ClassVar[str] = "{}"
    newer_fields: ClassVar[frozenset[str]] = frozenset()
    """The fields that 0.1 refused."""

    by: Short | None = None
    at: datetime | None = None
    token: Short | None = None

    @field_validator("at")
    @classmethod
    def _default_to_utc(cls, at: datetime | None) -> datetime | None:
        return at.replace(tzinfo=UTC) if at and at.tzinfo is None else at


class AskResponse(Signal):
    """A signal that answers an ask."""

    example = '{"ask": "ID"}'
    fits: ClassVar[tuple[AskKind, ...]]  # The kinds of ask that this signal can answer.

    ask: Short

    @property
    def verdict(self) -> Verdict:
        return _VERDICTS[self.name]

    @property
    def needs_validation(self) -> bool:
        """Whether the signal has an edit, a result or standing terms. The run may refuse the answer for those."""
        return False


class Approve(AskResponse):
    name = "approve"
    fits = ("approval", "blocked")

    arguments: Arguments | None = None
    reason: str | None = None
    roles: list[Short] | None = None
    """The roles that the API has checked the sender to hold. With none, the sender fills the next place."""
    edits: dict[Short, Arguments] = {}
    strike: list[Short] = []
    standing: StandingTerms | None = None
    seen: Annotated[int, Field(ge=0)] | None = None
    """How many of the ask's messages the sender was shown. If there are more, the approval does not count."""

    newer_fields = frozenset({"roles", "edits", "strike", "standing", "seen"})

    @property
    def changes_calls(self) -> bool:
        return bool(self.arguments or self.edits or self.strike)

    @property
    def needs_validation(self) -> bool:
        return bool(self.arguments or self.edits or self.standing)


class Reject(AskResponse):
    name = "reject"
    fits = ("approval", "blocked", "question")

    reason: str | None = None


class Answer(AskResponse):
    name = "answer"
    example = '{"ask": "ID", "text": "..."}'
    fits = ("question",)

    text: Annotated[str, Field(min_length=1)]
    files: Files = []

    newer_fields = frozenset({"files"})


class Resolve(AskResponse):
    name = "resolve"
    example = '{"ask": "ID", "happened": true}'
    fits = ("resolution",)

    happened: StrictBool
    result: Json = None
    reason: str | None = None

    @model_validator(mode="after")
    def _one_meaning(self) -> Self:
        if self.result is not None and not self.happened:
            raise ValueError("a write that did not happen has no result")
        return self

    @property
    def verdict(self) -> Verdict:
        return "happened" if self.happened else "not_happened"

    @property
    def needs_validation(self) -> bool:
        return self.result is not None


class Cancel(Signal):
    name = "cancel"

    reason: Short | None = None


class Send(Signal):
    name = "send"
    example = '{"text": "..."}'

    text: Annotated[str, Field(pattern=r"\S")]
    files: Files = []

    newer_fields = frozenset({"files"})


class RollbackSignal(Signal):
    name = "rollback"

    to: Short | None = None


class UndoSignal(Signal):
    """This is not a field of `rollback`, so that no release can take it for a rollback of every write."""

    name = "undo"
    example = '{"calls": ["c1"]}'

    calls: Annotated[list[Short], Field(min_length=1, max_length=MAX_UNDOS_AT_ONCE)]


class ResumeSignal(Signal):
    name = "resume"


FIRST_SIGNALS: dict[str, type[Signal]] = {
    kind.name: kind for kind in (Approve, Reject, Answer, Resolve, Cancel, Send, RollbackSignal)
}
"""The signals of 0.1. The refusal of an unknown signal lists these only, because histories hold that text."""
SIGNALS: dict[str, type[Signal]] = {**FIRST_SIGNALS, UndoSignal.name: UndoSignal, ResumeSignal.name: ResumeSignal}


class Unreadable(Record):
    """Why a signal could not be parsed, with those of its fields that could be read."""

    reason: str
    ask: str | None = None
    by: str | None = None
    token: str | None = None


def read_signal(name: str, payloads: list[bytes], kinds: dict[str, type[Signal]] = SIGNALS) -> Signal | Unreadable:
    kind = kinds.get(name)
    if kind is None:
        listed = ", ".join(FIRST_SIGNALS)
        return Unreadable(reason=f"There is no signal {truncate(name, 80)!r}. The signals are {listed}.")
    remedy = f"Send one JSON object, such as {kind.example}."
    if sum(map(len, payloads)) > MAX_SIGNAL_BYTES:
        return Unreadable(reason=f"The signal is over {MAX_SIGNAL_BYTES:,} bytes. Send less.")
    try:
        body = from_json(payloads[0]) if payloads and payloads[0] else None
    except ValueError:
        return Unreadable(reason=f"The signal is not JSON. {remedy}")
    if len(payloads) > 1:
        return Unreadable(reason=f"The signal is not one object. {remedy}")
    if body is None and not issubclass(kind, AskResponse):
        body = {}
    if not isinstance(body, dict):
        return Unreadable(reason=f"The signal {'has no payload' if body is None else 'is not one object'}. {remedy}")
    if found := json_problem(body):
        return Unreadable(reason=f"The signal {found}. {remedy}")
    try:
        return kind.model_validate(body)
    except ValidationError as error:
        known = {key: truncate(body[key], 500) for key in ("ask", "by", "token") if isinstance(body.get(key), str)}
        return Unreadable(reason=f"The signal has the wrong shape ({explain_errors(error)}). {remedy}", **known)


def as_first_read(signal: Signal | Unreadable) -> Unreadable | None:
    """How 0.1 refused this signal, if it has fields that 0.1 did not know."""
    if isinstance(signal, Unreadable) or not (newer := sorted(signal.model_fields_set & signal.newer_fields)):
        return None
    problems = "; ".join(f"{name}: there is no such field" for name in newer)
    reason = f"The signal has the wrong shape ({problems}). Send one JSON object, such as {signal.example}."
    return Unreadable(reason=reason, ask=getattr(signal, "ask", None), by=signal.by, token=signal.token)


def is_barred(not_by: list[str], name: str | None) -> bool:
    """Whether this person may not approve. If anyone is barred, an approval with no name is barred too."""
    return bool(not_by) and (name or "").strip().casefold() in ("", *(each.strip().casefold() for each in not_by))


def _problem_with_calls(ask: StoredAsk, signal: Approve) -> str | None:
    names = [each.call for each in ask.calls]
    if names and signal.arguments:
        return f"This ask is for several calls, so say which to edit: {', '.join(names)}."
    if unknown := sorted({*signal.edits, *signal.strike} - set(names)):
        return f"This ask has no call {unknown[0]!r} to change. It has: {', '.join(names) or 'one call only'}."
    if set(signal.edits) & set(signal.strike):
        return "A call is both edited and struck out. Choose one."
    return (
        "That strikes out every call. Reject the ask instead." if names and set(signal.strike) == set(names) else None
    )


def _problem_with_standing(ask: StoredAsk, signal: Approve) -> str | None:
    if signal.standing is None:
        return None
    if not ask.allows_standing:
        return (
            "This ask allows no standing approval: its tool lacks standing_approval=True, or such a call always needs "
            "a person. Approve only this call."
        )
    if signal.changes_calls:
        return "An edit cannot grant a standing approval. Approve the call as it is, or edit only this call."
    if not (signal.by or "").strip():
        return "A standing approval needs the name of whoever grants it. Set `by`."
    if ask.approver and signal.roles is not None and ask.approver not in signal.roles:
        return f"Only someone in the role {ask.approver} may grant a standing approval for this call."
    return signal.standing.problem_with(ask.arguments)


def reason_to_ignore(state: State, signal: Signal) -> str | None:
    """Why the run ignores this signal, or None. The code that waits on an ask checks expiry and edits later."""
    if isinstance(signal, Cancel):
        return "The run is already ending." if state.outcome and not state.wake else None
    if isinstance(signal, Send) and state.request.guard:
        return "A guard's run has no model to read a message. Send it a call."
    if isinstance(signal, Send):
        return "The run failed before it began. Start another." if state.outcome and not state.accepted_spec else None
    if isinstance(signal, RollbackSignal):
        known = signal.to is None or signal.to in state.effects or signal.to in state.archive.effects
        return None if known else f"{signal.to!r} is not one of this run's effects: {', '.join(state.effects[-20:])}."
    if isinstance(signal, UndoSignal):
        unknown = sorted(set(signal.calls) - {*state.effects, *state.archive.effects})
        return (
            f"{unknown[0]!r} is not one of this run's effects: {', '.join(state.effects[-20:])}." if unknown else None
        )
    if isinstance(signal, ResumeSignal):
        return reason_not_to_resume(state)
    assert isinstance(signal, AskResponse)
    if earlier := state.answers.get(signal.ask):
        if earlier.verdict in ("expired", "withdrawn"):
            return f"The ask had {'expired' if earlier.verdict == 'expired' else 'been withdrawn'}."
        return f"The ask was already answered: {earlier.verdict.replace('_', ' ')}, by {earlier.by or 'no name'}."
    ask = state.asks.get(signal.ask)
    if ask is None:
        for below in state.all_asks(""):
            if below.ask.id == signal.ask:
                return f"That ask is a sub-agent's. Send the signal to the workflow {below.workflow!r}."
        return f"There is no open ask {signal.ask!r}. Open now: {', '.join(state.asks) or 'none'}."
    if ask.kind not in signal.fits:
        fitting = [name for name, kind in SIGNALS.items() if issubclass(kind, AskResponse) and ask.kind in kind.fits]
        return f"This ask is of the kind {ask.kind!r}. Answer it with {' or '.join(fitting)}."
    if isinstance(signal, Approve) and (
        problem := _problem_with_calls(ask, signal) or _problem_with_standing(ask, signal)
    ):
        return problem
    if isinstance(signal, Approve) and signal.arguments and (ask.kind, ask.subject) != ("approval", "call"):
        return "This ask has no arguments to edit. Approve it as it is, or reject it."
    if isinstance(signal, Approve) and is_barred(ask.not_by, signal.by):
        did = "asked for this or edited it" if ask.edit_needs_another else "asked for this"
        who = f"{signal.by} {did}" if signal.by else "The approval has no name"
        return f"{who}, and {ask.tool or 'these calls'} must be approved by someone other than {', '.join(ask.not_by)}."
    if ask.subject == "result" and signal.verdict == "not_happened":
        return "The write is already known to have happened. Give its result, or say again that it happened."
    return None


def reason_not_to_resume(state: State) -> str | None:
    outcome = state.outcome
    if state.request.guard:
        return "A guard's run has no model that could go on. Send it the next call."
    if state.request.parent:
        return f"A sub-agent has already reported to its parent. Resume {run_of(state.request.parent.workflow)!r}."
    if outcome is None or state.wake:
        return "The run is still open, so there is nothing to resume."
    if not state.is_accepted:
        return "The run failed before it began. Start another."
    if outcome.status != "failed" and not (outcome.reason or "").startswith(("budget_", "over_cap")):
        return (
            f"Only a run that failed, or used its budget or a cap, can be resumed, and this run ended with "
            f"{outcome.reason or outcome.status!r}. Send it a message to start another turn."
        )
    if state.rolled_back_by_person:
        return "A person rolled the run back, and resuming would redo that work. Send it a message instead."
    if state.rollbacks or state.asks:
        return "The run is still being rolled back, or waits for a person. Resume it when it has closed."
    return None
