"""Routes that ask the record about many runs at once."""

import re
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from surefoot.client.audit import AuditRecord
from surefoot.client.client import internals
from surefoot.client.erasure.audit_lines import erased_records
from surefoot.client.internals import ClientInternals
from surefoot.client.listing import Page
from surefoot.client.views import CostRow
from surefoot.core.filters import Filters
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
    """Every write, undo and refusal, oldest first. The lines that erasures have left come before the others."""
    with internals(client).rpc_errors():
        page = await _audit_page(internals(client), filters, limit, cursor or None)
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


async def _audit_page(client: ClientInternals, filters: Filters, limit: int, cursor: str | None) -> Page[AuditRecord]:
    """The cursor `e50` means that 50 erased lines have been sent."""
    if not (sent := re.fullmatch("e([0-9]{1,9})", cursor or "e0")):
        return await client.fleet.audit_page(filters, limit=limit, cursor=cursor)
    erased = (await erased_records(client, filters))[int(sent[1]) :]
    if len(erased) >= limit:
        return Page(erased[:limit], f"e{int(sent[1]) + limit}")
    page = await client.fleet.audit_page(filters, limit=limit - len(erased))
    return Page(erased + page.items, page.cursor, page.unreadable)
