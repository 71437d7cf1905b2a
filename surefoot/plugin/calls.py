"""Calls a guard's tool from a user's workflow. Their histories replay this code, so never change its commands."""

import math
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue, RetryPolicy

from surefoot.plugin.child import refusal

with workflow.unsafe.imports_passed_through():
    from pydantic_core import from_json, to_json

    from surefoot.client.calls import Outcome
    from surefoot.core.messages import CALL_FOR_WORKFLOW
    from surefoot.core.names import AGENT_NAME, PAYLOAD_MARKER, task_queue

# Each attempt fails while the call is pending. Retries add nothing to history, so the wait can last for months.
_UNTIL_IT_ENDS = RetryPolicy(initial_interval=timedelta(seconds=1), maximum_interval=timedelta(seconds=15))


async def call_tool(
    guard: str,
    tool: str,
    arguments: Mapping[str, Any] | None = None,
    *,
    run: str | None = None,
    key: str | None = None,
    user: str | None = None,
    role: str | None = None,
    tenant: str | None = None,
    goal: str | None = None,
    reason: str = "",
    wait: float | None = None,
) -> Outcome:
    """In a workflow: call a guard's tool, and wait until the call ends. The options are those of `Client.call`.

    With no `key`, each use is a new call, and a replay or a retry is the same call. If the workflow is cancelled, the
    call goes on: cancel its `run` to stop it.
    """
    if not isinstance(guard, str) or not AGENT_NAME.fullmatch(guard):
        raise refusal(f"{guard!r} is not a guard's name. Pass the name as a string.")
    if wait is not None and not (isinstance(wait, int | float) and 0 <= wait < math.inf):
        raise refusal(f"The call has wait={wait!r}. Pass 0 or more seconds, or None to wait for ever.")
    key = workflow.uuid4().hex if key is None else key
    call = {"guard": guard, "tool": tool, "arguments": arguments, "run": run, "key": key, "reason": reason}
    try:
        body = to_json(call | {"user": user, "role": role, "tenant": tenant, "goal": goal, "wait": wait})
    except ValueError as error:
        raise refusal(f"The arguments cannot be sent as JSON ({error}). Use plain values.") from None
    reply: RawValue = await workflow.execute_activity(
        CALL_FOR_WORKFLOW,
        RawValue(Payload(metadata={"encoding": b"json/plain", PAYLOAD_MARKER: b"1"}, data=body)),
        task_queue=task_queue(guard),
        result_type=RawValue,
        start_to_close_timeout=timedelta(seconds=(wait or 0) + 60),
        heartbeat_timeout=timedelta(seconds=20),
        retry_policy=_UNTIL_IT_ENDS,
        summary=f"Call {guard}",
    )
    said = from_json(reply.payload.data)
    if "problem" in said:
        raise refusal(said["problem"])
    return Outcome.model_validate(said)
