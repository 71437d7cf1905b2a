"""Lists runs and open asks, from Temporal's visibility store and each run's memo."""

import contextlib
import logging
from collections import Counter, OrderedDict
from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Generic, TypeVar, get_args

from temporalio.client import Client as Temporal
from temporalio.client import WorkflowExecution, WorkflowExecutionStatus
from temporalio.common import SearchAttributeKey

from surefoot.client.answers import with_sent_answers
from surefoot.client.ask_views import ask_view, asks_for_staff
from surefoot.client.chain import later_workflows, number_of, read_memo
from surefoot.client.owners import Owners
from surefoot.client.reader import NEWEST, Reader, RunHistory
from surefoot.client.run_views import run_view
from surefoot.client.views import Ask, RunSummary, utc_time
from surefoot.client.visibility import Cursor, Row, Visibility
from surefoot.client.worker_waits import with_worker_waits
from surefoot.core.asks import ChildAsk
from surefoot.core.base import truncate
from surefoot.core.errors import RunNotFound, SurefootError
from surefoot.core.memo import Memo
from surefoot.core.names import ID_CHECKED, STATUS_ATTRIBUTE, agent_of, next_workflow, run_of
from surefoot.core.restriction import Restriction, RunOwner
from surefoot.core.run_outcomes import Status
from surefoot.environment.redaction import redact

T = TypeVar("T")

_ENDED_BY_TEMPORAL = (WorkflowExecutionStatus.TERMINATED, WorkflowExecutionStatus.TIMED_OUT)
_TERMINATED = "ExecutionStatus IN ('Terminated', 'TimedOut')"
_RUNNING = "ExecutionStatus = 'Running'"
_NOT_ROLLED_OVER = "ExecutionStatus != 'ContinuedAsNew'"
# This must exceed the 2,000 asks that an inbox loads, or each refresh would evict what the next one needs.
_MAX_CACHED = 5000
_MAX_SEARCHED_FOR_HOLDS = 999


@dataclass(frozen=True)
class Page(Generic[T]):
    items: list[T]
    cursor: str | None
    unreadable: dict[str, str] = field(default_factory=dict)
    """The runs that could not be read, each with the reason."""

    def logged(self) -> list[T]:
        """Log the unreadable runs and return the items, for a caller that cannot report those runs."""
        for run, reason in self.unreadable.items():
            logging.getLogger("surefoot").warning("The run %r cannot be read: %s", run, reason)
        return self.items


