"""Reads: from the cache or from the tool, and again when a write's evidence has expired."""

from temporalio import workflow

from surefoot.core.base import truncate
from surefoot.core.entries import Attempted, Failed, Failure, Proposal, Reread, Returned, Validated
from surefoot.core.evidence import difference, evidence_for
from surefoot.core.masking import describe_call, masked_result
from surefoot.core.state import Call
from surefoot.workflows.guard import gate
from surefoot.workflows.guard.activities import STOPPED, Activities
from surefoot.workflows.guard.authorizer import CallAuthorizer
from surefoot.workflows.guard.journal import Journal
from surefoot.workflows.guard.refused import Refused


class Reads:
    def __init__(self, journal: Journal, dispatch: Activities, clearance: CallAuthorizer) -> None:
        self._journal = journal
        self._state = journal.state
        self._dispatch = dispatch
        self._clearance = clearance

    async def perform(self, call: Call) -> None:
        if (earlier := gate.cached(self._state, call, workflow.time())) and earlier.result:
            self._journal.record(
                Returned(call=call.id, result=earlier.result, source="cache", expires_at=earlier.expires_at)
            )
            return
        while not self._state.outcome:
            self._journal.record(Attempted(call=call.id))
            report = await self._dispatch.validated(call, await self._dispatch.consult("call", call))
            if report.failure is None:
                lasts = self._state.agent_spec.tools[call.tool].fresh_for
                expires_at = workflow.time() + lasts if lasts else None
                self._journal.record(
                    Returned(call=call.id, result=report.result, seconds=report.seconds, expires_at=expires_at)
                )
                return
            if not await self._clearance.unblocked(call, report.failure):
                raise Refused(report.failure)
            await self._clearance.check(call)
        raise Refused(STOPPED)

    async def renew(self, write: Call) -> str | None:
        """Read again whatever the write rests on that has expired, and say what has changed."""
        changes, renewed = [], False
        for name in list(write.rests_on):
            found = evidence_for(self._state, name)
            if found and found.call.result and (found.call.expires_at or float("inf")) <= workflow.time():
                before, after, renewed = found.call.result, (await self._reread(write, name, found.call)).result, True
                if after and after != before:
                    old, new = (masked_result(self._state, found.tool, each.value) for each in (before, after))
                    lines = difference(old, new) or ["a part that is secret, or too long to show, has changed"]
                    changes.append(f"In {describe_call(self._state, found.call)}, {'; '.join(lines[:10])}.")
        problem = truncate(f"The evidence has changed. {' '.join(changes)}", 2500) if changes else None
        if renewed:
            self._journal.record(Validated(what="evidence", call=write.id, problem=problem))
        return problem

    async def _reread(self, write: Call, name: str, old: Call) -> Call:
        reason = f"Evidence {name} for {write.id} has expired."
        again = Proposal(
            id=f"{write.id}r{len(write.reread) + 1}", tool=old.tool, arguments=old.arguments, reason=reason
        )
        self._journal.record(Reread(call=write.id, evidence=name, by=again))
        call = self._state.calls[again.id]
        try:
            await self._clearance.screen(call)
            await self.perform(call)
        except Refused as refused:
            self._journal.record(Failed(call=call.id, failure=refused.failure))
            if refused.failure.code in ("changed", "not_run"):
                raise
            message = f"Its evidence {name} has expired, and could not be read again: {refused.failure.message}"
            raise Refused(Failure(code="stale_evidence", message=message)) from None
        return call
