"""`once=`: a write is made once across runs, because only one workflow can be open under one id."""

import contextlib
from dataclasses import dataclass

from temporalio import workflow
from temporalio.exceptions import FailureError, WorkflowAlreadyStartedError

from surefoot.core import messages as m
from surefoot.core.agent_spec import Timing
from surefoot.core.base import Json, compact_json, digest, truncate
from surefoot.core.calls import Claim, EarlierWrite, Failure
from surefoot.core.entries import Claimed, RepeatFound
from surefoot.core.masking import Mask, masked_arguments, masked_result
from surefoot.core.memo import markdown_literal
from surefoot.core.state import Call, GuardState
from surefoot.workflows.guard.activities import Activities
from surefoot.workflows.guard.invocations import with_edits
from surefoot.workflows.guard.journal import Journal
from surefoot.workflows.guard.patches import patched
from surefoot.workflows.guard.refused import STOPPED, Refused

_READING = Timing(timeout=30, attempts=5, backoff=1)
_TRIES = 20
_STATUS_TEXT = {
    "running": "is making this write now",
    "unknown": "attempted this write, and whether it happened is not yet known",
    "done": "has already made this write",
}


@workflow.defn(name=m.CLAIM_WORKFLOW, sandboxed=False)
class ClaimWorkflow:
    """Stays open while its write is running or unknown, and then for `keep` seconds if it is done or unconfirmed."""

    @workflow.init
    def __init__(self, status: m.ClaimStatus) -> None:
        self._status = status

    @workflow.run
    async def run(self, status: m.ClaimStatus) -> m.ClaimStatus:
        await workflow.wait_condition(lambda: self._status.state in ("done", "unconfirmed", "released"))
        if self._status.state != "released":
            with contextlib.suppress(TimeoutError):
                await workflow.wait_condition(
                    lambda: self._status.state == "released", timeout=status.keep, timeout_summary="Hold the key"
                )
        return self._status

    @workflow.signal(name=m.CLAIM_SIGNAL)
    def report(self, status: m.ClaimStatus) -> None:
        self._status = status


class TakeoverNeedsApproval(Exception):
    """The key belongs to an unconfirmed write, and no person has yet approved a second attempt."""


