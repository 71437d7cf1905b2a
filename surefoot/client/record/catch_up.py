"""Finds the executions that the record lacks, in Temporal's list of workflows, and adds them by replay.

A worker may have died before it stored its entries, the database may have been down, a run may have been terminated or
have no worker, or 0.1 may have made it. Each query, each worker and `reindex` use this, at different depths.
"""

import asyncio
import contextlib
import itertools
from collections.abc import AsyncGenerator, Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import Any

from sqlalchemy import Connection, Row, delete, or_, select, update
from temporalio.client import Client as Temporal
from temporalio.client import WorkflowExecution
from temporalio.service import RPCError, RPCStatusCode

from surefoot.client.chain import describe, read_memo
from surefoot.client.record import writing
from surefoot.client.record.depths import Depth
from surefoot.client.record.derived import memo_digest
from surefoot.client.record.space import Space
from surefoot.client.replay import ending_of, replay
from surefoot.core.base import truncate
from surefoot.core.errors import RecordBehind
from surefoot.core.executions import Execution, is_same_time
from surefoot.core.names import WORKFLOW, id_problem, run_of, scope_of
from surefoot.environment.redaction import redact
from surefoot.storage import journals
from surefoot.storage.database import record_tables as t
from surefoot.storage.database.engine import DatabaseUnavailable, upsert

_FIRST_PAGE, _PAGE = 50, 500
_RUNS_AT_ONCE = 8


@dataclass
class CaughtUp:
    added: int = 0
    unreadable: list[tuple[WorkflowExecution, str]] = field(default_factory=list)
    """The executions that the record still lacks, each with the reason."""


