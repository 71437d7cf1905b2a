"""A call as plain data: its proposal, its result or failure, and what can keep a write from running.

Entries hold these values, so they are stored in histories. `state.Call` is a call's present state.
"""

from typing import Literal, TypeAlias

from surefoot.core.base import Arguments, Json, Record, Risk
from surefoot.core.model import Files, Native, Usage

EffectState: TypeAlias = Literal["running", "done", "failed", "unknown", "undoing", "undone", "undo_failed"]
Action: TypeAlias = Literal["do", "undo"]
ResultSource: TypeAlias = Literal["tool", "cache", "reconcile", "person", "memory", "engine", "stub", "original"]
Fidelity: TypeAlias = Literal["exact", "base64", "lossy"]
UNCONFIRMED = "The service refused one request. It is unconfirmed whether an earlier request changed something."


class Proposal(Record):
    """One call as it was proposed, before any validation."""

    id: str
    tool: str
    arguments: Arguments = {}
    wire_id: str = ""
    remarks: dict[str, Json] | None = None
    """The `_decision` argument as the model sent it. The next four fields are parsed from it."""
    reason: str = ""
    evidence: list[str] = []
    risk: Risk | None = None
    confirm: bool = False
    problem: str | None = None  # Why the call must not run, such as arguments that are not valid JSON.


class Decision(Record):
    context: str
    """The digest of the packet that the model saw."""
    model: str
    text: str = ""
    """The text of the reply. With no calls, it is the answer."""
    reasoning: str = ""
    native: Native | None = None
    calls: list[Proposal] = []
    usage: Usage = Usage()
    problem: str | None = None
    """Why the reply could not be used."""
    warning: str | None = None


class ToolResult(Record):
    """What a tool returned. A large result is kept outside the history, and `value` is then only a preview."""

    value: Json = None
    size: int | None = None
    """The size in bytes of the whole result. Set only if `value` is a preview."""
    stored: str | None = None
    absent: bool = False
    """The write is known to have happened, but its result was lost."""
    hidden: list[str] = []
    """The environment variables that each "[hidden]" replaced, in order. "" means that the tool wrote that text."""
    checksum: str | None = None
    """The checksum of the original result. Set only if secrets were hidden, or the whole result could not be stored."""
    typed: bool = False
    """A write returned instances of its return type, so that type's validators have already run."""
    fields: Json = None
    """For hooks only: the fields of those instances, if validating `value` would not rebuild them."""
    unset: list[list[str | int]] = []
    """For hooks only: the paths of the fields that were not set, if `fields` could not be stored."""
    fidelity: Fidelity = "exact"
    """For a write: "base64" if bytes in the result were encoded as text, and "lossy" if a part had no JSON form."""
    files: Files = []
    """The images and PDFs in the result. `value` has a placeholder in the place of each one's content."""


class Failure(Record):
    code: str
    """The kind of failure, such as "refused" or "timeout"."""
    message: str
    advice: str = ""
    """What the model is told to do next."""
    retry_after: float | None = None
    inferred: bool = False
    """`code` was inferred from an HTTP status. The status describes one request, and the tool may have made others."""
    exception: str | None = None
    """The class name of an exception that the tool raised and did not declare in `errors=`."""
    needs_result: bool = False
    """A hook was not run, because the result of its write is not available as the tool returned it."""

    @property
    def changed_nothing(self) -> bool:
        """Whether this failure proves that the attempt changed nothing."""
        return self.code in ("refused", "not_found", "unavailable", "permission", "changed", "held_up")

    @property
    def is_transient(self) -> bool:
        """Whether another attempt, or a fallback tool, could succeed."""
        return self.code in ("unavailable", "timeout", "lost", "error", "bad_result", "not_happened")


def errors_hint(exception: str) -> str:
    """Advice for the author of a tool that raised this exception. Asks, logs and `doctor` show it."""
    return (
        f"If {exception} always means that the tool refused and changed nothing, "
        f'say so with @tool(errors={{{exception}: "refused"}}).'
    )


class WorkspaceItem(Record):
    """A named value that the tools and sub-agents of a run share."""

    result: ToolResult
    version: int
    untrusted: bool = False


class Claim(Record):
    """The workflow that holds a `once=` key for a write."""

    workflow: str
    execution: str = ""


class EarlierWrite(Record):
    """An earlier write that a call would repeat."""

    run: str
    call: str
    unconfirmed: bool = False
    """The write failed, but part of it may have been applied."""


class OverCap(Record):
    """Why a call does not fit its caps."""

    message: str
    ask_for: list[str] = []
    """The ids of the exceeded caps, if a person may allow the call. If this is empty, the call is refused."""