@dataclass
class RunCounts:
    runs: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By agent and status. Closed ones are counted only where the namespace has the search attribute."""
    asks: dict[tuple[str, str], tuple[int, datetime]] = field(default_factory=dict)
    """By agent and kind: how many, and when the oldest opened."""
    unknown: Counter[str] = field(default_factory=Counter)
    """By agent: the writes and undos whose outcome a person must resolve."""

    def add(self, agent: str, kind: str, subject: str, opened_at: datetime) -> None:
        count, oldest = self.asks.get((agent, kind), (0, opened_at))
        self.asks[agent, kind] = count + 1, min(oldest, opened_at)
        self.unknown[agent] += kind == "resolution" and subject != "result"


class Listing:
    def __init__(
        self, temporal: Temporal, reader: Reader, scope: str, restriction: Restriction, owners: Owners
    ) -> None:
        self._restriction = restriction
        self._owners = owners
        self._visibility = Visibility(temporal, scope)
        self._temporal = temporal
        self._reader = reader
        self._replayed: OrderedDict[tuple[str, ...], list[Ask]] = OrderedDict()

    async def runs_page(
        self, *, agent: str | None = None, status: Status | None = None, limit: int | None, cursor: str | None = None
    ) -> Page[RunSummary]:
        """Open runs first, then the most recently closed."""
        narrowed = _or_terminated(await self._visibility.may_have_status(status)) if status else ""
        still_open = f"({_RUNNING} OR {_TERMINATED})" if status in ("running", "needs_human") else _NOT_ROLLED_OVER

        unreadable: dict[str, str] = {}

        async def summaries(row: WorkflowExecution) -> list[RunSummary]:
            problem = None
            try:
                summary = await self._summary(row)
            except SurefootError as error:
                summary, problem = unreadable_summary(row), str(error)
            if status not in (None, summary.status) or ((cursor or status) and await self._reopened(row)):
                return []
            if problem:
                unreadable[summary.id] = problem
            return [summary]

        page = await self._page(summaries, agent, (still_open, narrowed), limit, cursor)
        return Page(await with_worker_waits(self._temporal, self._reader, page.items), page.cursor, unreadable)

    async def asks_page(self, *, agent: str | None = None, limit: int | None, cursor: str | None = None) -> Page[Ask]:
        """The first page has the asks of the newest runs. A run's asks share a page, which is sorted oldest first."""
        page = await self._page(self._asks, agent, (await self._waiting(),), limit, cursor)
        asks = sorted(page.items, key=lambda ask: ask.opened_at)
        return Page(await with_sent_answers(self._temporal, self._reader, asks), page.cursor, page.unreadable)

    async def held_runs(self, agent: str | None) -> list[RunSummary]:
        """The runs that have a held write, among the newest open runs."""

        async def summaries(row: WorkflowExecution) -> list[RunSummary]:
            return [await self._summary(row)]

        newest = await self._page(summaries, agent, (_RUNNING,), _MAX_SEARCHED_FOR_HOLDS, None)
        return [run for run in newest.items if run.held]

    async def ask_ids(self) -> set[tuple[str, str, RunOwner]]:
        """The workflow, id and owner of each open ask, from the memo. The id changes with the ask's messages."""

        async def ids(row: WorkflowExecution) -> list[tuple[str, str, RunOwner]]:
            owner = await self._owners.of(row)
            if row.status in _ENDED_BY_TEMPORAL:
                return [(row.id, ask.id, owner) for ask in await self._asks(row)]
            memo = await _memo(row)
            in_chat = {ask.id for ask in memo.asks or () if ask.in_chat}
            return [(row.id, f"{ask} {memo.messages}", owner) for ask in memo.open if ask not in in_chat]

        return set((await self._page(ids, None, (await self._waiting(),), None, None)).items)

    async def count_runs(self) -> RunCounts:
        counts, agents = RunCounts(), set()
        async for each in self._rows(None, (f"({_RUNNING} OR {_TERMINATED})",), None, None):
            row, agent = each.workflow, agent_of(each.workflow.task_queue)
            agents.add(agent)
            try:
                if row.status in _ENDED_BY_TEMPORAL:
                    asks = await self._asks(row)
                    counts.runs[agent, "needs_human" if asks else "stopped"] += 1
                    waits = [(ask.kind, ask.subject, ask.opened_at) for ask in asks]
                else:
                    memo = await _memo(row)
                    counts.runs[agent, memo.status] += 1
                    waits = [(kind, subject, utc_time(at)) for kind, subject, at in memo.waits]
            except SurefootError:
                counts.runs[agent, unreadable_summary(row).status] += 1
                continue
            for wait in waits:
                counts.add(agent, *wait)
        # Temporal cannot count by tenant or user.
        if not self._restriction and await self._visibility.indexed():
            for agent in agents | {run.agent for run in (await self.runs_page(limit=1000)).items}:
                for status in ("ok", "stopped", "failed"):
                    ended = "ExecutionStatus IN ('Completed', 'Failed')", f"{STATUS_ATTRIBUTE} = '{status}'"
                    counts.runs[agent, status] += await self._visibility.count(agent, *ended)
        return counts

    async def _waiting(self) -> str:
        return _or_terminated(
            " AND ".join(filter(None, [_RUNNING, await self._visibility.may_have_status("needs_human")]))
        )

    async def _page(
        self,
        items_of: Callable[[WorkflowExecution], Awaitable[list[T]]],
        agent: str | None,
        conditions: tuple[str, ...],
        limit: int | None,
        cursor: str | None,
    ) -> Page[T]:
        items: list[T] = []
        unreadable: dict[str, str] = {}
        last = Cursor()
        async with contextlib.aclosing(self._rows(agent, conditions, limit, cursor)) as rows:
            async for row in rows:
                if limit is not None and len(items) >= limit:
                    return Page(items, last.text(), unreadable)
                try:
                    items += await items_of(row.workflow)
                except SurefootError as error:
                    unreadable[run_of(row.workflow.id)] = str(error)
                last = row.cursor
        return Page(items, None, unreadable)

    async def _rows(
        self, agent: str | None, conditions: tuple[str, ...], limit: int | None, cursor: str | None
    ) -> AsyncGenerator[Row]:
        """The newest workflow of each run."""
        seen: set[str] = set()
        size = min(limit + 1, 1000) if limit else 1000
        rows = self._visibility.rows(agent, *conditions, start=Cursor.read(cursor), size=size)
        async with contextlib.aclosing(rows):
            async for row in rows:
                run = run_of(row.workflow.id)
                if self._restriction and not self._restriction.admits(await self._owners.of(row.workflow)):
                    continue
                if await self._refused_for_its_id(row.workflow):
                    continue
                # An open workflow is never hidden, not even by a newer run that was started under the same id.
                if run not in seen or (row.workflow.close_time is None and row.workflow.id != run):
                    seen.add(run)
                    yield row

    async def _reopened(self, row: WorkflowExecution) -> bool:
        """Whether the run has a newer workflow, which an earlier page had or a filter has left out."""
        if row.close_time is None:
            return False
        following = await self._reader.describe(next_workflow(row.id))
        later = [following] if following else await later_workflows(self._temporal, run_of(row.id))
        return any(number_of(each.id) > number_of(row.id) and each.start_time > row.start_time for each in later)

    async def _refused_for_its_id(self, row: WorkflowExecution) -> bool:
        """Whether a worker refused this workflow because its id was in use. It must not hide the real run."""
        if row.status != WorkflowExecutionStatus.FAILED or ID_CHECKED in row.raw_info.memo.fields:
            return False
        with contextlib.suppress(SurefootError):
            if (await _memo(row)).reason == "invalid_request":
                return number_of((await self._reader.chain(row.id))[0].id) > number_of(row.id)
        return False

    async def _summary(self, row: WorkflowExecution) -> RunSummary:
        memo, terminated = await _memo(row), row.status in _ENDED_BY_TEMPORAL
        if terminated and memo.wrote and (history := await self._read(row)):
            return RunSummary.model_validate(dict(run_view(history, None)) | {"goal": memo.goal})
        return RunSummary(
            id=run_of(row.id),
            agent=agent_of(row.task_queue),
            goal=memo.goal,
            status="stopped" if terminated else memo.status,
            stop_reason="terminated" if terminated else memo.reason,
            started_at=utc_time(memo.started_at) if memo.started_at else row.start_time,
            closed_at=row.close_time,
            held=None if terminated else memo.held,
            tenant=memo.owner.tenant if memo.owner else None,
            in_effect=memo.in_effect,
        )

    async def _asks(self, row: WorkflowExecution) -> list[Ask]:
        memo, terminated = await _memo(row), row.status in _ENDED_BY_TEMPORAL
        if terminated and not memo.wrote:
            return []
        if not terminated and memo.asks is not None and not memo.messages:
            agent = agent_of(row.task_queue)
            stored = (ask for ask in memo.asks if not ask.in_chat)
            asks = [ask_view(ChildAsk(ask=ask, workflow=row.id, agent=agent, goal=memo.goal)) for ask in stored]
            return [
                ask.model_copy(update={"user": memo.owner and memo.owner.user, "guard": memo.guard}) for ask in asks
            ]
        key = (row.run_id, str(terminated), str(memo.messages), *memo.open)
        if key not in self._replayed:
            own = asks_for_staff(history) if (history := await self._read(row)) else []
            if len(self._replayed) >= _MAX_CACHED:
                self._replayed.popitem(last=False)
            self._replayed[key] = own
        self._replayed.move_to_end(key)
        asks = self._replayed[key]
        return [] if asks and await self._reopened(row) else asks

    async def _read(self, row: WorkflowExecution) -> RunHistory | None:
        """Return None for a run that was deleted after it was listed."""
        try:
            return await self._reader.read(row.id, NEWEST)
        except RunNotFound:
            return None


