"""Reads a `once` claim from its history, which needs no worker."""

from temporalio.client import Client as Temporal

from surefoot.core.messages import ClaimStatus

FREE = ClaimStatus(run="", call="", keep=0, state="released")
_KEPT = ("done", "unconfirmed")


async def claim_status(temporal: Temporal, workflow: str, execution: str) -> tuple[ClaimStatus, float | None]:
    """The claim's newest status, and when the claim ends. That time is None until its write has ended."""
    status, done_at = FREE, None
    async for event in temporal.get_workflow_handle(workflow, run_id=execution).fetch_history_events():
        payloads = (
            event.workflow_execution_started_event_attributes.input.payloads
            or event.workflow_execution_signaled_event_attributes.input.payloads
        )
        if payloads:
            (status,) = await temporal.data_converter.decode(payloads, [ClaimStatus])
            done_at = done_at or (event.event_time.ToMilliseconds() / 1000 if status.state in _KEPT else None)
    return status, done_at and done_at + status.keep
