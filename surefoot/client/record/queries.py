"""The SQL of `list`, `pending`, `audit` and `costs`."""

import contextlib
import json
import math
from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Select, Table, any_, case, exists, func, or_, select, tuple_

from surefoot.client.audit import AuditRecord
from surefoot.client.listing import Page
from surefoot.client.record.derived import RunData
from surefoot.client.record.space import Space
from surefoot.client.record.writing import OPEN
from surefoot.client.views import Ask, CostRow, RunSummary, utc_time
from surefoot.core.base import sanitize_text
from surefoot.core.errors import SurefootError
from surefoot.core.filters import Filters, RunFilters
from surefoot.core.restriction import Restriction
from surefoot.memory.terms import of_query
from surefoot.storage import WorkerNotReady, journals
from surefoot.storage.database.engine import is_sqlite
from surefoot.storage.database.record_tables import audit, runs, spending, terms
from surefoot.storage.keys import VARIABLE

# A query starts from the runs of a term or an owner that has fewer than this. Otherwise it reads an index in order.
_RARE = 4000
_MAX_TERMS = 32


class Queries:
    """Each query returns only what the restriction admits."""

    def __init__(self, connection: Connection, space: Space, restriction: Restriction) -> None:
        self._connection = connection
        self._space = space
        self._restriction = restriction
        self._has_keys = False

    def runs(self, filters: RunFilters, limit: int | None, cursor: str | None) -> Page[RunSummary]:
        query = self._runs(filters).where(*_equal(runs, status=filters.status, stop_reason=filters.stop_reason))
        rows, cursor = self._page(query, [runs.c.place, runs.c.number], limit, cursor, descending=True)
        found, unreadable = self._data(rows)
        items = [found[row.number].summary if row.number in found else _unreadable_summary(row) for row in rows]
        return Page(items, cursor, unreadable)

    def asks(self, filters: RunFilters, limit: int | None, cursor: str | None) -> Page[Ask]:
        query = self._runs(filters).where(runs.c.asking == True)  # noqa: E712  SQLite needs `=` to use the index.
        rows, after = self._page(query, [runs.c.place, runs.c.number], limit, cursor, descending=True)
        found, unreadable = self._data(rows)
        asks: list[Ask] = []
        for before, row in zip([None, *rows], rows, strict=False):
            if before and limit is not None and len(asks) >= limit:
                after = _cursor([before.place, before.number])
                break
            asks += found[row.number].asks if row.number in found else []
        return Page(sorted(asks, key=lambda ask: ask.opened_at), after, unreadable)

    def audit(self, filters: Filters, limit: int | None, cursor: str | None) -> Page[AuditRecord]:
        order = [audit.c.at, audit.c.run, audit.c.position]
        rows, cursor = self._page(self._audit(filters), order, limit, cursor, descending=False)
        return self._audit_page(rows, cursor)

    def audited_runs(self, filters: Filters) -> list[int]:
        """The numbers of the runs that have a matching line, oldest first."""
        query = self._audit(filters).with_only_columns(runs.c.number, runs.c.started_at).distinct()
        return list(self._connection.scalars(query.order_by(runs.c.started_at, runs.c.number)))

    def audit_of(self, numbers: list[int], filters: Filters) -> Page[AuditRecord]:
        """The matching lines of some runs that `audited_runs` gave, a run at a time."""
        query = select(audit, runs.c.id).join_from(audit, runs, runs.c.number == audit.c.run)
        wanted = *_equal(audit, tool=filters.tool, version=filters.version), *_in_time(audit, filters)
        query = query.where(audit.c.run.in_(numbers), *wanted)
        order = runs.c.started_at, runs.c.number, audit.c.at, audit.c.position
        return self._audit_page(self._connection.execute(query.order_by(*order)).all(), None)

    def _audit_page(self, rows: Sequence[Row[Any]], cursor: str | None) -> Page[AuditRecord]:
        page: Page[AuditRecord] = Page([], cursor)
        for row in rows:
            try:
                page.items.append(self._audit_record(row))
            except SurefootError as error:
                page.unreadable[row.id] = str(error)
        return page

    def writes_in_effect(self, filters: Filters) -> list[AuditRecord]:
        """Newest first. If a later run has taken a run's id, the id no longer reaches it, so it is left out."""
        later = runs.alias()
        replaced = exists().where(
            later.c.id == runs.c.id,
            later.c.namespace == runs.c.namespace,
            later.c.started_at > runs.c.started_at,
            later.c.place.is_not(None),
        )
        query = self._audit(filters).where(audit.c.in_effect, ~replaced)
        rows = self._connection.execute(query.order_by(audit.c.at.desc(), audit.c.position.desc()))
        return list(map(self._audit_record, rows))

    def costs(self, filters: Filters, by: Sequence[str]) -> list[CostRow]:
        columns = [spending.c[name] if name in ("day", "model") else runs.c[name] for name in by]
        if {"user", "tenant"} & set(by):
            self._require_keys()
        unpriced = case((spending.c.usd.is_(None), spending.c.tokens), else_=0)
        query = (
            select(
                *columns,
                func.count(spending.c.run.distinct()).label("runs"),
                func.sum(spending.c.tokens).label("tokens"),
                func.sum(spending.c.usd).label("usd"),
                func.sum(unpriced).label("unpriced"),
                func.max(spending.c.run).label("example"),
            )
            .join_from(spending, runs, runs.c.number == spending.c.run)
            .where(*self._matching(spending, filters, _labels(tool=filters.tool)), *_in_time(spending, filters))
            .where(*_equal(spending, version=filters.version))
            .where(*([spending.c.model.is_not(None)] if "model" in by else []))
            .group_by(*columns)
        )
        rows = [row for row in self._connection.execute(query) if row.runs]
        owners = self._owners([row.example for row in rows] if {"user", "tenant"} & set(by) else [])
        # A name has a digest under each key, so it can be in several rows.
        groups: dict[tuple[str | None, ...], list[Any]] = {}
        for row in rows:
            names = dict(zip(by, row, strict=False)) | owners.get(row.example, {})
            groups.setdefault(tuple(names[name] for name in by), []).append(row)
        ordered = sorted(groups.items(), key=lambda group: [(name is None, name) for name in group[0]])
        return [_cost(dict(zip(by, names, strict=True)), rows) for names, rows in ordered]

    def _runs(self, filters: RunFilters) -> Select[Any]:
        wanted = _labels(tool=filters.tool, version=filters.version) + _search_terms(filters.search)
        query = select(runs).where(runs.c.place.is_not(None), *self._matching(runs, filters, wanted))
        if filters.since:  # A run closes after it starts, so the second condition only lets the index end the scan.
            since = filters.since.timestamp()
            query = query.where(runs.c.started_at >= since, runs.c.place >= since)
        return query.where(runs.c.started_at < filters.until.timestamp()) if filters.until else query

    def _audit(self, filters: Filters) -> Select[Any]:
        return (
            select(audit, runs.c.id)
            .join_from(audit, runs, runs.c.number == audit.c.run)
            .where(*self._matching(audit, filters, []), *_in_time(audit, filters))
            .where(*_equal(audit, tool=filters.tool, version=filters.version))
        )

    def _of_runs(self, filters: Filters) -> list[ColumnElement[bool]]:
        limit = self._restriction
        tenants = limit.tenants if filters.tenant is None else {limit.tenant_for(filters.tenant) or filters.tenant}
        found = _equal(runs, agent=filters.agent)
        if tenants is not None:
            found.append(runs.c.tenant.in_(self._digests(*tenants)))
        if filters.user is not None or limit.user is not None:
            found.append(runs.c.user.in_(self._digests(limit.user_for(filters.user) or "")))
        if limit.own is not None:
            found.append(or_(runs.c.user.in_(self._digests(limit.own)), runs.c.by.in_(self._digests(limit.own))))
        return found

    def _matching(self, table: Table, filters: Filters, wanted: list[str]) -> list[ColumnElement[bool]]:
        """The conditions on a row's run. A planner cannot tell a rare term or user from a common one, so count."""
        postings = [select(terms.c.run).where(terms.c.term.in_(self._digests(term))) for term in wanted]
        of_runs = self._of_runs(filters)
        owned = [select(runs.c.number).where(runs.c.space == self._space.number, *of_runs).correlate(None)]
        # The table of runs has indexes of its own for an owner or an agent.
        starts = [*postings, *(owned if of_runs and table is not runs else [])]
        if len(wanted) > 1:  # Common terms can be rare together.
            other = terms.alias()
            has = (other.c.term.in_(self._digests(term)) for term in wanted[1:])
            starts.append(postings[0].where(*(exists().where(each, other.c.run == terms.c.run) for each in has)))
        start = next(filter(self._is_rare, starts), None)
        found = [
            *of_runs,
            *(each.where(terms.c.run == runs.c.number).exists() for each in postings if each is not start),
        ]
        if start is None:
            return [table.c.space == self._space.number, *found]
        run = runs.c.number if table is runs else table.c.run
        # Adding 0 keeps SQLite from reading a whole index in order, and an array does the same for PostgreSQL.
        if is_sqlite(self._connection):
            return [table.c.space + 0 == self._space.number, run.in_(start), *found]
        return [table.c.space == self._space.number, run == any_(func.array(start.scalar_subquery())), *found]

    def _is_rare(self, query: Select[Any]) -> bool:
        return (
            self._connection.execute(select(func.count()).select_from(query.limit(_RARE).subquery())).scalar_one()
            < _RARE
        )

    def _digests(self, *texts: str) -> list[int]:
        self._require_keys()
        return [each for text in texts for each in self._space.digests(text)]

    def _require_keys(self) -> None:
        """Without a run's key its digests match nothing, and the run would be missing from the answer."""
        if self._has_keys:
            return
        ours, used = runs.c.space == self._space.number, ""
        while used := self._connection.scalar(select(func.min(runs.c.key_id)).where(ours, runs.c.key_id > used)):
            if used not in self._space.keys.ids:
                raise WorkerNotReady(
                    f"Some runs were recorded with the key {used}, which this process lacks, so it cannot select by "
                    f"their users, tenants, tools or words. Add that key to {VARIABLE}."
                )
        self._has_keys = True

    def _page(
        self, query: Select[Any], order: list[Any], limit: int | None, cursor: str | None, *, descending: bool
    ) -> tuple[Sequence[Row[Any]], str | None]:
        if cursor:
            position, after = tuple_(*order), tuple_(*_read_cursor(cursor, len(order)))
            query = query.where(position < after if descending else position > after)
        query = query.order_by(*(column.desc() if descending else column for column in order))
        rows = self._connection.execute(query.limit(None if limit is None else min(limit, 2**31) + 1)).all()
        if limit is None or len(rows) <= limit:
            return rows, None
        return rows[:limit], _cursor([getattr(rows[limit - 1], column.name) for column in order])

    def _data(self, rows: Sequence[Row[Any]]) -> tuple[dict[int, RunData], dict[str, str]]:
        found, unreadable = {}, {}
        for row in rows:
            try:
                found[row.number] = RunData.model_validate_json(journals.unseal(self._space.keys, row.data, row.id))
            except SurefootError as error:
                unreadable[row.id] = str(error)
        return found, unreadable

    def _owners(self, numbers: list[int]) -> dict[int, dict[str, str | None]]:
        owners: dict[int, dict[str, str | None]] = {}
        for start in range(0, len(numbers), 1000):
            query = select(runs.c.number, runs.c.id, runs.c.data).where(runs.c.number.in_(numbers[start:][:1000]))
            for row in self._connection.execute(query):
                data = json.loads(journals.unseal(self._space.keys, row.data, row.id))
                owners[row.number] = {"user": data["user"], "tenant": data["summary"]["tenant"]}
        return owners

    def _audit_record(self, row: Row[Any]) -> AuditRecord:
        return AuditRecord.model_validate_json(journals.unseal(self._space.keys, row.data, "audit"))


