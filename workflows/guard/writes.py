"""Writes and undos: never twice without someone deciding so."""

from itertools import count

from temporalio import workflow

from surefoot.core.entries import Action, Attempted, Failure, NotApplied, OutcomeUnknown, Returned, Undone, Validated
from surefoot.core.evidence import expired_evidence
from surefoot.core.messages import WORKER_NOT_READY, LimitKey, Report
from surefoot.core.state import Call
from surefoot.workflows.guard.activities import NOT_BEGUN, STOPPED, Activities
from surefoot.workflows.guard.authorizer import CallAuthorizer
from surefoot.workflows.guard.claims import Claims, TakeoverNeedsApproval
from surefoot.workflows.guard.journal import Journal
from surefoot.workflows.guard.patches import patched
from surefoot.workflows.guard.rate_limits import PermitWait
from surefoot.workflows.guard.reads import Reads
from surefoot.workflows.guard.reconciler import Reconciler
from surefoot.workflows.guard.refused import Refused

_A_MOMENT = 5.0


class Writes:
    def __init__(
        self,
        journal: Journal,
        dispatch: Activities,
        clearance: CallAuthorizer,
        settlement: Reconciler,
        claims: Claims,
        reads: Reads,
    ) -> None:
        self._journal = journal
        self._state = journal.state
        self._dispatch = dispatch
        self._clearance = clearance
        self._settlement = settlement
        self._claims = claims
        self._reads = reads
        self._lost_evidence: dict[str, Failure] = {}

    async def perform(self, call: Call, *, waited: bool) -> None:
        """Make an approved write and verify it. Raises `Refused` once it is certain that nothing changed."""
        try:
            if self._state.outcome:
                raise Refused(STOPPED)
            began = workflow.time()
            waited |= await self._take_claim(call)
            if waited:
                await self._recheck(call, renewed_at=began)
            while failure := await self.carry_out("do", call):
                if not await self._clearance.unblocked(call, failure):
                    raise Refused(failure)
                await self._recheck(call)
        except Refused:
            await self._claims.report(call)
            raise
        await self._claims.report(call)
        await self.verify(call)

    async def _take_claim(self, call: Call) -> bool:
        """True if that meant waiting, for another run or for a person."""
        for asks in count():
            try:
                return await self._claims.take(call) or asks > 0
            except TakeoverNeedsApproval:
                await self._clearance.approve(call, await self._clearance.need(call))
        raise AssertionError

    async def carry_out(self, action: Action, call: Call) -> Failure | None:
        """Attempt it until it has happened (None) or is known not to have (why not). It never returns in doubt."""
        card = self._state.agent_spec.tools[call.tool]
        policy = card if action == "do" else card.hooks.get("undo", card)
        for attempt in count(1):
            if action == "do" and self._state.outcome and not call.unknown_cause:
                return STOPPED
            failure = await self._attempt_until_begun(action, call)
            if failure is None:
                return None
            if failure.needs_result and await self._settlement.replace_result("undo", call, failure):
                continue
            more = attempt < policy.timing.attempts
            wait = failure.retry_after or policy.timing.pause(attempt)
            if call.unknown_cause:
                await self._claims.report(call)
                repeatable = more and policy.idempotent and failure.is_transient and not call.still_running
                if repeatable and await self._ready_to_repeat(action, call, wait):
                    continue
                cause = call.unknown_cause
                missed = await self._settlement.settle(action, call)
                if missed is None:
                    return None
                # A person who says that it did not happen has not said to do it now.
                more = more and not missed.by_person and failure.code != "fatal"
                # Once the write is known not to have happened, its HTTP status says what to do next.
                failure = cause if cause and cause.inferred and not missed.by_person else missed.failure
            elif self._unproven(call, failure) and not policy.idempotent:
                return failure
            if not (more and failure.is_transient):
                return failure
            await self._dispatch.pause(wait, f"Wait to try {call.id} again", cancel_on_stop=action == "do")
            if action == "do":
                await self._recheck(call)
        raise AssertionError

    async def verify(self, call: Call) -> None:
        hook = self._state.agent_spec.tools[call.tool].hooks.get("verify")
        if hook is None or (hook.needs_result and not await self._settlement.result_for("verify", call)):
            return
        report = await self._dispatch.consult("verify", call)
        while report.failure and report.failure.needs_result:
            if not await self._settlement.replace_result("verify", call, report.failure):
                break
            report = await self._dispatch.consult("verify", call)
        if report.failure != STOPPED and not (report.failure and report.failure.needs_result and call.unverifiable):
            problem = report.failure.message if report.failure else None
            self._journal.record(Validated(what="verify", call=call.id, problem=problem, seconds=report.seconds))

    async def _recheck(self, call: Call, renewed_at: float = 0) -> None:
        """After a wait, the check must still pass and the evidence must still hold. Each can be a wait itself."""
        if (lost := self._lost_evidence.pop(call.id, None)) and patched("remember-changed-evidence", call.id):
            raise Refused(lost)
        await self._clearance.check(call)
        checked_at = workflow.time()
        if checked_at - renewed_at > _A_MOMENT:
            await self._renew_evidence(call)
        if workflow.time() - checked_at > _A_MOMENT:
            await self._clearance.check(call)

    async def _renew_evidence(self, call: Call) -> None:
        try:
            if change := await self._reads.renew(call):
                raise Refused(Failure(code="evidence_changed", message=change))
        except Refused as refused:
            # The write's own first attempt may be the change. If it turns out not to be, the refusal applies then.
            if call.unknown_cause:
                self._lost_evidence[call.id] = refused.failure
            raise

    def _unproven(self, call: Call, failure: Failure) -> bool:
        """Whether only an HTTP status says that nothing changed. The tool's earlier requests may have succeeded."""
        single = self._state.agent_spec.tools[call.tool].single_request
        return failure.inferred and not single and patched("inferred-status", call.id)

    async def _attempt_until_begun(self, action: Action, call: Call) -> Failure | None:
        """Waits come between the journal's attempts, so nothing that befalls the run during one leaves a doubt."""
        wait, holds = PermitWait(self._state), 0
        limited = self._state.agent_spec.tools[call.tool].limited
        while action == "undo" or await self._cleared(call, wait, limited=limited, held=holds > 0):
            failure = await self._attempt(action, call)
            if failure == NOT_BEGUN:
                # Its turn lapsed, or the limit is newer than the run.
                limited = True
            elif failure and failure.code == WORKER_NOT_READY:
                wait, holds = PermitWait(self._state), holds + 1
                await self._dispatch.hold(failure, holds, cancel_on_stop=action == "do")
            else:
                return failure
        return STOPPED

    async def _cleared(self, call: Call, wait: PermitWait, *, limited: bool, held: bool) -> bool:
        began = workflow.time()
        try:
            waited = limited and await wait.for_turn(LimitKey(kind="tool", name=call.tool, call=call.id))
            if not self._state.outcome and (waited or held or workflow.time() - began > _A_MOMENT):
                await self._recheck(call)
            if self._state.outcome:
                raise Refused(STOPPED)
        except Refused:
            await wait.give_up()
            # An earlier attempt that is in doubt must be settled, whatever bars this one.
            if call.unknown_cause:
                return False
            raise
        return True

    async def _attempt(self, action: Action, call: Call) -> Failure | None:
        self._journal.record(Attempted(call=call.id, action=action))
        report = await self._dispatch.attempt(action, call)
        if action == "do":
            report = await self._dispatch.validated(call, report)
        failure = report.failure
        if failure is None and action == "do":
            self._journal.record(Returned(call=call.id, result=report.result, seconds=report.seconds))
        elif failure is None:
            self._journal.record(Undone(call=call.id, seconds=report.seconds))
        else:
            self._record_failure(action, call, failure, report)
            if failure.code == "fatal":
                await self._clearance.unblocked(call, failure)
        return failure

    def _record_failure(self, action: Action, call: Call, failure: Failure, report: Report) -> None:
        card, unproven = self._state.agent_spec.tools[call.tool], self._unproven(call, failure)
        can_reconcile = ("reconcile" if action == "do" else "undo_reconcile") in card.hooks
        if failure.changed_nothing and not call.unknown_cause and not (unproven and can_reconcile):
            self._journal.record(
                NotApplied(call=call.id, action=action, failure=failure, unconfirmed=unproven, seconds=report.seconds)
            )
            return
        # If a retry is refused, the outcome is still unknown: the service may be refusing because the first succeeded.
        sent_nothing = failure.changed_nothing and not unproven
        self._journal.record(
            OutcomeUnknown(
                call=call.id,
                action=action,
                failure=call.unknown_cause if call.unknown_cause and failure.changed_nothing else failure,
                settles_at=0 if sent_nothing else (report.deadline or workflow.time()) + card.settle,
                still_running=report.still_running,
                seconds=report.seconds,
            )
        )

    async def _ready_to_repeat(self, action: Action, call: Call, wait: float) -> bool:
        """Whether an idempotent write may go again. Its check can fail just because the first attempt landed."""
        await self._dispatch.pause(
            wait, f"Wait to try {call.id} again, under the same key", cancel_on_stop=action == "do"
        )
        if action == "undo":
            return True
        try:
            if expired_evidence(self._state, call, workflow.time()) and patched("reread-before-retry", call.id):
                await self._recheck(call)
            else:
                await self._clearance.check(call)
        except Refused:
            return False
        return self._state.outcome is None
