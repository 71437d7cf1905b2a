"""Routes that list and revoke standing approvals. The route that approves an ask grants them."""

from typing import Annotated

from fastapi import APIRouter, Query

from surefoot.core.standing import StandingApproval
from surefoot.web.errors import documented
from surefoot.web.parameters import VIEW, CallerDep, ClientDep, OfAgent, Segment

router = APIRouter(prefix="/api/standing-approvals", tags=["standing approvals"])


@router.get("", dependencies=VIEW)
async def list_standing_approvals(
    client: ClientDep,
    agent: OfAgent = None,
    tenant: Annotated[str | None, Query(min_length=1, max_length=500, description="Only this tenant's.")] = None,
    ended: Annotated[bool, Query(description="Also those that are used up, expired or revoked.")] = False,
) -> list[StandingApproval]:
    """The active standing approvals, oldest first."""
    return await client.standing_approvals(agent=agent, tenant=tenant, ended=ended)


@router.post("/{id}/revoke", responses=documented(404))
async def revoke_standing_approval(id: Segment, client: ClientDep, caller: CallerDep) -> StandingApproval:
    """No write begins under it after this returns. Needs `approve`."""
    caller.need("approve", "revoke a standing approval")
    return await client.revoke_standing_approval(id, by=caller.name)
