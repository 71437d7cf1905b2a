"""Deletes a workflow as Temporal's retention does."""

import asyncio

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.service import RPCError, RPCStatusCode


async def delete_workflow(temporal, workflow_id):
    """Delete a closed workflow, with the executions that it rolled over from, and wait until all are gone."""
    handle = temporal.get_workflow_handle(workflow_id)
    executions = [(await _retried(handle.describe)).run_id]
    while True:
        history = await _retried(temporal.get_workflow_handle(workflow_id, run_id=executions[0]).fetch_history)
        if not (previous := history.events[0].workflow_execution_started_event_attributes.continued_execution_run_id):
            break
        executions.insert(0, previous)
    for execution in executions:
        request = DeleteWorkflowExecutionRequest(
            namespace=temporal.namespace,
            workflow_execution=WorkflowExecution(workflow_id=workflow_id, run_id=execution),
        )
        await _retried(temporal.workflow_service.delete_workflow_execution, request)
    for execution in executions:
        while await _retried(temporal.get_workflow_handle(workflow_id, run_id=execution).describe):
            await asyncio.sleep(0.2)


async def _retried(call, *arguments):
    """Repeat the call for as long as the server is away. None if the workflow does not exist."""
    while True:
        try:
            return await call(*arguments)
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND:
                return None
            await asyncio.sleep(0.5)
