"""Routes that undo writes, and resume runs, by filter."""

import contextlib
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import ConfigDict

from surefoot.client.client import internals
from surefoot.client.resuming import resume_matching
from surefoot.client.undo_jobs import UndoJob
from surefoot.client.undo_plans import UndoPlan
from surefoot.client.views import Receipt
from surefoot.core.errors import RunNotFound
from surefoot.core.filters import Filters
from surefoot.web.approver_roles import need_roles_to_undo
from surefoot.web.bodies import Body, Text
from surefoot.web.errors import ApiError, Problem, documented
from surefoot.web.parameters import VIEW, CallerDep, ClientDep, FiltersDep, Segment
from surefoot.web.signal_routes import run_to_direct

router = APIRouter(prefix="/api", tags=["undo"])


class FilterBody(Filters, Body):
    model_config = ConfigDict(defer_build=False)


class StartUndo(FilterBody):
    run: str | None = None
    """Only the writes of this run."""
    call: str | None = None
    """With `run`: only this call, such as `c3`."""
    force: bool = False
    """Undo a write even if a later write seems to have changed the same thing."""
    plan: Text | None = None
    """The id of the plan that a person saw. Nothing is undone if the plan has changed since."""


class ResumeAll(FilterBody):
    stop_reason: Text
    """Only runs that ended for this reason, such as `model_unavailable`."""


@router.get("/undos/plan", dependencies=VIEW, responses=documented(404))
async def plan_undo(
    client: ClientDep,
    filters: FiltersDep,
    run: Annotated[str | None, Query(description="Only the writes of this run.")] = None,
    call: Annotated[str | None, Query(description="With `run`: only this call, such as `c3`.")] = None,
    force: Annotated[bool, Query(description="Include a write that a later write seems to have overwritten.")] = False,
) -> UndoPlan:
    """The matching writes that are still in effect, newest first. This changes nothing."""
    return await client.undo_plan(**dict(filters), run=run, call=call, force=force)


@router.post(
    "/undos",
    responses={
        202: {"model": UndoJob, "description": "The undo goes on. `Location` is the address of its progress."},
        409: {"model": Problem, "description": "The plan has changed."},
        **documented(404, 413),
    },
)
async def start_undo(body: StartUndo, client: ClientDep, caller: CallerDep, response: Response) -> UndoJob:
    """Undo the matching writes. It is safe to repeat. Needs `approve`."""
    caller.need("approve", "undo writes")
    plan = await client.undo_plan(**body.model_dump(exclude={"plan"}))
    if body.plan not in (None, plan.id):
        # The plan also changes while it is carried out, so this may be a repeat of the request that started it.
        with contextlib.suppress(RunNotFound):
            return _started(await client.undo_status(body.plan or ""), response)
        raise ApiError(409, "Nothing was undone, because the plan has changed. Read the plan again.")
    for effect in plan.effects:
        if not effect.obstacle:
            await need_roles_to_undo(client, caller, effect.run, only=effect.call)
    return _started(await client.undo(plan, by=caller.name), response)


@router.get("/undos/{id}", dependencies=VIEW, responses=documented(404))
async def show_undo(
    id: Segment,
    client: ClientDep,
    wait: Annotated[float, Query(ge=0, le=300, description="The most seconds to wait.")] = 0,
) -> UndoJob:
    """The progress of an undo. With `wait`, the reply waits up to that many seconds while the undo is `running`."""
    return await client.undo_status(id, wait=wait)


@router.post("/undos/{id}/stop", responses=documented(404))
async def stop_undo(id: Segment, client: ClientDep, caller: CallerDep) -> UndoJob:
    """Make an undo leave the rest of its plan. Needs `approve`."""
    caller.need("approve", "stop an undo")
    return await client.stop_undo(id)


@router.post("/resume", dependencies=VIEW, responses=documented(413))
async def resume_all(body: ResumeAll, client: ClientDep, caller: CallerDep) -> dict[str, Receipt]:
    """Resume the matching runs, and give each one's receipt. Needs `view`, and for each run what a message needs."""
    caller.need("start", "resume runs")

    async def resume(run: str) -> Receipt:
        try:
            return await client.resume(await run_to_direct(client, caller, run, "resume"), by=caller.name)
        except ApiError as error:
            return Receipt(status="ignored", reason=error.detail)

    filters = Filters(**body.model_dump(exclude={"stop_reason"}))
    return await resume_matching(internals(client), filters, body.stop_reason, resume)


def _started(job: UndoJob, response: Response) -> UndoJob:
    if job.status != "ended":
        response.status_code, response.headers["Location"] = 202, f"/api/undos/{job.id}"
    return job
