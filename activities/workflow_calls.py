"""Makes a call for `plugin.call_tool`. The activity runs on the guard's worker, so the user registers nothing."""

from collections.abc import Callable
from typing import Any

from pydantic_core import from_json, to_json
from temporalio import activity
from temporalio.api.common.v1 import Payload
from temporalio.client import Client as Temporal
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from surefoot.activities.supervision import heartbeating, interruptible
from surefoot.client.client import Client
from surefoot.core.errors import SurefootError, TemporalUnavailable
from surefoot.core.messages import CALL_FOR_WORKFLOW
from surefoot.core.names import PAYLOAD_MARKER
from surefoot.server.connection import Connection

_FIRST_WAIT = 20
# Each attempt that waits takes one of the worker's activity slots, which the guard's tools need too.
_MAX_WAITING = 20


def activities(temporal: Temporal) -> list[Callable[..., Any]]:
    client = Client(Connection(temporal, temporal.service_client.config.target_host, None, False))
    waiting: set[bytes] = set()

    @activity.defn(name=CALL_FOR_WORKFLOW)
    async def call_for_workflow(request: RawValue) -> RawValue:
        call, info = from_json(request.payload.data), activity.info()
        until_it_ends = call["wait"] is None
        if until_it_ends:
            may_wait = info.attempt == 1 and len(waiting) < _MAX_WAITING
            call |= {"wait": _FIRST_WAIT if may_wait else 0, "until_asked": True}
        waiting.add(info.task_token)
        try:
            with heartbeating():
                outcome = await interruptible(client.call(**call), call["wait"] + 50)
        except TemporalUnavailable:
            raise
        except SurefootError as error:
            return _reply({"problem": str(error)})
        finally:
            waiting.discard(info.task_token)
        if until_it_ends and outcome.status == "pending":
            raise ApplicationError("The call is pending.", category=ApplicationErrorCategory.BENIGN)
        return _reply(outcome)

    return [call_for_workflow]


def _reply(value: object) -> RawValue:
    return RawValue(Payload(metadata={"encoding": b"json/plain", PAYLOAD_MARKER: b"1"}, data=to_json(value)))
