"""Turns a workflow's undecoded input into the first entry of its journal. This is pure, so clients use it too."""

import contextlib

from pydantic import ValidationError
from pydantic_core import from_json

from surefoot.core.base import Json, explain_errors, sanitize_text, truncate
from surefoot.core.entries import Requested, Resumed
from surefoot.core.errors import SurefootError
from surefoot.core.names import REOPENED, agent_of, id_problem, run_of
from surefoot.core.request import FirstRequest, Request
from surefoot.core.state import State

CHECKPOINT_VERSION = 2
"""Raise it for a field that an older release must not drop unread, such as a new rule for writes."""


def first_entry(
    workflow_id: str, queue: str, payload: bytes, *, rolled_over: bool, kind: type[FirstRequest] = Request
) -> tuple[Requested | Resumed, str | None]:
    """The journal's first entry, and what is wrong with the input if the run must fail at once."""
    body = None
    try:
        body = from_json(payload)
        saved = body.get("checkpoint") if isinstance(body, dict) else None
        ours = isinstance(saved, dict) and saved.get("run") == run_of(workflow_id)
        if saved and ours and (rolled_over or REOPENED in workflow_id or saved.get("origin")):
            return _resumed(saved), None
        request = (
            Request.model_validate(dict(kind.model_validate(body)))
            if kind is FirstRequest
            else Request.model_validate(body)
        )
        problem = id_problem(workflow_id)
        if request.id not in (None, workflow_id):
            problem = f"The input's id, {request.id!r}, is not the workflow's id. Leave it out."
    except ValueError as error:
        fields = ", ".join(name for name in FirstRequest.model_fields if name not in ("parent", "stubs"))
        cause = (
            explain_errors(error) if isinstance(error, ValidationError) and isinstance(body, dict) else "not an object"
        )
        problem = f'The input is not valid ({cause}). Pass one JSON object, such as {{"goal": "..."}}, with: {fields}.'
        goal = body.get("goal") if isinstance(body, dict) else None
        request = Request(
            goal=truncate(sanitize_text(goal.strip()), 500) if isinstance(goal, str) and goal.strip() else "(none)"
        )
    return Requested(run=workflow_id, agent=agent_of(queue), request=request), problem


def carried_calls(payload: bytes) -> list[Json]:
    """The calls that a guard's workflow is started with, beside its checkpoint."""
    calls: list[Json] = from_json(payload).get("calls", [])
    return calls


def _resumed(saved: dict[str, Json]) -> Resumed:
    """An unreadable checkpoint fails only the workflow task, so a newer worker can take it and no effect is lost."""
    with contextlib.suppress(ValidationError):
        if saved.get("version") in range(1, CHECKPOINT_VERSION + 1):
            State.model_validate(saved)
            return Resumed(checkpoint=saved)
    raise SurefootError(f"Run {saved['run']} has a checkpoint that this Surefoot cannot read. Use a newer version.")
