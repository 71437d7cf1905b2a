"""The workflow's part in standing approvals. A worker counts each use, inside the activity that makes the write."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

from temporalio import workflow

from surefoot.core import messages as m
from surefoot.core.agent_spec import Timing
from surefoot.core.base import digest
from surefoot.core.calls import Failure
from surefoot.core.entries import Answered, StandingApplied
from surefoot.core.masking import masked_arguments
from surefoot.core.standing import Grant, StandingApproval, StandingQuery, StandingTerms
from surefoot.core.state import Call, GuardState
from surefoot.workflows.guard.activities import Activities
from surefoot.workflows.guard.approvals import nested_defaults
from surefoot.workflows.guard.ask_details import ApprovalNeeded, allows_standing
from surefoot.workflows.guard.journal import Journal
from surefoot.workflows.guard.patches import patched

_TIMING = Timing(timeout=15, attempts=2, backoff=1)


@dataclass
class StandingApprovals:
    journal: Journal
    state: GuardState
    activities: Activities
    _granted: list[Grant] = field(default_factory=list)
    _granted_at_last_search: dict[str, int] = field(default_factory=dict)
    _tried: dict[str, list[str]] = field(default_factory=dict)

    async def grant(self, call: Call, terms: StandingTerms, answer: Answered) -> Answered | str:
        """Store the standing approval. Returns the answer to record, or why the ask stays open."""
        state, request, role = self.state, self.state.request, self.state.asks[answer.ask].approver
        id = f"sa-{digest(state.nonce, answer.ask, answer.by, terms.model_dump(mode='json'))[:16]}"
        since = min(max(answer.sent_at or 0, state.asks[answer.ask].opened_at), workflow.time())
        approval = StandingApproval(
            id=id,
            agent=state.agent,
            tool=call.tool,
            tool_version=call.version,
            terms=terms,
            fixed=terms.fixed(masked_arguments(state, call.tool, call.arguments)),
            role=role,
            by=answer.by,
            run=state.run,
            call=call.id,
            tenant=request.tenant,
            user=request.user,
            environment=state.environment,
            started_by=request.by,
            granted_at=datetime.fromtimestamp(since, UTC),
            expires_at=datetime.fromtimestamp(since + terms.seconds, UTC),
        )
        key = self._query(call, role).keys[terms.covers]
        grant = Grant(approval=approval, key=key, fixed_digest=digest(id, terms.fixed(call.arguments)))
        summary = f"{call.id}: grant the standing approval {id}"
        report = await self.activities.run(m.GRANT_STANDING, grant, m.Report, _TIMING, summary, cancel_on_stop=False)
        if failure := report if isinstance(report, Failure) else report.failure:
            return (
                f"The database did not confirm the standing approval, and the ask is still open. {failure.message} "
                f"Try again, or approve only this call. If {id} is listed later, you can revoke it."
            )
        self._granted.append(grant)
        return answer.model_copy(update={"standing_approval": id, "standing": terms})

    async def apply(self, call: Call, need: ApprovalNeeded) -> None:
        """Look for a standing approval that covers a call which would otherwise be asked about."""
        if not (self._may_apply(call, need) and patched("standing-approvals", call.id)):
            return
        self._granted_at_last_search[call.id] = len(self._granted)
        query, summary = self._query(call, need.role), f"{call.id}: its standing approvals"
        report = await self.activities.run(m.FIND_STANDING, query, m.Report, _TIMING, summary)
        if isinstance(report, m.Report) and (found := report.result.value):
            self._tried[call.id] = [*query.tried, found["id"]]
            self.journal.record(StandingApplied(call=call.id, role=need.role, **found))

    def was_granted_for(self, call: Call, need: ApprovalNeeded) -> bool:
        """Whether a standing approval that this run granted after its last search covers the call."""
        newer = self._granted[self._granted_at_last_search.get(call.id, 0) :]
        return any(each.covers(self._query(call, need.role)) for each in newer) and self._may_apply(call, need)

    def _may_apply(self, call: Call, need: ApprovalNeeded) -> bool:
        # If a person's approval is no longer valid, or the call's evidence has changed, a person decides again.
        is_undecided = call.approval is None or (bool(call.approval.standing_ended) and not call.approval.lapsed)
        return is_undecided and allows_standing(self.journal.state, call, need)

    def _query(self, call: Call, role: str | None) -> StandingQuery:
        state, tool = self.state, self.state.definition(call)
        same = digest(state.agent, state.request.tenant, state.environment, call.tool, call.version)
        same = digest(same, nested_defaults(tool), call.risk)
        return StandingQuery(
            keys={
                "run": digest(same, "run", state.run, state.nonce),
                "user": digest(same, "user", state.request.user),
                "tenant": same,
            },
            arguments=call.arguments,
            role=role,
            not_by=[] if tool.self_approval else state.requesters,
            tried=self._tried.get(call.id, []),
        )
