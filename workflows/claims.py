"""`once=`: a write is made once across runs, because only one workflow can be open under one id."""

import contextlib

from temporalio import workflow
from temporalio.exceptions import FailureError, WorkflowAlreadyStartedError

from surefoot.contracts import messages as m
from surefoot.contracts.base import Json, clip, compact, digest
from surefoot.contracts.contract import Timing
from surefoot.contracts.entries import Claim, Claimed, Failure
from surefoot.contracts.masking import Mask, shown_arguments, shown_result
from surefoot.contracts.memo import literal
from surefoot.contracts.state import Call
from surefoot.workflows.clearance import Refused
from surefoot.workflows.dispatch import STOPPED, Dispatch
from surefoot.workflows.journal import Journal

_READING = Timing(timeout=30, attempts=5, backoff=1)
_TRIES = 20
_TOLD = {
    "running": "is making this write now",
    "unknown": "attempted this write, and whether it happened is not yet known",
    "done": "has already made this write",
}


@workflow.defn(name=m.CLAIM_WORKFLOW, sandboxed=False)
class ClaimWorkflow:
    """Open while its write is under way or unknown, and for `keep` seconds from when it is done."""

    @workflow.init
    def __init__(self, holding: m.Holding) -> None:
        self._holding = holding

    @workflow.run
    async def run(self, holding: m.Holding) -> m.Holding:
        await workflow.wait_condition(lambda: self._holding.state in ("done", "released"))
        if self._holding.state == "done":
            with contextlib.suppress(TimeoutError):
                await workflow.wait_condition(
                    lambda: self._holding.state == "released", timeout=holding.keep, timeout_summary="Hold the key"
                )
        return self._holding

    @workflow.signal(name=m.CLAIM_SIGNAL)
    def report(self, holding: m.Holding) -> None:
        self._holding = holding


class Claims:
    def __init__(self, journal: Journal, dispatch: Dispatch) -> None:
        self._journal = journal
        self._state = journal.state
        self._dispatch = dispatch

    async def take(self, call: Call) -> bool:
        """Claim the call's key, or refuse the call and say who holds it. True if that meant waiting for another run."""
        holder = self._keyed(call)
        if holder is None:
            return False
        edited = call.arguments if call.approval and call.approval.edited else {}
        shared = {name: edited.get(name, value) for name, value in holder.arguments.items()}
        keyed = await self._dispatch.consult("once", holder, arguments=None if holder is call else shared)
        if keyed.failure:
            raise Refused(keyed.failure)
        key = keyed.result.value
        scope = self._state.contract.scope
        name = f"surefoot.once{'/' if scope else ''}{scope}~{holder.tool}~{digest(key)}"
        # A key that was made from a secret field may not spell it as the field did, so no mask would find it.
        about = "" if self._state.contract.cards[holder.tool].secret_arguments else f" for {key}"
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
                    static_summary=literal(Mask(self._state).text(f"Once: {holder.tool}{about}")),
                )
            except WorkflowAlreadyStartedError:
                await self._refuse_if_held(name)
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
        if not call.standing:
            holding = holding.model_copy(update={"state": "released"})
        # Addressed to the very execution that was taken: after it expires, the id may be another run's.
        claim = workflow.get_external_workflow_handle(call.claim.workflow, run_id=call.claim.execution)
        with contextlib.suppress(FailureError):
            await claim.signal(m.CLAIM_SIGNAL, holding)
        if holding.state == "released":
            self._journal.record(Claimed(call=call.id, claim=None))

    def _keyed(self, call: Call) -> Call | None:
        """The call whose key this one takes. A fallback makes the same write, so it takes the first tool's."""
        first = self._keyed(self._state.calls[call.fallback_for]) if call.fallback_for else None
        return first or (call if "once" in self._state.contract.cards[call.tool].hooks else None)

    async def _refuse_if_held(self, name: str) -> None:
        other = await self._dispatch.run(m.READ_CLAIM, Claim(workflow=name), m.Holding, _READING, "Who holds the key?")
        if isinstance(other, Failure):
            unread = Failure(code="already_done", message=f"Another run holds this write's key. {other.message}")
            raise Refused(STOPPED if other == STOPPED else unread)
        if other.state != "released":
            message = (
                f"Run {other.run} {_TOLD[other.state]}, as its call {other.call}, with {compact(other.arguments)}."
            )
            if other.result is not None:
                message += f" Its result was {compact(other.result)}."
            raise Refused(Failure(code="already_done", message=message))

    def _holding(self, call: Call) -> m.Holding:
        """Masked here: other runs read it, and they cannot tell which of this run's values are secret."""
        state, mask = self._state, Mask(self._state)
        return m.Holding(
            run=state.run,
            call=call.id,
            keep=state.contract.cards[(self._keyed(call) or call).tool].once_for or 1,
            state="unknown" if call.effect == "unknown" else "done" if call.standing else "running",
            arguments=_brief(mask.value(shown_arguments(state, call.tool, call.arguments))),
            result=_brief(mask.value(shown_result(state, call.tool, call.result.value))) if call.result else None,
        )


def _brief(value: Json) -> Json:
    text = compact(value)
    return value if len(text) <= 2000 else clip(text, 2000)
