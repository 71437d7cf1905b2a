"""Starts a run as a child of a user's workflow. Their histories replay this code, so never change its commands."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from temporalio import workflow
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue, WorkflowIDReusePolicy
from temporalio.exceptions import ApplicationError, ChildWorkflowError, TerminatedError

with workflow.unsafe.imports_passed_through():
    from pydantic_core import from_json

    from surefoot.core.base import compact_json
    from surefoot.core.names import AGENT_NAME, PAYLOAD_MARKER, WORKFLOW, id_problem, task_queue
    from surefoot.core.request import request_from


@dataclass(frozen=True)
class Ending:
    """How a run ended. `answer` is text, or plain JSON where the agent has an output type."""

    run: str
    status: Literal["ok", "stopped", "failed"]
    answer: Any = None
    stop_reason: str | None = None
    stop_detail: str | None = None


async def run_agent(
    agent: str,
    goal: str,
    *,
    id: str | None = None,
    input: Any = None,
    user: str | None = None,
    tenant: str | None = None,
    role: str | None = None,
    by: str | None = None,
    allow: Sequence[str] | None = None,
    forbid: Sequence[str] = (),
    environment: str | None = None,
    model: str | None = None,
) -> Ending:
    """In a workflow: run the named agent as a child, and wait until it ends. The options are those of `Client.start`.

    A run that stops or fails also returns an `Ending`. If the caller is cancelled, the run is cancelled too, and the
    cancellation is raised once the run's writes in progress have finished.
    """
    if not isinstance(agent, str) or not AGENT_NAME.fullmatch(agent):
        raise refusal(f"{agent!r} is not an agent's name. Pass the name as a string.")
    run = f"{agent[:40]}-{workflow.uuid4().hex[:12]}" if id is None else id
    if problem := id_problem(run) if isinstance(run, str) else f"The run id {run!r} is not a string. Pass one.":
        raise refusal(problem)
    request = _request(
        input,
        goal=goal,
        user=user,
        tenant=tenant,
        role=role,
        by=by,
        allow=allow,
        forbid=forbid,
        environment=environment,
        model=model,
    )
    child = asyncio.create_task(
        workflow.execute_child_workflow(
            WORKFLOW,
            request,
            id=run,
            task_queue=task_queue(agent),
            result_type=RawValue,
            id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
            # The default terminates the child, perhaps in the middle of a write.
            parent_close_policy=workflow.ParentClosePolicy.REQUEST_CANCEL,
        )
    )
    try:
        await workflow.wait_condition(child.done)
    except asyncio.CancelledError:
        # A cancelled run still returns a result, so awaiting the child directly would hide the caller's cancellation.
        child.cancel()
        child.add_done_callback(lambda done: done.cancelled() or done.exception())
        await workflow.wait_condition(child.done)
        raise
    return _ending(run, child)


def _request(given: Any, **fields: Any) -> RawValue:
    """The request as JSON. It is encoded here, because the user's converter may use any other format."""
    try:
        request = request_from(given, **fields)
    except ValueError as error:
        raise refusal(str(error)) from None
    body = compact_json(request.model_dump(mode="json", exclude_defaults=True))
    return RawValue(Payload(metadata={"encoding": b"json/plain", PAYLOAD_MARKER: b"1"}, data=body.encode()))


def _ending(run: str, child: "asyncio.Task[RawValue]") -> Ending:
    try:
        said = from_json(child.result().payload.data)
    except ChildWorkflowError as error:
        if isinstance(error.cause, TerminatedError):
            return Ending(run, "stopped", stop_reason="terminated", stop_detail="It was closed from outside.")
        if not (isinstance(error.cause, ApplicationError) and error.cause.details):
            raise
        said = error.cause.details[0]
    return Ending(run, said["status"], said.get("answer"), said.get("stop_reason"), said.get("stop_detail"))


def refusal(message: str) -> ApplicationError:
    # Any other error would have Temporal retry the caller's workflow task for ever.
    return ApplicationError(message, type="invalid_request", non_retryable=True)