def _cursor(values: list[float]) -> str:
    return "r" + "_".join(map(repr, values))


def _read_cursor(text: str, size: int) -> list[float]:
    first, *rest = text.removeprefix("r").split("_")
    with contextlib.suppress(ValueError):
        values = [float(first), *map(int, rest)]
        if text.startswith("r") and len(values) == size and all(abs(each) < 2**62 for each in values):
            return values
    raise SurefootError("That cursor is not one that this list gave. Start again with none.")


def _equal(table: Table, **values: str | None) -> list[ColumnElement[bool]]:
    return [table.c[name] == sanitize_text(value) for name, value in values.items() if value is not None]


def _in_time(table: Table, filters: Filters) -> list[ColumnElement[bool]]:
    found = [table.c.at >= filters.since.timestamp()] if filters.since else []
    return found + ([table.c.at < filters.until.timestamp()] if filters.until else [])


def _labels(**values: str | None) -> list[str]:
    return [f"{name} {value}" for name, value in values.items() if value is not None]


def _search_terms(text: str | None) -> list[str]:
    if text is None:
        return []
    # A term with "=" would match only a Chinese character that stands alone. A run must have every term.
    found = [term for term in of_query(text) if not term.startswith("=")]
    if not found:
        raise SurefootError(f"The search {text[:80]!r} has only common words or signs, which are not indexed. Add one.")
    if len(found) > _MAX_TERMS:
        raise SurefootError(f"The search has more than {_MAX_TERMS} words. Keep the most telling ones.")
    return found


def _cost(names: dict[str, str | None], rows: list[Row[Any]]) -> CostRow:
    tokens, unpriced = sum(int(row.tokens) for row in rows), sum(int(row.unpriced) for row in rows)
    usd = None if tokens and unpriced == tokens else round(math.fsum(row.usd or 0 for row in rows), 9)
    return CostRow(**names, runs=sum(row.runs for row in rows), tokens=tokens, usd=usd, unpriced_tokens=unpriced)


def _unreadable_summary(row: Row[Any]) -> RunSummary:
    return RunSummary(
        id=row.id,
        agent=row.agent,
        goal="(This run cannot be read.)",
        status=row.status,
        stop_reason=row.stop_reason,
        started_at=utc_time(row.started_at),
        closed_at=None if row.place > OPEN else utc_time(row.place),
    )
