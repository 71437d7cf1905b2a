"""The route that calls a guard's tool."""

from typing import Annotated, Any

from fastapi import APIRouter, Header, Response
from pydantic import Field

from surefoot.client.calls import Outcome
from surefoot.core.base import Arguments
from surefoot.core.request import Name
from surefoot.web.bodies import Body, Text
from surefoot.web.errors import documented
from surefoot.web.parameters import CallerDep, ClientDep, Segment

router = APIRouter(prefix="/api", tags=["calls"])

_Key = Annotated[str, Header(min_length=1, max_length=500, description="The same key is always the same call.")]


class Call(Body):
    guard: Annotated[str, Field(min_length=1, max_length=100, examples=["payments"])]
    """The guard's name."""
    tool: Name
    """The tool's name."""
    arguments: Arguments = {}
    """The tool's arguments, by name."""
    user: Name | None = None
    """Whom the call is for. Every call of a run must have the same `user`, `role` and `tenant`."""
    role: Name | None = None
    """The run's role, which must be one of the token's `roles`."""
    tenant: Name | None = None
    """A token that is bound to one tenant may leave it out."""
    goal: Text | None = None
    """What the run is for, which approvers see. Only the run's first call sets it."""
    reason: str = ""
    """Why this call is made, which its approver sees."""
    wait: Annotated[float, Field(ge=0, le=300)] | None = None
    """Seconds to wait for the call to end. By default the reply comes once it ends or needs a person, or after 25 s."""


@router.post(
    "/runs/{id:path}/calls",
    responses={202: {"model": Outcome, "description": "The call is pending. Send it again for its outcome."}}
    | documented(404, 409, 413),
)
async def call_tool(
    id: Segment, body: Call, idempotency_key: _Key, client: ClientDep, caller: CallerDep, response: Response
) -> Outcome:
    """Call a guard's tool. The first call starts the run, and later calls need the same token. Needs `start`."""
    caller.need("start", "call a tool")
    caller.need_identity(body.role, body.user, None)
    waiting: dict[str, Any] = {"wait": 25, "until_asked": True} if body.wait is None else {}
    # The header's standard puts the key in quotes, and most clients leave them out.
    key = idempotency_key.strip('"')
    outcome = await client.call(**dict(body) | waiting, run=id, key=key, by=caller.name)
    response.status_code = 202 if outcome.status == "pending" else 200
    return outcome
