"""Finds the workflows of a run: RUN, RUN~2, RUN~3 and so on. Retention or an operator may have deleted any of them."""

import contextlib
import re
from collections.abc import AsyncGenerator, Iterator
from dataclasses import dataclass
from typing import Any

from temporalio.api.common.v1 import WorkflowExecution as ExecutionId
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.workflowservice.v1 import GetWorkflowExecutionHistoryReverseRequest
from temporalio.client import Client as Temporal
from temporalio.client import WorkflowExecution, WorkflowExecutionDescription, WorkflowExecutionStatus
from temporalio.common import WorkflowIDReusePolicy
from temporalio.service import RPCError, RPCStatusCode

from surefoot.core.base import Json
from surefoot.core.errors import RunNotFound
from surefoot.core.memo import MEMO, Memo, markdown_literal, memo_for
from surefoot.core.names import ID_CHECKED, REOPENED, WORKFLOW, id_problem, next_workflow, run_of
from surefoot.core.names import number_of as number_of
from surefoot.core.restriction import RunOwner

# Temporal's SQL stores find nothing for a value with these characters, however they are escaped.
_NOT_IN_QUERIES = re.compile(r"""['"\\]""")

# Past this many workflows, a list finds the newest one sooner than a look-up of each.
_SHORT_CHAIN = 3
_NEWEST_ROWS = 10


@dataclass
class Chain:
    workflows: list[WorkflowExecutionDescription]
    """Oldest first, with no gap. Each starts from a checkpoint, so the workflows before a gap are not needed."""
    end_deleted: bool = False
    """The last workflow continued as new, and the new execution has been deleted."""
    cannot_reopen: str | None = None
    """Why no workflow may be started from this chain's state."""
    is_partial: bool = False
    """Temporal has earlier workflows too, which were not looked up."""


async def find_chains(temporal: Temporal, name: str, *, whole: bool = True) -> list[Chain]:
    """Usually there is one chain. If the id was reused while RUN~N remained, each run has its own, newest first.

    Without `whole`, a long chain may have only its last workflows, so that a long conversation is as quick as a short.
    """
    run = run_of(name)
    if id_problem(run):
        raise no_such_run(run)
    rest = f"{run}{REOPENED}{_SHORT_CHAIN + 1}"
    found = await consecutive(temporal, run, stop_at={rest})
    if len(found) == _SHORT_CHAIN and has_ended(found[-1]):
        if not whole and (end := await _end_of_chain(temporal, found, name)):
            return [end]
        found += await consecutive(temporal, rest)
    # Skip the list query where possible: it is slower than a look-up by id, and Temporal limits its rate.
    if found and not has_ended(found[-1]) and name == run and ID_CHECKED in found[0].raw_info.memo.fields:
        return [Chain(found)]
    known = {each.id: each for each in found}
    rows = await later_workflows(temporal, run)
    if not found:
        query = _id_between("WorkflowId", run, run)
        rows += [row async for row in temporal.list_workflows(query) if row.id == run]
        # A list can lag behind a workflow that has just been started.
        known |= {each.id: each for each in await consecutive(temporal, next_workflow(run))}
    without_current = set()
    for row in sorted(rows, key=lambda row: row.start_time, reverse=True):
        if row.id not in known:
            known |= {each.id: each for each in await consecutive(temporal, row.id, stop_at=set(known))}
        if row.id not in known and (earlier := await describe(temporal, row.id, row.run_id)):
            known[row.id] = earlier
            without_current.add(row.id)
    ours = [each for each in known.values() if each.workflow_type == WORKFLOW]
    if found and not ours:
        raise RunNotFound(f"{run!r} is a workflow of the type {found[0].workflow_type}, and not a Surefoot run.")
    if not ours:
        raise no_such_run(run)
    chains = _split(sorted(ours, key=lambda each: number_of(each.id)))
    for chain in chains:
        last = chain.workflows[-1]
        chain.end_deleted = last.id in without_current and not has_ended(last)
        if chain.end_deleted:
            chain.cannot_reopen = newest_is_deleted(last.id)
        elif (taken := next_workflow(last.id)) in known:
            chain.cannot_reopen = f"The run {run!r} cannot be reopened, because {taken!r} belongs to another run."
        elif number_of(name) > max(map(number_of, known)):
            chain.cannot_reopen = newest_is_deleted(name)
    return chains


async def _end_of_chain(temporal: Temporal, first: list[WorkflowExecutionDescription], name: str) -> Chain | None:
    """The last two workflows or more. None if anything is unusual, such as a deletion or an id that was used again."""
    run = run_of(name)
    # Temporal lists open workflows first, and then those that closed last.
    rows = temporal.list_workflows(_reopened_ids("WorkflowId", run), limit=_NEWEST_ROWS, page_size=_NEWEST_ROWS)
    highest = max([number_of(row.id) async for row in rows if run_of(row.id) == run], default=0)
    if highest - 1 <= len(first):
        return None
    end = await consecutive(temporal, f"{run}{REOPENED}{highest - 1}")
    is_one_run = all(each.workflow_type == WORKFLOW for each in first + end) and len(_split(first + end)) == 1
    is_usual = is_one_run and len(end) > 1 and number_of(name) <= number_of(end[-1].id)
    return Chain(end, is_partial=True) if is_usual else None


