"""The workflow's part in pauses and caps. A worker enforces both, inside the activity that makes the write."""

import contextlib
from dataclasses import dataclass
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, WorkflowAlreadyStartedError

from surefoot.core import messages as m
from surefoot.core.agent_spec import Timing
from surefoot.core.calls import Failure
from surefoot.core.controls import PausableWrite
from surefoot.core.entries import CapExceeded, HoldEnded, ShareReleased
from surefoot.core.masking import Mask
from surefoot.core.memo import summary_line
from surefoot.core.state import Call, GuardState
from surefoot.workflows.guard.activities import Activities
from surefoot.workflows.guard.invocations import invocation_for
from surefoot.workflows.guard.journal import Journal
from surefoot.workflows.guard.refused import Refused

# Temporal's retries of an activity add nothing to history. These last for about a month, and for about two.
_KEEP_WAITING = RetryPolicy(maximum_attempts=100_000, backoff_coefficient=1)
_KEEP_RELEASING = RetryPolicy(maximum_attempts=100_000, maximum_interval=timedelta(seconds=60))
_RELEASE_TIMEOUT = timedelta(seconds=15)
_LOOKING = Timing(timeout=30, attempts=1, backoff=0)


@workflow.defn(name=m.RELEASE_WORKFLOW, sandboxed=False)
class ReleaseWorkflow:
    """Gives a share back once the database answers, so that the run need not wait for that."""

    @workflow.run
    async def run(self, key: str) -> None:
        await _release(key, _KEEP_RELEASING)


@dataclass
class Controls:
    journal: Journal
    state: GuardState
    activities: Activities

    async def wait_while_held(self, call: Call, failure: Failure, deferrals: int) -> None:
        """Wait until the write may be tried again, or the run concludes."""
        if failure.code != m.PAUSED:
            # The activity below sees only pauses, and may end at once. Back off, because each try adds to history.
            await self.activities.wait_for_worker(failure, deferrals, cancel_on_stop=True)
        if not self.state.outcome:
            tools = [each.tool for each in (call, *self.state.replaced_by(call))]
            write = PausableWrite(agents=self.state.agents, tools=tools, tenant=self.state.request.tenant)
            handle = workflow.start_activity(
                m.WAIT_WHILE_HELD,
                m.HeldWrite(write=write, reason=failure.message),
                start_to_close_timeout=timedelta(seconds=m.HELD_REJOIN_SECONDS),
                retry_policy=_KEEP_WAITING,
                summary=summary_line(f"{call.id} is held. {Mask(self.state).text(failure.message)}"),
            )
            await self.activities.was_cancelled(handle, cancel_on_stop=True, held=call)
        self.journal.record(HoldEnded(call=call.id))

    async def look_at_caps(self, call: Call) -> None:
        """Before an ask: refuse a call that cannot run, or let the one ask also say that a cap is exceeded."""
        if not (call.writes and self.state.is_capped(call)):
            return
        invocation = invocation_for(self.journal, "check", call, _LOOKING)
        report = await self.activities.run(m.LOOK_AT_CAPS, invocation, m.Report, _LOOKING, f"{call.id}: its caps")
        # If this check fails, the write's own reservation still enforces the cap.
        if isinstance(report, m.Report) and (over := report.over_cap):
            self.journal.record(CapExceeded(call=call.id, over_cap=over))
            if not over.ask_for:
                raise Refused(Failure(code=m.OVER_CAP, message=over.message))

    async def release_share(self, call: Call) -> None:
        """Give back the share of a write that is known not to be in effect. An unconfirmed write keeps its share."""
        if not call.has_share or call.in_effect or call.unconfirmed:
            return
        key = self.state.key(call, "do")
        try:
            await _release(key, RetryPolicy(maximum_attempts=1))
        except ActivityError:
            with contextlib.suppress(WorkflowAlreadyStartedError):
                await workflow.start_child_workflow(
                    m.RELEASE_WORKFLOW,
                    key,
                    id=f"surefoot.release~{key}",
                    parent_close_policy=workflow.ParentClosePolicy.ABANDON,
                    cancellation_type=workflow.ChildWorkflowCancellationType.ABANDON,
                )
        self.journal.record(ShareReleased(call=call.id))


async def _release(key: str, retries: RetryPolicy) -> None:
    await workflow.execute_activity(
        m.RELEASE_SHARE,
        key,
        start_to_close_timeout=_RELEASE_TIMEOUT,
        retry_policy=retries,
        summary="Give back a share of a cap",
    )
