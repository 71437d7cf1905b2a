"""An ask as plain data, with all that it shows to a person. Entries hold these values, so histories store them."""

from typing import Literal, TypeAlias

from surefoot.core.agent_spec import roles_of
from surefoot.core.base import Arguments, Json, Record, Risk

AskKind: TypeAlias = Literal["approval", "question", "resolution", "blocked"]
Verdict: TypeAlias = Literal["approved", "rejected", "answered", "happened", "not_happened", "expired", "withdrawn"]
Subject: TypeAlias = Literal["call", "calls", "model", "do", "undo", "result", "unverified", "rollback"]
"""What an ask is about. "do" is a write's outcome, "result" its lost result, "unverified" its failed verification."""
ReplyStatus: TypeAlias = Literal["due", "failed"] | None
"""The status of the reply to the late messages. None if no reply is owed."""


class EvidenceRef(Record):
    """A result that the approver is shown as evidence for a call."""

    id: str
    tool: str
    read_at: float
    expires_at: float | None = None


class Preview(Record):
    """What a write would change, from its tool's `preview` hook."""

    text: str = ""
    before: Json = None
    after: Json = None
    """`before` and `after` are left out if they are large."""
    diff: list[str] = []
    """Each line starts with "-", "+" or " ", as in a unified diff."""


class ComputedPreview(Preview):
    digest: str
    """The digest of the whole preview, including parts that are not shown. An approval is bound to it."""


class Occurrence(Record):
    place: str
    """Such as "the user's words" or "c1 get_ticket"."""
    call: str | None = None
    untrusted: bool = False
    excerpt: str = ""
    """The untrusted text around the value."""


class Origin(Record):
    """Where the run has seen one value of a call. If `seen` is empty, the model computed or invented the value."""

    argument: str
    value: str
    seen: list[Occurrence] = []
    only_untrusted: bool = False


class PersonApproval(Record):
    """One person's approval of an ask."""

    by: str | None
    roles: list[str] | None = None
    """None if the person may fill any place: the sender of a direct signal, or someone in an escalation's role."""
    messages: int = 0
    """How many late messages had arrived when the person approved."""


class LateMessage(Record):
    """A message that the model had not read when it proposed the calls that are now open."""

    text: str
    by: str | None = None
    at: float


class AskedCall(Record):
    """One of the calls of an ask for several."""

    call: str
    tool: str
    arguments: Arguments
    reason: str = ""
    note: str = ""
    """Why this call needs a person's attention, such as that it repeats an earlier write."""
    risk: Risk
    undoable: bool = False
    approvers: list[str] = []
    preview: Preview | None = None
    origins: list[Origin] = []


class StoredAsk(Record):
    id: str
    kind: AskKind
    subject: Subject
    prompt: str
    """What the person is asked."""
    call: str | None = None
    tool: str | None = None
    arguments: Arguments = {}
    reason: str = ""
    risk: Risk | None = None
    approver: str | None = None
    """The role that must approve."""
    not_by: list[str] = []  # The people who may not approve, because they requested the run.
    undoable: bool = False
    over_cap: bool = False
    evidence: list[EvidenceRef] = []
    opened_at: float = 0
    expires_at: float | None = None
    approvers: list[str] = []
    """The role of each person that it needs, if it needs several people or roles. `approver` is the first."""
    signatures: list[PersonApproval] = []
    """The approvals so far, while the ask needs more."""
    edit_needs_another: bool = False
    allows_standing: bool = False
    escalation: list[tuple[float, str]] = []
    """Each item is a delay in seconds, and a role that may also approve once the ask has been open that long."""
    escalated: int = 0
    """How many of those roles have been notified."""
    preview: Preview | None = None
    origins: list[Origin] = []
    calls: list[AskedCall] = []
    """If the subject is "calls": the writes of one decision, in the order that they will run."""
    in_chat: bool = False
    """A question that a chat shows to its customer. Staff get no notice of it, and `pending` leaves it out."""

    @property
    def roles(self) -> list[str]:
        return roles_of(self.approver, self.approvers)


class ChildAsk(Record):
    """An open ask of a sub-agent at any depth, as its parent sees it."""

    ask: StoredAsk
    workflow: str
    agent: str
    goal: str = ""


def call_of_ask(ask: str) -> str:
    """The id of an ask about a call begins with that call's id."""
    return ask.partition("-")[0]
