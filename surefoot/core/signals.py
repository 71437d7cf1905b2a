"""The signals that people send to a run, and how each is parsed. `signal_rules.py` says when the run ignores one."""

from datetime import UTC, datetime
from typing import Annotated, ClassVar, Self

from pydantic import ConfigDict, Field, StrictBool, ValidationError, field_validator, model_validator
from pydantic_core import from_json

from surefoot.core.asks import AskKind, Verdict
from surefoot.core.base import Arguments, Json, Record, explain_errors, json_problem, truncate
from surefoot.core.model import Files
from surefoot.core.standing import StandingTerms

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