def unreadable_summary(row: WorkflowExecution) -> RunSummary:
    """A summary made only from Temporal's own fields, which are never encrypted."""
    by_temporal: dict[object, Status] = {
        WorkflowExecutionStatus.RUNNING: "running",
        WorkflowExecutionStatus.FAILED: "failed",
    }
    status = row.typed_search_attributes.get(SearchAttributeKey.for_keyword(STATUS_ATTRIBUTE))
    if row.status in _ENDED_BY_TEMPORAL or status not in get_args(Status):
        status = by_temporal.get(row.status, "stopped")
    return RunSummary.model_validate(
        {
            "id": run_of(row.id),
            "agent": agent_of(row.task_queue),
            "goal": "(This run cannot be read.)",
            "status": status,
            "stop_reason": None,
            "started_at": row.start_time,
            "closed_at": row.close_time,
        }
    )


def _or_terminated(condition: str) -> str:
    # A terminated run may have a write of unknown outcome, and could not update its memo or attribute to say so.
    return condition and f"(({condition}) OR {_TERMINATED})"


async def _memo(row: WorkflowExecution) -> Memo:
    try:
        return await read_memo(row)
    except SurefootError:
        raise
    except Exception as error:  # Another team's codec, or a memo of another shape. The SDK raises several types.
        raise SurefootError(f"Its memo cannot be decoded: {truncate(redact(str(error)), 200)}") from None
