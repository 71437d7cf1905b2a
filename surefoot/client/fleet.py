"""Questions across runs. The record answers them, after it has caught up with Temporal.

If this client does not have the workers' database, a plain list and the audit come from Temporal, and the rest is
refused. The record's modules are imported on use, because SQLAlchemy is slow to import.
"""

import asyncio
import contextlib
import dataclasses
import logging
from collections.abc import AsyncGenerator, Callable, Sequence
from datetime import datetime
from operator import methodcaller
from typing import TYPE_CHECKING, TypeVar, get_args

from surefoot.client.answers import with_sent_answers
from surefoot.client.audit import AuditRecord, replayed_audit, unreadable_runs
from surefoot.client.listing import Listing, Page, unreadable_summary
from surefoot.client.owners import Owners
from surefoot.client.reader import Reader
from surefoot.client.record.depths import ALL_OPEN, EVERYTHING, EXACT, QUICK, Depth
from surefoot.client.views import Ask, CostGroup, CostRow, Reindexed, RunSummary
from surefoot.client.worker_waits import with_worker_waits
from surefoot.core.errors import NoRecord, RecordBehind, SurefootError
from surefoot.core.filters import Filters, RunFilters
from surefoot.core.names import agent_of, run_of
from surefoot.core.restriction import UNRESTRICTED, Restriction
from surefoot.server.connection import Connection
from surefoot.storage.payloads import store_of

if TYPE_CHECKING:
    from temporalio.client import WorkflowExecution

    from surefoot.client.record.catch_up import CatchUp
    from surefoot.client.record.queries import Queries
    from surefoot.client.record.space import Space

T = TypeVar("T")

_AUDIT_RUNS = 200
_SEARCHED_FOR_HOLDS = 999
_NOT_SHARED = (
    "This needs the record of runs, and no worker keeps it in this client's database. Give the client the workers' "
    "SUREFOOT_DATABASE_URL or SUREFOOT_HOME, or run `surefoot reindex` to build a record here."
)

log = logging.getLogger("surefoot")


