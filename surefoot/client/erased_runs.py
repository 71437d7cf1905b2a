"""Remembers that a guard's run was erased. Without its history, a call that is sent again would write again."""

import contextlib

from temporalio.client import Client as Temporal
from temporalio.exceptions import WorkflowAlreadyStartedError

from surefoot.client.chain import describe
from surefoot.core.base import digest
from surefoot.core.errors import RunIdTaken

# No worker serves this workflow type or task queue. The workflow stays open, so Temporal's retention never deletes it.
_MARKER = "surefoot-erased"


async def mark_erased(temporal: Temporal, run: str) -> None:
    with contextlib.suppress(WorkflowAlreadyStartedError):
        await temporal.start_workflow(_MARKER, id=_marker_id(run), task_queue=_MARKER)


async def refuse_if_erased(temporal: Temporal, run: str) -> None:
    if await describe(temporal, _marker_id(run)):
        raise RunIdTaken(
            f"The run {run!r} was erased with its user's data, so it takes no calls. A call that it made is not made "
            "again. For a new call, use another key and another run id."
        )


def _marker_id(run: str) -> str:
    return f"surefoot.erased~{digest(run)}"