async def later_workflows(temporal: Temporal, run: str) -> list[WorkflowExecution]:
    """Every execution of RUN~2, RUN~3 and so on that Temporal lists."""
    rows = temporal.list_workflows(_reopened_ids("WorkflowId", run))
    return [row async for row in rows if run_of(row.id) == run and number_of(row.id) > 1]


async def deleted_successor(temporal: Temporal, workflow_id: str, closed_at: float) -> str | None:
    """Find a later workflow of the run that was deleted. Its sub-agents, claims or notices still name it as parent."""
    run = run_of(workflow_id)
    try:
        async for row in temporal.list_workflows(_reopened_ids("ParentWorkflowId", run)):
            parent = row.parent_id or ""
            later = number_of(parent) > number_of(workflow_id) and row.start_time.timestamp() > closed_at
            if run_of(parent) == run and later and not await describe(temporal, parent):
                return parent
    except RPCError as error:
        if error.status != RPCStatusCode.INVALID_ARGUMENT:  # Older servers cannot search by parent.
            raise
    return None


async def id_in_use(temporal: Temporal, run: str) -> bool:
    try:
        await find_chains(temporal, run)
    except RunNotFound:
        return False
    return True


async def start_workflow(
    temporal: Temporal,
    id: str,
    queue: str,
    input: Json,
    goal: str,
    *,
    label: str = "",
    started_at: float | None = None,
    **options: Any,
) -> None:
    """Start one workflow of a run. An id is never used twice: that raises WorkflowAlreadyStartedError."""
    await temporal.start_workflow(
        WORKFLOW,
        input,
        id=id,
        task_queue=queue,
        id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
        # The caller has checked that a new run's id is free, so the worker need not check it again.
        memo={MEMO: memo_for(goal, RunOwner.of_input(input), started_at)}
        | ({ID_CHECKED: True} if id == run_of(id) else {}),
        static_summary=markdown_literal(label + goal, 180),
        **options,
    )


@contextlib.contextmanager
def ignore_not_found() -> Iterator[None]:
    try:
        yield
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise


async def describe(
    temporal: Temporal, workflow_id: str, execution: str | None = None
) -> WorkflowExecutionDescription | None:
    with ignore_not_found():
        return await temporal.get_workflow_handle(workflow_id, run_id=execution).describe()
    return None


async def events_backwards(temporal: Temporal, workflow_id: str, page_size: int) -> AsyncGenerator[HistoryEvent]:
    """The workflow's history, newest event first. Events can be large, so choose a small page."""
    request = GetWorkflowExecutionHistoryReverseRequest(
        namespace=temporal.namespace, execution=ExecutionId(workflow_id=workflow_id), maximum_page_size=page_size
    )
    while True:
        page = await temporal.workflow_service.get_workflow_execution_history_reverse(request, retry=True)
        for event in page.history.events:
            yield event
        if not page.next_page_token:
            return
        request.next_page_token = page.next_page_token


async def read_memo(workflow: WorkflowExecution) -> Memo:
    return await workflow.memo_value(MEMO, Memo(goal=""), type_hint=Memo)


def has_ended(described: WorkflowExecution) -> bool:
    return described.status not in (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW)


def newest_is_deleted(workflow_id: str) -> str:
    return (
        f"The newest history of the run {run_of(workflow_id)!r}, in the workflow {workflow_id!r}, has been deleted. "
        "What remains is an older state, and going on from it could repeat a write or an undo. Start a new run."
    )


def id_starts_with(attribute: str, prefix: str) -> str:
    """A list query that may match more than was asked for, so the caller must check each row."""
    usable = _NOT_IN_QUERIES.split(prefix)[0]
    return f"{attribute} STARTS_WITH '{usable}'" if usable else f"WorkflowType = '{WORKFLOW}'"


async def consecutive(
    temporal: Temporal, workflow_id: str, stop_at: set[str] | None = None
) -> list[WorkflowExecutionDescription]:
    found = []
    while workflow_id not in (stop_at or ()) and (described := await describe(temporal, workflow_id)):
        found.append(described)
        if not has_ended(described):
            break
        workflow_id = next_workflow(workflow_id)
    return found


def _split(workflows: list[WorkflowExecutionDescription]) -> list[Chain]:
    chains = [Chain(workflows[:1])]
    for each in workflows[1:]:
        previous = chains[-1].workflows[-1]
        # It started before the previous workflow, so it belongs to another run.
        if each.start_time < previous.start_time:
            chains.append(Chain([each]))
        elif each.id == next_workflow(previous.id) and has_ended(previous):
            chains[-1].workflows.append(each)
        else:
            chains[-1].workflows = [each]
    return chains


def _reopened_ids(attribute: str, run: str) -> str:
    return _id_between(attribute, f"{run}{REOPENED}1", f"{run}{REOPENED}999999999")


def _id_between(attribute: str, first: str, last: str) -> str:
    """Query by range, because a range can use the database's index on ids and a prefix cannot."""
    if _NOT_IN_QUERIES.search(first):
        return id_starts_with(attribute, first)
    return f"{attribute} BETWEEN '{first}' AND '{last}'"


def no_such_run(run: str) -> RunNotFound:
    return RunNotFound(f"There is no run {run!r}. `surefoot list` shows the runs on this server.")