class Fleet:
    """Every method obeys the client's restriction. Use them inside `with rpc_errors():`."""

    def __init__(
        self,
        connection: Connection,
        scope: str,
        restriction: Restriction,
        reader: Reader,
        listing: Listing,
        owners: Owners,
    ) -> None:
        self._connection, self._temporal, self._scope = connection, connection.temporal, scope
        self._restriction, self._reader, self._listing, self._owners = restriction, reader, listing, owners
        self._record: tuple[Space, CatchUp] | None = None
        self._catching_up = asyncio.Lock()
        self._catch_ups_begun = 0
        self._last_catch_up: dict[Depth, tuple[int, list[tuple[WorkflowExecution, str]]]] = {}
        """The number and the result of the newest catch-up of each depth."""

    async def runs_page(self, filters: RunFilters, *, limit: int | None, cursor: str | None = None) -> Page[RunSummary]:
        """Open runs first, then the most recently closed."""
        plain = filters == RunFilters(agent=filters.agent, status=filters.status)
        if not (plain and _is_temporal_cursor(cursor)):
            try:
                page, lacking = await self._ask(
                    lambda record: record.runs(filters, limit, cursor), cursor, filters.agent
                )
            except SurefootError as error:
                _raise_unless_temporal_can_answer(error, plain and not cursor)
            else:
                listed = {run.id for run in page.items}
                others = {run_of(row.id): unreadable_summary(row) for row in lacking if run_of(row.id) not in listed}
                wanted = [run for run in others.values() if plain and filters.agent in (None, run.agent)]
                page.items.extend(run for run in wanted if filters.status in (None, run.status))
                page.items.sort(key=lambda run: -run.closed_at.timestamp() if run.closed_at else -float("inf"))
                return dataclasses.replace(
                    page, items=await with_worker_waits(self._temporal, self._reader, page.items)
                )
        return await self._listing.runs_page(agent=filters.agent, status=filters.status, limit=limit, cursor=cursor)

    async def asks_page(self, filters: RunFilters, *, limit: int | None, cursor: str | None = None) -> Page[Ask]:
        """The first page has the asks of the newest runs. A run's asks share a page, which is sorted oldest first."""
        plain = filters == RunFilters(agent=filters.agent)
        if not (plain and _is_temporal_cursor(cursor)):
            try:
                page, lacking = await self._ask(
                    lambda record: record.asks(filters, limit, cursor), cursor, filters.agent
                )
            except SurefootError as error:
                _raise_unless_temporal_can_answer(error, plain and not cursor)
            else:
                # The memo of a run that does not replay here still has its asks.
                if not (plain and any(row.close_time is None for row in lacking)):
                    asks = await with_sent_answers(self._temporal, self._reader, page.items)
                    return dataclasses.replace(page, items=asks)
        return await self._listing.asks_page(agent=filters.agent, limit=limit, cursor=cursor)

    async def held_runs(self, filters: RunFilters) -> list[RunSummary]:
        """The runs that have a held write, among the newest open runs."""
        if filters == RunFilters(agent=filters.agent):
            return await self._listing.held_runs(filters.agent)
        page, _ = await self._ask(lambda record: record.runs(filters, _SEARCHED_FOR_HOLDS, None), None)
        return [run for run in page.items if run.held]

    async def audit_page(self, filters: Filters, *, limit: int, cursor: str | None = None) -> Page[AuditRecord]:
        """Oldest first."""
        page, _ = await self._ask(lambda record: record.audit(filters, limit, cursor), cursor, filters.agent, EXACT)
        return page

    async def audit(self, filters: Filters) -> AsyncGenerator[AuditRecord]:
        """A run at a time. After the last, this raises an error that names any run that could not be read."""
        try:
            runs, _ = await self._ask(
                lambda record: Page(record.audited_runs(filters), None), None, filters.agent, depth=ALL_OPEN
            )
        except SurefootError as error:
            _raise_unless_temporal_can_answer(error, True)
            if filters.tenant is not None:
                self._restriction.tenant_for(filters.tenant)
            self._restriction.user_for(filters.user)
            async with contextlib.aclosing(replayed_audit(self._temporal, self._reader, self._scope, filters)) as found:
                async for record in found:
                    yield record
            return
        unreadable = runs.unreadable
        for start in range(0, len(runs.items), _AUDIT_RUNS):
            page = await self._read(methodcaller("audit_of", runs.items[start : start + _AUDIT_RUNS], filters))
            unreadable |= page.unreadable
            for record in page.items:
                yield record
        if unreadable:
            raise unreadable_runs(unreadable)

    async def costs(self, filters: Filters, by: Sequence[str]) -> Page[CostRow]:
        groups = get_args(CostGroup)
        if unknown := [name for name in by if name not in groups]:
            raise SurefootError(f"Costs cannot be grouped by {unknown[0]!r}. Choose from {', '.join(groups)}.")
        by = list(dict.fromkeys(by))
        return (await self._ask(lambda record: Page(record.costs(filters, by), None), None, filters.agent))[0]

    async def writes_in_effect(self, filters: Filters) -> Page[AuditRecord]:
        """The matching writes that are in effect or may be, newest first. A sub-agent's are under its own run."""
        return (await self._ask(lambda record: Page(record.writes_in_effect(filters), None), None, depth=ALL_OPEN))[0]

    async def catch_up(self) -> None:
        """Bring the record of every run up to date."""
        await self._caught_up(ALL_OPEN)

    async def everyones_writes(self, tools: Sequence[str], since: datetime) -> list[AuditRecord]:
        """The tools' writes that are in effect, with no catch-up first.

        Only this method ignores the restriction, because users can share a thing.
        """

        def query(record: "Queries") -> Page[AuditRecord]:
            return Page(
                [each for tool in tools for each in record.writes_in_effect(Filters(tool=tool, since=since))], None
            )

        return (await self._read(query, UNRESTRICTED)).items

    async def reindex(self, *, rebuild: bool = False) -> Reindexed:
        from surefoot.client.record import rewriting
        from surefoot.client.record.catch_up import CatchUp

        self._refuse_if_restricted("reindex")
        space, _ = await self._open(register=True)
        done = await CatchUp(self._temporal, space).run(EVERYTHING)
        rebuilt, failed = await rewriting.rewrite(space) if rebuild else (0, {})
        unreadable = {run_of(row.id): reason for row, reason in done.unreadable}
        return Reindexed(added=done.added, rebuilt=rebuilt, unreadable=unreadable | failed)

    async def _ask(
        self,
        query: Callable[["Queries"], Page[T]],
        cursor: str | None,
        agent: str | None = None,
        depth: Depth = QUICK,
    ) -> tuple[Page[T], list["WorkflowExecution"]]:
        """The page, and the executions that the record lacks."""
        lacking = [] if cursor else await self._caught_up(depth)
        # Another agent's unreadable run takes nothing from the answer.
        lacking = [each for each in lacking if agent in (None, agent_of(each[0].task_queue))]
        if self._restriction:
            lacking = [each for each in lacking if self._restriction.admits(await self._owners.of(each[0]))]
        page = await self._read(query)
        page.unreadable.update({run_of(row.id): reason for row, reason in lacking})
        return page, [row for row, _ in lacking]

    async def _caught_up(self, depth: Depth) -> list[tuple["WorkflowExecution", str]]:
        """Returns what the record still lacks. Queries share any catch-up that began after they arrived.

        A busy fleet always has newer entries. If each query caught up by itself, a queue of queries would never clear.
        """
        _, catch_up = await self._open()
        arrived = self._catch_ups_begun
        async with self._catching_up:
            number, lacking = self._last_catch_up.get(depth, (0, []))
            if number <= arrived:
                number = self._catch_ups_begun = self._catch_ups_begun + 1
                lacking = (await catch_up.run(depth, self._reader.take_recent())).unreadable
                self._last_catch_up[depth] = number, lacking
            return lacking

    async def _read(self, query: Callable[["Queries"], Page[T]], within: Restriction | None = None) -> Page[T]:
        from surefoot.client.record.queries import Queries

        space, _ = await self._open()
        restriction = self._restriction if within is None else within
        return await space.read(lambda connection: query(Queries(connection, space, restriction)))

    async def _open(self, *, register: bool = False) -> tuple["Space", "CatchUp"]:
        if self._record is None:
            # The embedded server's home is this client's home, so the database there is the right one.
            register |= self._connection.embedded
            if not register and not store_of(self._temporal).has_database:
                raise NoRecord(_NOT_SHARED)
            from surefoot.client.record.catch_up import CatchUp
            from surefoot.client.record.space import Space

            space = await Space.of(self._temporal, self._scope)
            if register:
                await space.register()
            elif not await space.is_registered():
                raise NoRecord(_NOT_SHARED)
            self._record = space, CatchUp(self._temporal, space)
        return self._record

    def _refuse_if_restricted(self, action: str) -> None:
        if self._restriction:
            raise self._restriction.refusal(f"{action}, which concerns all tenants and users")


def _is_temporal_cursor(cursor: str | None) -> bool:
    """A cursor of the record starts with "r", and one of Temporal's list with a hexadecimal digit."""
    return cursor is not None and not cursor.startswith("r")


def _raise_unless_temporal_can_answer(error: SurefootError, is_plain: bool) -> None:
    if is_plain and isinstance(error, NoRecord):
        return
    from surefoot.storage.database.engine import DatabaseUnavailable

    if not (is_plain and isinstance(error, RecordBehind | DatabaseUnavailable)):
        raise error
    log.warning("%s This answer has only the runs that Temporal still keeps.", error)
