"""Runs reads, from the cache or from the tool, and reads a write's expired evidence again."""

from dataclasses import dataclass

from temporalio import workflow

from surefoot.core.base import truncate
from surefoot.core.calls import Failure, Proposal
from surefoot.core.entries import Attempted, Failed, Reread, Returned, Validated
from surefoot.core.evidence import difference, evidence_for
from surefoot.core.masking import describe_call, masked_result
from surefoot.core.state import Call, GuardState
from surefoot.workflows.guard.activities import Activities
from surefoot.workflows.guard.authorizer import CallAuthorizer
from surefoot.workflows.guard.journal import Journal
from surefoot.workflows.guard.refused import STOPPED, Refused


def cached(state: GuardState, call: Call, now: float) -> Call | None:
    """The earlier call whose result this read can reuse."""
    keep = state.definition(call).cache_for
    earlier = state.calls.get(state.cache.get(call.fingerprint, "")) if keep else None
    if not keep or not earlier or call.by_engine or (earlier.expires_at or float("inf")) <= now:
        return None
    return earlier if now - (earlier.started_at or 0) < keep else None


@dataclass
class Reads:
    journal: Journal
    state: GuardState
    activities: Activities
    authorizer: CallAuthorizer

    async def perform(self, call: Call) -> None:
        if (earlier := cached(self.state, call, workflow.time())) and earlier.result:
            reused = Returned(call=call.id, result=earlier.result, source="cache", expires_at=earlier.expires_at)
            self.journal.record(reused)
            return
        while not self.state.outcome:
            self.journal.record(Attempted(call=call.id))
            report = await self.activities.validate_result(call, await self.activities.run_read_only("call", call))
            if report.failure is None:
                fresh_for = self.state.definition(call).fresh_for
                expires_at = workflow.time() + fresh_for if fresh_for else None
                self.journal.record(
                    Returned(call=call.id, result=report.result, seconds=report.seconds, expires_at=expires_at)
                )
                return
            if not await self.authorizer.escalate(call, report.failure):
                raise Refused(report.failure)
            await self.authorizer.check(call)
        raise Refused(STOPPED)

    async def renew_evidence(self, write: Call) -> str | None:
        """Read the write's expired evidence again. Returns a description of what has changed, if anything has."""
        changes, renewed = [], False
        for name in list(write.rests_on):
            found = evidence_for(self.state, name)
            if found and found.call.result and (found.call.expires_at or float("inf")) <= workflow.time():
                before, after, renewed = found.call.result, (await self._reread(write, name, found.call)).result, True
                if after and after != before:
                    old, new = (masked_result(self.state, found.tool, each.value) for each in (before, after))
                    lines = difference(old, new) or ["a part that is secret, or too long to show, has changed"]
                    changes.append(f"In {describe_call(self.state, found.call)}, {'; '.join(lines[:10])}.")
        problem = truncate(f"The evidence has changed. {' '.join(changes)}", 2500) if changes else None
        if renewed:
            self.journal.record(Validated(what="evidence", call=write.id, problem=problem))
        return problem

    async def _reread(self, write: Call, name: str, old: Call) -> Call:
        id, reason = f"{write.id}r{len(write.reread) + 1}", f"Evidence {name} for {write.id} has expired."
        proposal = Proposal(id=id, tool=old.tool, arguments=old.arguments, reason=reason)
        self.journal.record(Reread(call=write.id, evidence=name, by=proposal))
        call = self.state.calls[id]
        try:
            await self.authorizer.admit(call)
            await self.authorizer.screen(call)
            await self.perform(call)
        except Refused as refused:
            self.journal.record(Failed(call=call.id, failure=refused.failure))
            if refused.failure.code in ("changed", "not_run"):
                raise
            message = f"Its evidence {name} has expired, and could not be read again: {refused.failure.message}"
            raise Refused(Failure(code="stale_evidence", message=message)) from None
        return call
