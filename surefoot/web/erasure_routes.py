"""The route that erases a user."""

from fastapi import APIRouter
from pydantic import StrictBool

from surefoot.client.erasure.report import Erasure
from surefoot.core.request import Name
from surefoot.web.bodies import Body
from surefoot.web.errors import documented
from surefoot.web.parameters import CallerDep, ClientDep

router = APIRouter(prefix="/api", tags=["erasure"])


class Erase(Body):
    """The user is in the body, because logs record a request's path."""

    user: Name
    """The user whose data is erased."""
    tenant: Name | None = None
    """Only in this tenant. The default is every tenant, or the one that the token is bound to."""
    dry_run: StrictBool = False
    """Only report what would be erased."""


@router.post("/erase", responses=documented(409))
async def erase(body: Erase, client: ClientDep, caller: CallerDep) -> Erasure:
    """Erase a user's data. This can take minutes, and is safe to repeat. Needs `erase`."""
    caller.need("erase", "erase a user")
    return await client.erase(**dict(body), by=caller.name)