@dataclass
class Claims:
    journal: Journal
    state: GuardState
    activities: Activities

    async def refuse_if_taken(self, call: Call) -> None:
        """Look at the call's key without claiming it, so that nobody is asked about a write that cannot run."""
        if self._key_owner(call) and not call.claim and patched("look-at-claim-before-ask", call.id):
            name, _ = await self._claim_id(call)
            await self._read_claim(call, name)

    async def take(self, call: Call) -> bool:
        """Claim the call's key, or refuse the call. Returns True if this had to wait for another run."""
        # A call that was resumed after a rollover may hold its key already.
        if self._key_owner(call) is None or call.claim:
            return False
        name, summary = await self._claim_id(call)
        for tries in range(_TRIES):
            if self.state.outcome:
                raise Refused(STOPPED)
            try:
                child = await workflow.start_child_workflow(
                    m.CLAIM_WORKFLOW,
                    self._status(call),
                    id=name,
                    parent_close_policy=workflow.ParentClosePolicy.ABANDON,
                    cancellation_type=workflow.ChildWorkflowCancellationType.ABANDON,
                    static_summary=markdown_literal(Mask(self.state).text(summary)),
                )
            except WorkflowAlreadyStartedError:
                if (other := await self._read_claim(call, name)).state == "unconfirmed":
                    if not call.approval or call.approval.repeat_of != call.repeat_of:
                        raise TakeoverNeedsApproval from None
                    released = other.model_copy(update={"state": "released"})
                    await _signal(Claim(workflow=name, execution=other.execution), released)
            else:
                # Another run may terminate a released claim. asyncio would log that exception if nobody read it.
                child.add_done_callback(lambda done: done.cancelled() or done.exception())
                claim = Claim(workflow=name, execution=child.first_execution_run_id or "")
                self.journal.record(Claimed(call=call.id, claim=claim))
                return tries > 0
        raise Refused(Failure(code="already_done", message="Other runs keep claiming this same write."))

    async def report(self, call: Call) -> None:
        """Send the write's state to its claim. The key is released only when the write is known not to be in effect."""
        if call.claim is None:
            return
        status = self._status(call)
        if not call.in_effect:
            status = status.model_copy(update={"state": "unconfirmed" if call.unconfirmed else "released"})
        await _signal(call.claim, status)
        if not call.in_effect:
            self.journal.record(Claimed(call=call.id, claim=None))

    async def _claim_id(self, call: Call) -> tuple[str, str]:
        """The id of the workflow that holds the call's key, and a summary for it."""
        owner = self._key_owner(call) or call
        arguments = None if owner is call else with_edits(owner, call)
        keyed = await self.activities.run_read_only("once", owner, arguments=arguments)
        if keyed.failure:
            raise Refused(keyed.failure)
        key, scope = keyed.result.value, self.state.agent_spec.scope
        # A key may hold a secret field in a changed form, which masking would not find. So such a key is not shown.
        about = "" if self.state.definition(owner).secret_arguments else f" for {key}"
        prefix, summary = f"surefoot.once{'/' if scope else ''}{scope}~{owner.tool}~", f"Once: {owner.tool}{about}"
        if tenant := self.state.request.tenant:
            prefix += f"{digest(tenant)[:32]}~"
        if keyed.identity is None or not patched("canonical-once-keys", call.id):
            return prefix + digest(key), summary
        # 0.1 claimed the key as it was spelt, and such a claim may still be held.
        await self._read_claim(call, prefix + digest(key))
        return prefix + keyed.identity, summary

    def _key_owner(self, call: Call) -> Call | None:
        """The call whose `once` hook gives the key. A fallback uses the key of the tool that it replaces."""
        first = self._key_owner(self.state.calls[call.fallback_for]) if call.fallback_for else None
        return first or (call if "once" in self.state.definition(call).hooks else None)

    async def _read_claim(self, call: Call, name: str) -> m.ClaimStatus:
        """Read the claim. This refuses the call unless the key is free, or its write is unconfirmed."""
        other = await self.activities.run(
            m.READ_CLAIM, Claim(workflow=name), m.ClaimStatus, _READING, "Who holds the key?"
        )
        if isinstance(other, Failure):
            unread = Failure(code="already_done", message=f"Another run holds this write's key. {other.message}")
            raise Refused(STOPPED if other == STOPPED else unread)
        if other.state == "unconfirmed":
            earlier = EarlierWrite(run=other.run, call=other.call, unconfirmed=True)
            if earlier != call.repeat_of:
                self.journal.record(RepeatFound(call=call.id, earlier=earlier))
        elif other.run == m.ERASED:
            raise Refused(Failure(code="already_done", message="A run that has since been erased made this write."))
        elif other.state != "released":
            arguments = compact_json(other.arguments)
            message = f"Run {other.run} {_STATUS_TEXT[other.state]}, as its call {other.call}, with {arguments}."
            if other.result is not None:
                message += f" Its result was {compact_json(other.result)}."
            raise Refused(Failure(code="already_done", message=message))
        return other

    def _status(self, call: Call) -> m.ClaimStatus:
        """The status is masked here, because the runs that read it cannot tell which of its values are secret."""
        state, mask = self.state, Mask(self.state)
        return m.ClaimStatus(
            run=state.run,
            call=call.id,
            keep=state.agent_spec.tools[(self._key_owner(call) or call).tool].once_for or 1,
            state="unknown" if call.effect == "unknown" else "done" if call.in_effect else "running",
            arguments=_shortened(mask.value(masked_arguments(state, call.tool, call.arguments))),
            result=_shortened(mask.value(masked_result(state, call.tool, call.result.value))) if call.result else None,
        )


async def _signal(claim: Claim, status: m.ClaimStatus) -> None:
    # The signal names one execution, because another run may reuse the workflow id after that execution ends.
    handle = workflow.get_external_workflow_handle(claim.workflow, run_id=claim.execution)
    with contextlib.suppress(FailureError):
        await handle.signal(m.CLAIM_SIGNAL, status)


def _shortened(value: Json) -> Json:
    text = compact_json(value)
    return value if len(text) <= 2000 else truncate(text, 2000)
