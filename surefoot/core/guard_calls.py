"""A call that an outside caller sends to a guard's run, and what the caller is told of it."""

from typing import Any, Literal, Self

from pydantic import ConfigDict, model_validator

from surefoot.core.asks import StoredAsk
from surefoot.core.base import Arguments, Record, digest, json_problem
from surefoot.core.calls import ToolResult
from surefoot.core.masking import masked_arguments
from surefoot.core.request import Name
from surefoot.core.state import Call, GuardState

CALL = "call"
"""The name of the update that sends a call, and of the signal that does so while no worker is up."""
KNOWN_KEY = "KnownKey"
"""The type of the error that rejects an update whose key is known. Its details hold the present outcome."""
INVALID_CALL = "InvalidCall"
CALLER = "caller"
"""The `model` of a decision that a caller made."""

MAX_CALL_BYTES = 200_000
MAX_OPEN_CALLS = 200
MAX_CALLS = 100_000


class CallRequest(Record):
    model_config = ConfigDict(extra="forbid")

    guard: Name
    tool: Name
    arguments: Arguments = {}
    key: Name
    reason: str = ""
    user: Name | None = None
    role: Name | None = None
    tenant: Name | None = None
    by: Name | None = None
    wait: bool = True
    """False asks the workflow to reply as soon as it has recorded the call."""

    @model_validator(mode="after")
    def _storable(self) -> Self:
        for name, value in self:
            if found := json_problem(value):
                raise ValueError(f"the value of {name} {found}")
        if (size := len(self.model_dump_json().encode())) > MAX_CALL_BYTES:
            raise ValueError(f"it is {size:,} bytes and the limit is {MAX_CALL_BYTES:,}; pass a reference instead")
        return self


class CallOutcome(Record):
    status: Literal["done", "refused", "failed", "pending"]
    call: str | None = None
    result: ToolResult | None = None
    error: str | None = None
    code: str | None = None
    ask: StoredAsk | None = None
    undone: bool = False
    edited: Arguments | None = None
    archived: bool = False
    """The workflow knows the key, but has dropped the call. The client must read the run's earlier history."""


def short_digest(*parts: object) -> str:
    return digest(*parts)[:16]


def request_problem(state: GuardState, request: CallRequest) -> str | None:
    """Why this run cannot take the call. A caller that reuses a run id must not act as that run's user."""
    if not state.request.guard:
        return f"The run {state.run!r} belongs to the agent {state.agent!r}, and takes no calls. Choose another run id."
    if request.by not in (None, state.request.by):
        return f"The run {state.run!r} was started by someone else. Choose another run id."
    own = {"guard": state.agent} | state.request.model_dump(include={"user", "role", "tenant"})
    if differing := [name for name, value in own.items() if getattr(request, name) != value]:
        had = " and ".join(f"{'no' if own[name] is None else 'another'} {name}" for name in differing)
        return (
            f"The run {state.run!r} was started with {had}. All calls of a run must have the same "
            f"{' and '.join(differing)}. Correct this call, or give it a new run id or conversation id."
        )
    call = state.calls.get(state.keys.get(request.key, ""))
    if call and digest(call.tool, call.proposal.arguments) != digest(request.tool, request.arguments):
        return (
            f"The key {request.key!r} belongs to the call {call.id} of the run {state.run!r}, which has another tool "
            "or other arguments. Give each call its own key."
        )
    return None


def known_outcome(state: GuardState, key: str) -> CallOutcome | None:
    """The present outcome of the call with this key, or None if the key is new."""
    if key in state.keys:
        return _outcome(state, state.keys[key])
    return CallOutcome(status="pending", archived=True) if short_digest(key) in state.archive.keys else None


def earlier_duplicate(state: GuardState, name: str) -> str | None:
    """An earlier open call that proposes the same write. A later call waits for it, so the rule on repeats sees it."""
    proposal = state.calls[name].proposal
    if (tool := state.agent_spec.tools.get(proposal.tool)) is None or not tool.writes:
        return None
    for other in state.open_calls[: state.open_calls.index(name)]:
        earlier = state.calls[other].proposal
        if (earlier.tool, earlier.arguments) == (proposal.tool, proposal.arguments):
            return other
    return None


def _outcome(state: GuardState, name: str) -> CallOutcome:
    call = state.current_call(name)
    if name in state.open_calls or call.effect == "unknown":
        duplicate = earlier_duplicate(state, name) if name in state.open_calls else None
        blocker = state.current_call(duplicate) if duplicate else call
        return CallOutcome(status="pending", call=name, ask=state.ask_about(blocker), error=blocker.held)
    shared: dict[str, Any] = {"call": name, "result": call.result, "edited": _edited_arguments(state, call)}
    if call.result is None:
        code, message = (call.failure.code, call.failure.message) if call.failure else ("lost", "It did not happen.")
        was_refused = call.started_at is None or code in ("refused", "rejected", "not_run", "over_cap")
        return CallOutcome(status="refused" if was_refused else "failed", error=message, code=code, **shared)
    shared["undone"] = call.effect == "undone"
    if call.verified is False:
        error = f"It was made, but failed its verification: {call.note}"
        return CallOutcome(status="failed", error=error, code="verification_failed", **shared)
    return CallOutcome(status="done", **shared)


def _edited_arguments(state: GuardState, call: Call) -> Arguments | None:
    for each in (call, *state.replaced_by(call)):
        if each.approval and each.approval.edited:
            return masked_arguments(state, each.tool, each.arguments)
    return None
