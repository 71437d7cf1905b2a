"""Runs the workflow's code over a history, to get its journal."""

from typing import Any

from temporalio import workflow
from temporalio.client import WorkflowHistory
from temporalio.converter import DataConverter
from temporalio.worker import ExecuteWorkflowInput, Interceptor, Replayer, WorkflowInboundInterceptor

from surefoot.core.entries import Entry
from surefoot.core.errors import SurefootError
from surefoot.storage.codec import Codec
from surefoot.storage.payloads import for_replay
from surefoot.workflows.run.agent_run import AgentRun


async def journal_of(history: WorkflowHistory, converter: DataConverter) -> list[Entry]:
    if isinstance(converter.payload_codec, Codec):
        converter.payload_codec.require_keys(history.events)
    capture, converter = _Capture(), for_replay(converter)
    # Debug mode turns off the deadlock detector, which on a busy machine would fail a read that is only slow.
    # With no build id, the SDK makes one by reading every loaded module from disk.
    replayer = Replayer(
        workflows=[AgentRun], data_converter=converter, interceptors=[capture], debug_mode=True, build_id="reader"
    )
    outcome = await replayer.replay_workflow(history, raise_on_replay_failure=False)
    if outcome.replay_failure or capture.run is None:
        raise SurefootError(
            f"The history of {history.workflow_id} does not replay with this version of Surefoot "
            f"({outcome.replay_failure}). Use the version that its worker has, or a newer one."
        )
    return capture.run.journal.entries


class _Capture(Interceptor):
    """A replay takes no queries, so this catches the workflow's instance instead."""

    run: AgentRun | None = None

    def workflow_interceptor_class(self, input: object) -> type[WorkflowInboundInterceptor]:
        capture = self

        class Inbound(WorkflowInboundInterceptor):
            async def execute_workflow(self, input: ExecuteWorkflowInput) -> Any:
                capture.run = workflow.instance()
                return await super().execute_workflow(input)

        return Inbound
