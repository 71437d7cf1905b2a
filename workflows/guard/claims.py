"""`once=`: a write is made once across runs, because only one workflow can be open under one id."""

import contextlib

from temporalio import workflow
from temporalio.exceptions import FailureError, WorkflowAlreadyStartedError

from surefoot.core import messages as m
from surefoot.core.agent_spec import Timing
from surefoot.core.base import Json, compact_json, digest, truncate
from surefoot.core.entries import Claim, Claimed, EarlierWrite, Failure, RepeatFound
from surefoot.core.masking import Mask, masked_arguments, masked_result
from surefoot.core.memo import markdown_literal
from surefoot.core.state import Call
from surefoot.workflows.guard import gate
from surefoot.workflows.guard.activities import STOPPED, Activities
from surefoot.workflows.guard.journal import Journal
from surefoot.workflows.guard.patches import patched
from surefoot.workflows.guard.refused import Refused

_READING = Timing(timeout=30, attempts=5, backoff=1)
_TRIES = 20
_TOLD = {
    "running": "is making this write now",
    "unknown": "attempted this write, and whether it happened is not yet known",
    "done": "has already made this write",
}


@workflow.defn(name=m.CLAIM_WORKFLOW, sandboxed=False)
class ClaimWorkflow:
    """Open while its write is under way or unknown, and for `keep` seconds from when it is done or unconfirmed."""

    @workflow.init
    def __init__(self, holding: m.ClaimStatus) -> None:
        self._holding = holding

    @workflow.run
    async def run(self, holding: m.ClaimStatus) -> m.ClaimStatus:
        await workflow.wait_condition(lambda: self._holding.state in ("done", "unconfirmed", "released"))
        if self._holding.state != "released":
            with contextlib.suppress(TimeoutError):
                await workflow.wait_condition(
                    lambda: self._holding.state == "released", timeout=holding.keep, timeout_summary="Hold the key"
                )
        return self._holding

    @workflow.signal(name=m.CLAIM_SIGNAL)
    def report(self, holding: m.ClaimStatus) -> None:
        self._holding = holding


class TakeoverNeedsApproval(Exception):
    """The key belongs to an unconfirmed write, and no person has yet approved a second attempt."""


