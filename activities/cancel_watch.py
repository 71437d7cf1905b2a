"""Makes a run's model calls heartbeat often once the run has concluded, so that they learn of their cancellation."""

from typing import Any

from temporalio import workflow
from temporalio.worker import ExecuteWorkflowInput, Interceptor, WorkflowInboundInterceptor

from surefoot.activities.supervision import expect_cancel
from surefoot.core.entries import Concluded, Entry
from surefoot.core.names import WORKFLOW
from surefoot.core.state import State


class CancelWatch(Interceptor):
    """This affects only this process. An activity on another worker sees the cancel at its next heartbeat."""

    def workflow_interceptor_class(self, input: object) -> type[WorkflowInboundInterceptor]:
        return _Inbound


class _Inbound(WorkflowInboundInterceptor):
    async def execute_workflow(self, input: ExecuteWorkflowInput) -> Any:
        if workflow.info().workflow_type == WORKFLOW:
            workflow.instance().journal.listeners.append(_on_entry)
        return await super().execute_workflow(input)


def _on_entry(_: State, entry: Entry) -> None:
    if isinstance(entry, Concluded) and not workflow.unsafe.is_replaying():
        expect_cancel(workflow.info().run_id)