class CatchUp:
    def __init__(self, temporal: Temporal, space: Space) -> None:
        self._temporal = temporal
        self._space = space
        self._ahead: set[str] = set()
        self._failed: dict[str, tuple[int, str]] = {}

    async def run(self, depth: Depth, also: Iterable[str] = ()) -> CaughtUp:
        """`also` names workflows that may be too new for Temporal's list."""
        since, unread = await self._space.read(self._position)
        lacking: dict[str, WorkflowExecution] = {}
        done, newest, running = CaughtUp(), since or 0.0, set[str]()

        async def look_at(rows: list[WorkflowExecution], *, exact: bool = depth.exact) -> bool:
            found = await self._lacking(rows, exact=exact, patience=depth.patience)
            lacking.update({row.run_id: row for row in found})
            if depth.most is None:  # There can be very many, so they are added a page at a time.
                await self._add_all(lacking, unread, done)
            elif len(lacking.keys() - unread.keys()) > depth.most:
                raise RecordBehind(
                    f"The record lacks more than {depth.most} runs. Workers add them in the background, and "
                    "`surefoot reindex` adds them now."
                )
            return bool(found)

        # Open workflows come first, so that one which closes meanwhile is in the second list.
        async with contextlib.aclosing(self._pages("ExecutionStatus = 'Running'")) as pages:
            async for page in pages:
                running.update(row.run_id for row in page)
                if not await look_at(page) and not depth.all_open:
                    break
        closed = "ExecutionStatus != 'Running'"
        if since and depth.look_back is not None:
            closed += f" AND CloseTime >= '{datetime.fromtimestamp(since - depth.look_back, UTC).isoformat()}'"
        async for page in self._pages(closed):
            newest = max([newest, *(row.close_time.timestamp() for row in page if row.close_time)])
            await look_at(page)
        named = [(workflow, None) for workflow in also] + [(workflow, run) for run, workflow in unread.items()]
        described = await asyncio.gather(*(describe(self._temporal, *each) for each in named))
        await look_at([each for each in described if each], exact=True)
        await self._add_all(lacking, unread, done)
        if depth.all_open:
            await self._close_deleted(running)
        unreadable = {row.run_id: (row, reason) for row, reason in done.unreadable}
        done.unreadable = list(unreadable.values())
        resolved = unread.keys() - unreadable.keys()
        if resolved or newest > (since or 0):
            await self._space.write(partial(self._advance, newest, resolved))
        return done

    async def add(self, workflow: str, execution: str) -> None:
        """Replay one execution into the record."""
        history = await self._temporal.get_workflow_handle(workflow, run_id=execution).fetch_history()
        replayed = await replay(history, execution, self._temporal.data_converter)
        found = Execution(
            id=execution,
            workflow=workflow,
            queue=history.events[0].workflow_execution_started_event_attributes.task_queue.name,
            previous=replayed.previous,
            length=len(replayed.entries),
            events=len(history.events),
            **ending_of(history.events[-1]),
        )
        replace = execution in self._ahead
        await self._space.write(lambda db: writing.add(db, self._space, found, replayed.entries, replace=replace))
        self._ahead.discard(execution)

    async def _pages(self, condition: str) -> AsyncGenerator[list[WorkflowExecution]]:
        pages = self._temporal.list_workflows(f"WorkflowType = '{WORKFLOW}' AND {condition}")
        for size in itertools.chain([_FIRST_PAGE], itertools.repeat(_PAGE)):
            await pages.fetch_next_page(page_size=size)
            yield list(pages.current_page or ())
            if not pages.next_page_token:
                return

    async def _lacking(self, rows: list[WorkflowExecution], *, exact: bool, patience: float) -> list[WorkflowExecution]:
        rows = [row for row in rows if self._is_ours(row)]
        known = await self._known(rows)
        rows = [row for row in rows if not await self._is_current(row, known.get(row.run_id), exact=exact)]
        # Temporal's list does not give the length of an open history, and it may be older than the record.
        fresh = [each for each in await asyncio.gather(*map(self._refreshed, rows)) if each]
        # The record was read first. So if it is ahead, Temporal has been restored from a backup.
        self._ahead.update(row.run_id for row in fresh if _is_ahead(known.get(row.run_id), row))
        if fresh and patience:
            await asyncio.sleep(patience)
            known = await self._known(fresh)
        return [row for row in fresh if row.run_id in self._ahead or _is_behind(known.get(row.run_id), row)]

    async def _known(self, rows: list[WorkflowExecution]) -> dict[str, Row[Any]]:
        query = (
            select(t.executions.c.id, t.executions.c.events, t.executions.c.ended_at, t.runs.c.memo)
            .join(t.runs, t.runs.c.number == t.executions.c.run)
            .where(t.executions.c.id.in_([row.run_id for row in rows]))
        )
        return await self._space.read(lambda db: {each.id: each for each in db.execute(query)}) if rows else {}

    def _is_ours(self, row: WorkflowExecution) -> bool:
        in_scope = scope_of(row.task_queue) == self._space.scope
        return in_scope and row.workflow_type == WORKFLOW and not id_problem(run_of(row.id))

    async def _is_current(self, row: WorkflowExecution, known: Row[Any] | None, *, exact: bool) -> bool:
        if known is None or known.ended_at or row.close_time:
            return known is not None and bool(known.ended_at and row.close_time) and not _is_ahead(known, row)
        try:
            # The memo is not exact: while one call waits for a person, another can write and leave the memo unchanged.
            return not exact and known.memo == memo_digest(await read_memo(row))
        except Exception:  # A missing key, or another team's codec. The SDK raises several types.
            return False

    async def _refreshed(self, row: WorkflowExecution) -> WorkflowExecution | None:
        return row if row.close_time else await describe(self._temporal, row.id, row.run_id)

    async def _add_all(self, lacking: dict[str, WorkflowExecution], unread: dict[str, str], done: CaughtUp) -> None:
        by_run: dict[str, list[WorkflowExecution]] = {}
        # Oldest first, so that each execution extends its run's rows.
        for row in sorted(lacking.values(), key=lambda row: row.start_time):
            by_run.setdefault(run_of(row.id), []).append(row)
        runs = iter(by_run.values())

        async def add_runs() -> None:
            for row in itertools.chain.from_iterable(runs):
                if problem := await self._try_to_add(row):
                    done.unreadable.append((row, problem))
                    if row.run_id not in unread:
                        unread[row.run_id] = row.id
                        await self._space.write(partial(self._note_unread, row))
                else:
                    done.added += 1

        # Most of a replay's time is spent waiting for Temporal and the database, so several runs go at once.
        for outcome in await asyncio.gather(*(add_runs() for _ in range(_RUNS_AT_ONCE)), return_exceptions=True):
            if outcome:
                raise outcome
        lacking.clear()

    async def _try_to_add(self, row: WorkflowExecution) -> str | None:
        if row.run_id in self._failed and self._failed[row.run_id][0] == row.history_length:
            return self._failed[row.run_id][1]
        try:
            await self.add(row.id, row.run_id)
        except DatabaseUnavailable as error:
            await self._space.is_registered()  # This raises if the database is down, and not only refusing this run.
            return str(error)
        except Exception as error:
            if isinstance(error, RPCError) and error.status == RPCStatusCode.NOT_FOUND:  # Deleted since it was listed.
                return None
            if isinstance(error, RPCError) and error.status == RPCStatusCode.UNAVAILABLE:
                raise
            problem = truncate(redact(str(error) or type(error).__name__), 400)
            if not isinstance(error, RPCError):
                self._failed[row.run_id] = row.history_length, problem
            return problem
        return None

    async def _close_deleted(self, running: set[str]) -> None:
        """A workflow that somebody deleted while it was open is in neither of Temporal's lists."""
        query = (
            select(t.executions)
            .join(t.runs, t.runs.c.number == t.executions.c.run)
            .where(t.executions.c.ended_at.is_(None), t.runs.c.space == self._space.number, ~t.runs.c.erased)
        )
        rows = await self._space.read(lambda connection: connection.execute(query).mappings().all())
        for execution in (Execution.model_validate(dict(row)) for row in rows if row["id"] not in running):
            if described := await describe(self._temporal, execution.workflow, execution.id):
                await self._try_to_add(described)
            else:
                await self._space.write(partial(self._mark_deleted, execution))

    def _mark_deleted(self, execution: Execution, connection: Connection) -> None:
        if entries := journals.load(connection, self._space.keys, execution):
            ended = execution.model_copy(update={"ended_at": entries[-1].at, "ending": "deleted"})
            writing.add(connection, self._space, ended, entries)

    def _position(self, connection: Connection) -> tuple[float | None, dict[str, str]]:
        since = connection.scalar(select(t.records.c.caught_up_to).filter_by(space=self._space.number))
        unread = connection.execute(select(t.unread).filter_by(space=self._space.number))
        return since, {row.execution: row.workflow for row in unread}

    def _note_unread(self, row: WorkflowExecution, connection: Connection) -> None:
        values = {"execution": row.run_id, "space": self._space.number, "workflow": row.id}
        connection.execute(upsert(connection, t.unread).values(values).on_conflict_do_nothing())

    def _advance(self, newest: float, resolved: set[str], connection: Connection) -> None:
        earlier = or_(t.records.c.caught_up_to.is_(None), t.records.c.caught_up_to < newest)
        ours = update(t.records).where(t.records.c.space == self._space.number, earlier)
        connection.execute(ours.values(caught_up_to=newest))
        if resolved:
            connection.execute(delete(t.unread).where(t.unread.c.execution.in_(resolved)))


def _is_behind(known: Row[Any] | None, row: WorkflowExecution) -> bool:
    return known is None or not (known.ended_at or (not row.close_time and known.events >= row.history_length))


def _is_ahead(known: Row[Any] | None, row: WorkflowExecution) -> bool:
    if known is None:
        return False
    if row.close_time:
        return bool(known.ended_at) and not is_same_time(known.ended_at, row.close_time)
    return bool(known.ended_at or known.events > row.history_length)
