"""Deletes what a plan lists. Every step is safe to repeat."""

import asyncio
import contextlib
import time
from datetime import UTC, datetime

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.client import Client as Temporal
from temporalio.common import WorkflowIDConflictPolicy

from surefoot.client.chain import describe, ignore_not_found
from surefoot.client.claims import claim_status
from surefoot.client.erased_runs import mark_erased
from surefoot.client.erasure.plan import Plan
from surefoot.client.erasure.search import Execution
from surefoot.core.errors import SurefootError
from surefoot.core.messages import CLAIM_WORKFLOW, ERASED, ClaimStatus
from surefoot.storage.payloads import store_of
from surefoot.storage.references import References

DELETE_SECONDS = 300.0
_CLAIM_MARGIN_SECONDS = 5.0


async def remove_from_temporal(temporal: Temporal, plan: Plan) -> None:
    # Keys come first, so that each one holds at every moment.
    for run in plan.guard_runs:
        await mark_erased(temporal, run)
    for claim in plan.claims:
        await _replace_claim(temporal, claim, in_effect=claim.id in plan.in_effect)
    for schedule in plan.schedules:
        with ignore_not_found():
            await temporal.get_schedule_handle(schedule).delete()
    for each in plan.executions:
        execution = WorkflowExecution(workflow_id=each.workflow, run_id=each.id)
        request = DeleteWorkflowExecutionRequest(namespace=temporal.namespace, workflow_execution=execution)
        with ignore_not_found():
            await temporal.workflow_service.delete_workflow_execution(request, retry=True)
    await _wait_until_deleted(temporal, plan.executions)


async def _replace_claim(temporal: Temporal, claim: Execution, *, in_effect: bool) -> None:
    """Give the key to a claim that has no content, for the time that the old claim had left."""
    described = await describe(temporal, claim.workflow, claim.id)
    if described is None or described.close_time:
        return
    status, ends_at = await claim_status(temporal, claim.workflow, claim.id)
    # A run that was terminated may not have told its claim how the write ended.
    state = status.state if ends_at or status.state == "released" else "done" if in_effect else "released"
    left = ends_at - time.time() if ends_at else status.keep
    if state == "released":
        return
    if left < _CLAIM_MARGIN_SECONDS:  # Let it end. Otherwise the start below could replace another run's new claim.
        await asyncio.sleep(left)
        return
    await temporal.start_workflow(
        CLAIM_WORKFLOW,
        ClaimStatus(run=ERASED, call="", keep=left, state=state),
        id=claim.workflow,
        task_queue=described.task_queue,
        id_conflict_policy=WorkflowIDConflictPolicy.TERMINATE_EXISTING,
    )


async def _wait_until_deleted(temporal: Temporal, executions: list[Execution]) -> None:
    """Temporal deletes in the background, and only once it has finished its own tasks for a workflow."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(DELETE_SECONDS) as deadline:
            for each in executions:
                while await describe(temporal, each.workflow, each.id) or await _is_listed(temporal, each):
                    await asyncio.sleep(0.25)
                deadline.reschedule(asyncio.get_running_loop().time() + DELETE_SECONDS)
            return
    raise SurefootError(
        f"Temporal has not deleted the workflows after {DELETE_SECONDS:g} seconds, so the erasure is not complete. "
        "Erase again, to finish it."
    )


async def _is_listed(temporal: Temporal, execution: Execution) -> bool:
    """The list has its own copy of a workflow's memo."""
    return (await temporal.count_workflows(f"RunId = '{execution.id}'")).count > 0


async def remove_results(temporal: Temporal, names: list[str], before: datetime) -> int:
    """Delete those of the results that nothing else refers to. Returns how many were kept."""
    store = store_of(temporal)
    others = References(temporal, store, set(names) & await asyncio.to_thread(store.names))
    if not others.stored:
        return 0
    await others.gather(datetime.now(UTC))
    # A result that was stored again after `before` belongs to a run that has not recorded it yet.
    deleted = [name for name in others.stored - others.found if await asyncio.to_thread(store.delete, name, before)]
    return len(others.stored) - len(deleted)
