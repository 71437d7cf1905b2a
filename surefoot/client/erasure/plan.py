"""What an erasure must delete. The plan is saved first, because a run that is half deleted can no longer be read."""

import asyncio

from temporalio.client import Client as Temporal

from surefoot.client.chain import ignore_not_found
from surefoot.client.erasure.search import Execution, Found
from surefoot.client.reader import RunHistory
from surefoot.core.base import Record
from surefoot.core.messages import CLAIM_WORKFLOW
from surefoot.core.notices import NOTICE_WORKFLOW
from surefoot.storage import file_copies
from surefoot.storage.payloads import store_of
from surefoot.storage.references import References


class Plan(Record):
    """It holds only ids and counts."""

    tenants: list[str | None]
    runs: list[str]
    guard_runs: list[str]
    """The runs of guards that made a write."""
    executions: list[Execution]
    claims: list[Execution]
    in_effect: list[str]
    """The claims, by execution id, whose write is in effect."""
    schedules: list[str]
    results: list[str]
    file_copies: list[str]
    memories: int


async def make_plan(temporal: Temporal, found: Found, histories: list[RunHistory]) -> Plan:
    store = store_of(temporal)
    references = References(temporal, store, await asyncio.to_thread(store.names))
    executions = {each for run in found.runs.values() for each in run}
    claims = {
        Execution(workflow=call.claim.workflow, id=call.claim.execution): call.in_effect
        for history in histories
        for call in history.calls.values()
        if call.claim and call.own
    }
    for execution in list(executions):
        handle = temporal.get_workflow_handle(execution.workflow, run_id=execution.id)
        with ignore_not_found():
            async for event in handle.fetch_history_events():
                await references.mark_message(event)
                child = event.child_workflow_execution_started_event_attributes
                started = Execution(workflow=child.workflow_execution.workflow_id, id=child.workflow_execution.run_id)
                if child.workflow_type.name == CLAIM_WORKFLOW:
                    claims.setdefault(started, False)
                elif child.workflow_type.name == NOTICE_WORKFLOW:
                    executions.add(started)
    # The record may hold entries whose history Temporal's retention has deleted.
    for history in histories:
        await references.mark("".join(entry.model_dump_json() for entry in history.entries).encode())
    keys = [history.state.key(call, "do") for history in histories for call in history.calls.values() if call.effect]
    return Plan(
        tenants=list(found.tenants),
        runs=sorted(found.runs),
        guard_runs=[each.state.run for each in histories if each.state.request.guard and _has_written(each)],
        executions=[*executions, *found.schedulers, *claims],
        claims=list(claims),
        in_effect=[claim.id for claim, in_effect in claims.items() if in_effect],
        schedules=found.schedules,
        results=sorted(references.found),
        file_copies=list(map(file_copies.id_of, keys)),
        memories=found.memories,
    )


def _has_written(history: RunHistory) -> bool:
    return bool(history.state.effects or history.state.archive.effects)
