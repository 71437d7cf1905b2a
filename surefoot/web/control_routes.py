"""Routes that pause writes, and list the pauses and the caps."""

from typing import Annotated

from fastapi import APIRouter, Query

from surefoot.core.controls import CapStatus, Pause
from surefoot.core.request import Name
from surefoot.web.bodies import Body
from surefoot.web.parameters import VIEW, CallerDep, ClientDep

router = APIRouter(prefix="/api", tags=["pauses and caps"])
_Tenant = Annotated[str | None, Query(min_length=1, max_length=500, description="Give this tenant's totals.")]
_User = Annotated[str | None, Query(min_length=1, max_length=500, description="Give this user's totals.")]


class UnpauseRequest(Body):
    """The writes that match every field which is given. With none, that is every write."""

    agent: Name | None = None
    tool: Name | None = None
    tenant: Name | None = None


class PauseRequest(UnpauseRequest):
    reason: str | None = None


@router.post("/pause")
async def pause(body: PauseRequest, client: ClientDep, caller: CallerDep) -> Pause:
    """Hold the matching writes on every worker, from when this returns. Needs `approve`."""
    caller.need("approve", "pause writes")
    return await client.pause(**dict(body), by=caller.name)


@router.post("/unpause")
async def unpause(body: UnpauseRequest, client: ClientDep, caller: CallerDep) -> Pause | None:
    """End the pause that has exactly this agent, tool and tenant, and return it, or null. Needs `approve`."""
    caller.need("approve", "end a pause")
    return await client.unpause(**dict(body))


@router.get("/pauses", dependencies=VIEW)
async def list_pauses(client: ClientDep) -> list[Pause]:
    """The pauses in force, oldest first."""
    return await client.pauses()


@router.get("/caps", dependencies=VIEW)
async def list_caps(client: ClientDep, tenant: _Tenant = None, user: _User = None) -> list[CapStatus]:
    """The caps that workers have declared, each with its largest totals."""
    return await client.caps(tenant=tenant, user=user)
