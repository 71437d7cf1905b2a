"""Checks that run before an activity. They need a Temporal client, because a workflow cannot read other workflows."""

import asyncio
from typing import Any

from temporalio import activity, workflow
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError
from temporalio.worker import (
    ActivityInboundInterceptor,
    ExecuteActivityInput,
    ExecuteWorkflowInput,
    Interceptor,
    WorkflowInboundInterceptor,
)

from surefoot.activities.failures import failure, final
from surefoot.activities.host import Host
from surefoot.client.ancestors import stopped_ancestor
from surefoot.client.chain import describe, later_workflows
from surefoot.core import messages as m
from surefoot.core.bulk_undo import UNDO_HOOKS_QUERY
from surefoot.core.errors import SurefootError
from surefoot.core.names import UNDOABLE_TOOLS_QUERY, next_workflow
from surefoot.core.signals import Cancel


class RunChecks(Interceptor):
    def __init__(self, host: Host) -> None:
        self._undoable = [name for name, tool in host.agent_spec.tools.items() if tool.child or "undo" in tool.hooks]
        self._undo_hooks = {
            name: [each for each in hook.names if each not in ("ctx", "result")]
            for name in self._undoable
            if (tool := host.tool(name, None)) and (hook := tool.hooks.get("undo"))
        }

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        return _BeforeActivity(next)

    def workflow_interceptor_class(self, input: object) -> type[WorkflowInboundInterceptor]:
        undoable, undo_hooks = self._undoable, self._undo_hooks

        class Inbound(WorkflowInboundInterceptor):
            async def execute_workflow(self, input: ExecuteWorkflowInput) -> Any:
                # Answer with this worker's tools, because a closed run's own spec may be from an earlier deploy.
                workflow.set_query_handler(UNDOABLE_TOOLS_QUERY, lambda: undoable)
                workflow.set_query_handler(UNDO_HOOKS_QUERY, lambda: undo_hooks)
                return await super().execute_workflow(input)

        return Inbound


class _BeforeActivity(ActivityInboundInterceptor):
    async def execute_activity(self, input: ExecuteActivityInput) -> Any:
        info, message = activity.info(), input.args[0] if input.args else None
        if isinstance(message, m.IntakeRequest) and not (message.refresh or message.id_checked):
            await _refuse_used_id(info.workflow_id or "")
        is_call = isinstance(message, m.Invocation) and info.activity_type == m.activity_for("call")
        if is_call and message and message.settle is not None and (refusal := await _refuse_write(info)):
            return refusal
        try:
            return await super().execute_activity(input)
        except asyncio.CancelledError:
            if not ((details := activity.cancellation_details()) and details.not_found):
                raise
            # The run has closed or been erased. The SDK would log this cancel as a warning, with a traceback.
            raise ApplicationError(
                "Nothing waits for this attempt any more.", type="cancelled", category=ApplicationErrorCategory.BENIGN
            ) from None


async def _refuse_used_id(run: str) -> None:
    """Temporal allows an id again once its first workflow is deleted, although RUN~2 may still hold that run."""
    temporal = activity.client()
    for name in dict.fromkeys([next_workflow(run), *(row.id for row in await later_workflows(temporal, run))]):
        if await describe(temporal, name):
            problem = f"The run id {run!r} belongs to an earlier run, which goes on as {name!r}. Choose another id."
            raise final(failure("refused", problem))


async def _refuse_write(info: activity.Info) -> m.Report | None:
    """Refuse a write if a parent was stopped. A cancel passes down level by level, so an approval can overtake it."""
    temporal, workflow_id = activity.client(), info.workflow_id or ""
    try:
        async with asyncio.timeout(info.heartbeat_timeout.total_seconds() / 2 if info.heartbeat_timeout else None):
            if (ancestor := await stopped_ancestor(temporal, workflow_id)) is None:
                return None
            await temporal.get_workflow_handle(workflow_id).signal(Cancel.name, {"by": ancestor})
    except (RPCError, SurefootError, TimeoutError) as error:
        problem = f"Could not check whether a run above this one was cancelled: {str(error) or 'timed out'}"
        return m.Report(failure=failure(m.WORKER_NOT_READY, problem))
    return m.Report(failure=failure("refused", f"It was not run, because the run {ancestor} was stopped first."))
