"""Runs and open asks across runs, from Temporal's visibility and each run's memo."""

from collections.abc import AsyncGenerator, AsyncIterator

from temporalio.client import Client as Temporal
from temporalio.client import WorkflowExecution, WorkflowExecutionStatus

from surefoot.client.reader import NEWEST, Reader
from surefoot.client.views import Ask, Summary, ask_view, run_view
from surefoot.contracts.request import WORKFLOW, agent_of, id_problem, run_of, scope_of
from surefoot.workflows.display import MEMO, Memo

_FROM_OUTSIDE = (WorkflowExecutionStatus.TERMINATED, WorkflowExecutionStatus.TIMED_OUT)


class Listing:
    def __init__(self, temporal: Temporal, reader: Reader, scope: str) -> None:
        self._temporal = temporal
        self._reader = reader
        self._scope = scope

    async def runs(self, agent: str | None) -> AsyncGenerator[Summary]:
        """Open runs first, then the most recently closed."""
        async for row, memo in self._rows(" AND ExecutionStatus != 'ContinuedAsNew'", agent):
            run, cut_short = run_of(row.id), row.status in _FROM_OUTSIDE
            if cut_short and memo.wrote:
                yield Summary.model_validate(
                    dict(run_view(await self._reader.read(run, NEWEST), None)) | {"goal": memo.goal}
                )
                continue
            yield Summary(
                id=run,
                agent=agent_of(row.task_queue),
                goal=memo.goal,
                status="stopped" if cut_short else memo.status,
                stop_reason="terminated" if cut_short else memo.reason,
                started_at=row.start_time,
                closed_at=row.close_time,
            )

    async def asks(self, agent: str | None) -> AsyncIterator[Ask]:
        # A terminated run can have left a write in doubt, and its memo cannot say so.
        async for row, memo in self._rows(" AND ExecutionStatus IN ('Running', 'Terminated', 'TimedOut')", agent):
            cut_short = row.status in _FROM_OUTSIDE
            if memo.wrote if cut_short else memo.asks is None:
                for view in run_view(await self._reader.read(row.id, NEWEST), None).pending:
                    yield view
            elif not cut_short:
                for ask in memo.asks or ():
                    yield ask_view(ask, run_of(row.id), row.id, agent_of(row.task_queue))

    async def _rows(self, condition: str, agent: str | None) -> AsyncIterator[tuple[WorkflowExecution, Memo]]:
        seen: set[str] = set()
        async for row in self._temporal.list_workflows(f"WorkflowType = '{WORKFLOW}'{condition}"):
            run = run_of(row.id)
            wanted = scope_of(row.task_queue) == self._scope and agent in (None, agent_of(row.task_queue))
            if wanted and run not in seen and not id_problem(run):
                seen.add(run)
                yield row, await row.memo_value(MEMO, Memo(goal=""), type_hint=Memo)
