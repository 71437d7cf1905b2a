"""Makes writes and undos. This is the only place where either is retried, by the rules in `retries.py`."""

from dataclasses import dataclass, field

from temporalio import workflow

from surefoot.core.calls import Action, Failure
from surefoot.core.entries import (
    Attempted,
    CapExceeded,
    Held,
    HoldEnded,
    OutcomeUnknown,
    Returned,
    StandingEnded,
    Undone,
    Validated,
)
from surefoot.core.evidence import expired_evidence
from surefoot.core.messages import OVER_CAP, PAUSED, STANDING_ENDED, WORKER_NOT_READY, LimitKey
from surefoot.core.state import Call, GuardState
from surefoot.workflows.guard import retries
from surefoot.workflows.guard.activities import NO_PERMIT, Activities
from surefoot.workflows.guard.approvals import preview_warning
from surefoot.workflows.guard.ask_details import ApprovalNeeded
from surefoot.workflows.guard.authorizer import CallAuthorizer
from surefoot.workflows.guard.claims import Claims, TakeoverNeedsApproval
from surefoot.workflows.guard.controls import Controls
from surefoot.workflows.guard.journal import Journal
from surefoot.workflows.guard.patches import patched
from surefoot.workflows.guard.rate_limits import PermitWait
from surefoot.workflows.guard.reads import Reads
from surefoot.workflows.guard.reconciler import Reconciler
from surefoot.workflows.guard.refused import STOPPED, Refused, if_withdrawn, refuse_if
from surefoot.workflows.guard.reply_wait import ReplyWait
from surefoot.workflows.guard.skipping import outdated

# A check or a reading of evidence that is older than this is made again before the write.
_RECHECK_SECONDS = 5.0