class Claims:
    def __init__(self, journal: Journal, dispatch: Activities) -> None:
        self._journal = journal
        self._state = journal.state
        self._dispatch = dispatch

    async def refuse_if_taken(self, call: Call) -> None:
        """Look at the call's key without claiming it, so that nobody is asked about a write that cannot run."""
        if self._keyed(call) and not gate.stub(self._state, call) and patched("look-at-claim-before-ask", call.id):
            name, _ = await self._claim_id(call)
            await self._holder(call, name)

    async def take(self, call: Call) -> bool:
        """Claim the call's key, or refuse the call and say who holds it. True if that meant waiting for another run."""
        if self._keyed(call) is None:
            return False
        name, summary = await self._claim_id(call)
        for tries in range(_TRIES):
            if self._state.outcome:
                raise Refused(STOPPED)
            try:
                child = await workflow.start_child_workflow(
                    m.CLAIM_WORKFLOW,
                    self._holding(call),
                    id=name,
                    parent_close_policy=workflow.ParentClosePolicy.ABANDON,
                    cancellation_type=workflow.ChildWorkflowCancellationType.ABANDON,
                    static_summary=markdown_literal(Mask(self._state).text(summary)),
                )
            except WorkflowAlreadyStartedError:
                if (other := await self._holder(call, name)).state == "unconfirmed":
                    if not call.approval or call.approval.repeat_of != call.repeat_of:
                        raise TakeoverNeedsApproval from None
                    released = other.model_copy(update={"state": "released"})
                    await _signal(Claim(workflow=name, execution=other.execution), released)
            else:
                # Another run may terminate it once it is released. Unread, that would be logged as an error.
                child.add_done_callback(lambda done: done.cancelled() or done.exception())
                claim = Claim(workflow=name, execution=child.first_execution_run_id or "")
                self._journal.record(Claimed(call=call.id, claim=claim))
                return tries > 0
        raise Refused(Failure(code="already_done", message="Other runs keep claiming this same write."))

    async def report(self, call: Call) -> None:
        """Tell the claim how its write stands. It is released only when the write is known not to stand."""
        if call.claim is None:
            return
        holding = self._holding(call)
        if not call.in_effect:
            holding = holding.model_copy(update={"state": "unconfirmed" if call.unconfirmed else "released"})
        await _signal(call.claim, holding)
        if not call.in_effect:
            self._journal.record(Claimed(call=call.id, claim=None))

    async def _claim_id(self, call: Call) -> tuple[str, str]:
        """The id of the workflow that holds the call's key, and a summary for it."""
        holder = self._keyed(call) or call
        edited = call.arguments if call.approval and call.approval.edited else {}
        shared = {name: edited.get(name, value) for name, value in holder.arguments.items()}
        keyed = await self._dispatch.consult("once", holder, arguments=None if holder is call else shared)
        if keyed.failure:
            raise Refused(keyed.failure)
        key, scope = keyed.result.value, self._state.agent_spec.scope
        # A key that was made from a secret field may not spell it as the field did, so no mask would find it.
        about = "" if self._state.agent_spec.tools[holder.tool].secret_arguments else f" for {key}"
        prefix, summary = f"surefoot.once{'/' if scope else ''}{scope}~{holder.tool}~", f"Once: {holder.tool}{about}"
        if keyed.identity is None or not patched("canonical-once-keys", call.id):
            return prefix + digest(key), summary
        # 0.1 claimed the key as it was spelt, and such a claim may still be held.
        await self._holder(call, prefix + digest(key))
        return prefix + keyed.identity, summary

    def _keyed(self, call: Call) -> Call | None:
        """The call whose key this one takes. A fallback makes the same write, so it takes the first tool's."""
        first = self._keyed(self._state.calls[call.fallback_for]) if call.fallback_for else None
        return first or (call if "once" in self._state.agent_spec.tools[call.tool].hooks else None)

    async def _holder(self, call: Call, name: str) -> m.ClaimStatus:
        """Read the claim. This refuses the call unless the key is free, or its write is unconfirmed."""
        other = await self._dispatch.run(
            m.READ_CLAIM, Claim(workflow=name), m.ClaimStatus, _READING, "Who holds the key?"
        )
        if isinstance(other, Failure):
            unread = Failure(code="already_done", message=f"Another run holds this write's key. {other.message}")
            raise Refused(STOPPED if other == STOPPED else unread)
        if other.state == "unconfirmed":
            earlier = EarlierWrite(run=other.run, call=other.call, unconfirmed=True)
            if earlier != call.repeat_of:
                self._journal.record(RepeatFound(call=call.id, earlier=earlier))
        elif other.state != "released":
            message = (
                f"Run {other.run} {_TOLD[other.state]}, as its call {other.call}, with {compact_json(other.arguments)}."
            )
            if other.result is not None:
                message += f" Its result was {compact_json(other.result)}."
            raise Refused(Failure(code="already_done", message=message))
        return other

    def _holding(self, call: Call) -> m.ClaimStatus:
        """Masked here: other runs read it, and they cannot tell which of this run's values are secret."""
        state, mask = self._state, Mask(self._state)
        return m.ClaimStatus(
            run=state.run,
            call=call.id,
            keep=state.agent_spec.tools[(self._keyed(call) or call).tool].once_for or 1,
            state="unknown" if call.effect == "unknown" else "done" if call.in_effect else "running",
            arguments=_brief(mask.value(masked_arguments(state, call.tool, call.arguments))),
            result=_brief(mask.value(masked_result(state, call.tool, call.result.value))) if call.result else None,
        )


async def _signal(claim: Claim, holding: m.ClaimStatus) -> None:
    # Addressed to one execution, because after it ends the id may be another run's.
    handle = workflow.get_external_workflow_handle(claim.workflow, run_id=claim.execution)
    with contextlib.suppress(FailureError):
        await handle.signal(m.CLAIM_SIGNAL, holding)


def _brief(value: Json) -> Json:
    text = compact_json(value)
    return value if len(text) <= 2000 else truncate(text, 2000)
