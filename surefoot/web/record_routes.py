"""Routes that ask the record about many runs at once."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from surefoot.client.audit import AuditRecord
from surefoot.client.client import internals
from surefoot.client.full_audit import audit_page
from surefoot.client.views import CostRow
from surefoot.web.parameters import PAGED, VIEW, ClientDep, Cursor, FiltersDep, Limit, page_items

router = APIRouter(prefix="/api", tags=["record"], dependencies=VIEW)


@router.get("/audit", responses={200: PAGED})
async def list_audit(
    client: ClientDep,
    request: Request,
    response: Response,
    filters: FiltersDep,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> list[AuditRecord]:
    """Every write, undo and refusal, oldest first. Erasures and revocations come before the others."""
    with internals(client).rpc_errors():
        page = await audit_page(internals(client), filters, limit, cursor or None)
    return page_items(page, request, response)


@router.get("/costs", responses={200: PAGED})
async def list_costs(
    client: ClientDep,
    request: Request,
    response: Response,
    filters: FiltersDep,
    by: Annotated[str, Query(description="Any of agent, day, model, user and tenant, separated by commas.")] = "",
) -> list[CostRow]:
    """What model calls cost: one row for each group, or one for the total."""
    with internals(client).rpc_errors():
        page = await internals(client).fleet.costs(filters, by.replace(",", " ").split())
    return page_items(page, request, response)