@dataclass
class Writes:
    journal: Journal
    state: GuardState
    activities: Activities
    authorizer: CallAuthorizer
    reconciler: Reconciler
    claims: Claims
    reads: Reads
    controls: Controls
    reply_wait: ReplyWait
    waiting_for_permit: set[str] = field(default_factory=set)
    _deferred_refusals: dict[str, Failure] = field(default_factory=dict)

    async def perform(self, call: Call, *, waited: bool) -> None:
        """Make an approved write, and verify it."""
        try:
            if self.state.outcome:
                raise Refused(STOPPED)
            began = workflow.time()
            waited |= await self._take_claim(call)
            if waited:
                await self._recheck(call, evidence_read_at=began)
            while failure := await self.run_attempts("do", call):
                if not await self.authorizer.escalate(call, failure):
                    raise Refused(failure)
                await self._recheck(call)
        except Refused:
            await self.claims.report(call)
            raise
        await self.claims.report(call)
        await self.verify(call)

    async def release(self, call: Call) -> None:
        """Release the `once` key and the share of the caps of a call that ends with no result."""
        if call.claim and not call.in_effect:
            await self.claims.report(call)
        await self.controls.release_share(call)

    async def run_attempts(self, action: Action, call: Call) -> Failure | None:
        """Returns None if the write or undo happened, or why it did not. It never returns while that is unknown."""
        tool = self.state.definition(call)
        number = 0
        while True:
            if action == "do" and self.state.outcome and not call.unknown_cause:
                return STOPPED
            if (failure := await self._attempt_when_permitted(action, call)) is None:
                return None
            number += failure.code != PAUSED
            if failure.needs_result and await self.reconciler.replace_result("undo", call, failure):
                continue
            attempt = retries.FailedAttempt(action, failure, number, self._is_unconfirmed(call, failure))
            step = retries.next_step(tool, call, attempt)
            wait = failure.retry_after or retries.policy_for(tool, action).timing.delay_after(number)
            if call.unknown_cause:
                await self.claims.report(call)
                if step == "resend" and await self._may_resend(action, call, wait):
                    continue
                if (finding := await self.reconciler.settle(action, call)) is None:
                    return None
                failure = finding.failure
                retrying = retries.retries_after_reconcile(tool, attempt, failure, by_person=finding.by_person)
                step = "retry" if retrying else "fail"
            if step == "fail":
                return failure
            await self.activities.sleep(wait, f"Wait to try {call.id} again", cancel_on_stop=action == "do")
            if action == "do":
                await self._recheck(call)

    async def verify(self, call: Call) -> None:
        hook = self.state.definition(call).hooks.get("verify")
        if hook is None or (hook.needs_result and not await self.reconciler.ensure_result("verify", call)):
            return
        report = await self.activities.run_read_only("verify", call)
        while report.failure and report.failure.needs_result:
            if await self.reconciler.replace_result("verify", call, report.failure):
                report = await self.activities.run_read_only("verify", call)
            elif call.unverifiable or self.state.outcome:
                return
            else:
                break
        if report.failure != STOPPED:
            problem = report.failure.message if report.failure else None
            self.journal.record(Validated(what="verify", call=call.id, problem=problem, seconds=report.seconds))

    async def _take_claim(self, call: Call) -> bool:
        """Returns True if this had to wait, for another run or for a person."""
        has_asked = False
        while True:
            try:
                return await self.claims.take(call) or has_asked
            except TakeoverNeedsApproval:
                await self.authorizer.approve(call, await self.authorizer.approval_needed(call))
                has_asked = True

    async def _recheck(self, call: Call, evidence_read_at: float = 0) -> None:
        """After a wait, the check must still pass and the evidence must be unchanged. Both can take time themselves."""
        if (refusal := self._deferred_refusals.pop(call.id, None)) and patched("remember-changed-evidence", call.id):
            raise Refused(refusal)
        await self.authorizer.check(call)
        checked_at = workflow.time()
        try:
            if checked_at - evidence_read_at > _RECHECK_SECONDS and (change := await self.reads.renew_evidence(call)):
                raise Refused(Failure(code="evidence_changed", message=change))
            # Refuse, and do not ask again: an approver's edit could change the `once` key that the write holds.
            is_due = call.approval and not call.unknown_cause and checked_at - evidence_read_at > _RECHECK_SECONDS
            if is_due and await self.authorizer.preview(call):
                raise Refused(Failure(code="preview_changed", message=preview_warning(call)))
        except Refused as refused:
            # The write's first attempt may have caused the change. Refuse later, if that attempt did not happen.
            if call.unknown_cause:
                self._deferred_refusals[call.id] = refused.failure
            raise
        if workflow.time() - checked_at > _RECHECK_SECONDS:
            await self.authorizer.check(call)

    async def _may_resend(self, action: Action, call: Call, wait: float) -> bool:
        """Wait, and check again. The check may fail only because the first attempt succeeded, so this never refuses."""
        summary = f"Wait to try {call.id} again, under the same key"
        await self.activities.sleep(wait, summary, cancel_on_stop=action == "do")
        if action == "undo":
            return True
        try:
            if expired_evidence(self.state, call, workflow.time()) and patched("reread-before-retry", call.id):
                await self._recheck(call)
            else:
                await self.authorizer.check(call)
        except Refused:
            return False
        return self.state.outcome is None

    async def _attempt_when_permitted(self, action: Action, call: Call) -> Failure | None:
        """Wait before recording `Attempted`, so that a cancel during the wait cannot mark the write unknown."""
        wait, deferrals, limited = PermitWait(self.state), 0, self.state.definition(call).limited
        while action == "undo" or await self._wait_for_permit(call, wait, limited=limited, deferred=deferrals > 0):
            failure = await self._attempt(action, call)
            if failure == NO_PERMIT:
                # The permit expired, or a deploy added the limit after the run began.
                limited = True
            elif failure and call.held:
                if failure.code == PAUSED and call.unknown_cause and "reconcile" in self.state.definition(call).hooks:
                    # The outcome of the earlier attempt need not stay unknown for as long as the pause lasts.
                    self.journal.record(HoldEnded(call=call.id))
                    return failure
                deferrals += 1
                await self.controls.wait_while_held(call, failure, deferrals)
                wait = PermitWait(self.state)
            elif failure and failure.code in (OVER_CAP, STANDING_ENDED) and not call.unknown_cause:
                await self._ask_before_attempt(call, failure)
                wait, deferrals = PermitWait(self.state), deferrals + 1
            elif failure and failure.code == WORKER_NOT_READY:
                wait, deferrals = PermitWait(self.state), deferrals + 1
                await self.activities.wait_for_worker(failure, deferrals, cancel_on_stop=action == "do")
            else:
                return failure
        return STOPPED

    async def _ask_before_attempt(self, call: Call, failure: Failure) -> None:
        """The worker found that the write exceeds a cap, or that its standing approval has ended."""
        if failure.code == OVER_CAP and not (call.over_cap and call.over_cap.ask_for):
            raise Refused(failure)
        need, arguments = await self.authorizer.approval_needed(call), call.arguments
        need = need or ApprovalNeeded(roles=self.state.definition(call).approver_roles)
        await self.authorizer.standing.apply(call, need)
        await self.authorizer.approve(call, need)
        if call.arguments != arguments:
            # The edited call may have another `once` key.
            await self.claims.report(call)
            await self._take_claim(call)

    async def _wait_for_permit(self, call: Call, wait: PermitWait, *, limited: bool, deferred: bool) -> bool:
        began = workflow.time()
        try:
            refuse_if(if_withdrawn(call))
            self.waiting_for_permit.add(call.id)
            waited = limited and await wait.acquire(LimitKey(kind="tool", name=call.tool, call=call.id))
            self.waiting_for_permit.discard(call.id)
            if not self.state.outcome and (waited or deferred or workflow.time() - began > _RECHECK_SECONDS):
                await self._recheck(call)
            # A write with an unknown outcome cannot be withdrawn, so it has no reply to wait for.
            while self._overlaps("do") or (not call.unknown_cause and await self.reply_wait.wait(call)):
                await workflow.wait_condition(lambda: not self._overlaps("do"))
                refuse_if(if_withdrawn(call))
                await self._recheck(call)
            refuse_if(STOPPED if self.state.outcome else if_withdrawn(call) or outdated(self.state, call))
        except Refused:
            await wait.release()
            # If an earlier attempt has an unknown outcome, it must be reconciled before the call can be refused.
            if call.unknown_cause:
                return False
            raise
        return True

    def _overlaps(self, action: Action) -> bool:
        """A named undo and a write must not run at once. A sub-agent's call does not count: it can take days."""
        running = (call for call in self.state.calls.values() if call.in_flight and not call.children)
        return bool(self.state.undos) and any((call.effect == "undoing") != (action == "undo") for call in running)

    async def _attempt(self, action: Action, call: Call) -> Failure | None:
        while action == "undo" and self._overlaps(action):
            await workflow.wait_condition(lambda: not self._overlaps(action))
        self.journal.record(Attempted(call=call.id, action=action))
        report = await self.activities.attempt(action, call)
        if report.held and patched("pauses-and-caps", call.id):
            self.journal.record(Held(call=call.id, reason=report.held.message))
            return report.held
        if report.over_cap and patched("pauses-and-caps", call.id):
            self.journal.record(CapExceeded(call=call.id, over_cap=report.over_cap))
            return Failure(code=OVER_CAP, message=report.over_cap.message)
        if report.standing_ended:
            self.journal.record(StandingEnded(call=call.id, reason=report.standing_ended))
            return Failure(code=STANDING_ENDED, message=report.standing_ended)
        if action == "do":
            report = await self.activities.validate_result(call, report)
        if (failure := report.failure) is None:
            done = Returned(call=call.id, result=report.result) if action == "do" else Undone(call=call.id)
            self.journal.record(done.model_copy(update={"seconds": report.seconds}))
            return None
        attempt = retries.FailedAttempt(action, failure, unconfirmed=self._is_unconfirmed(call, failure))
        entry = retries.entry_for(self.state.definition(call), call, attempt, report.deadline or workflow.time())
        details = {"still_running": report.still_running} if isinstance(entry, OutcomeUnknown) else {}
        self.journal.record(entry.model_copy(update={"seconds": report.seconds} | details))
        if failure.code == "fatal":
            await self.authorizer.escalate(call, failure)
        return failure

    def _is_unconfirmed(self, call: Call, failure: Failure) -> bool:
        several_requests = not self.state.definition(call).single_request
        return failure.inferred and several_requests and patched("inferred-status", call.id)
