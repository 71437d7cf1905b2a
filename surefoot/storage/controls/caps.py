"""What has been used of each cap. A call's share is one row, and a total is read and added to under one lock."""

import contextlib
import uuid
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, Decimal
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import ColumnElement, Connection, delete, func, insert, select

from surefoot.core.base import digest
from surefoot.core.controls import CapRule, CapStatus, CapUse
from surefoot.storage.database.engine import Database, clock, lock, upsert
from surefoot.storage.database.tables import cap_shares as shares
from surefoot.storage.database.tables import caps

_BILLION = 10**9
_LOCK_SECONDS = 10.0
_MAX_USES = 20
_RULES = TypeAdapter(list[CapRule])
_SUMS = func.coalesce(func.sum(shares.c.whole), 0), func.coalesce(func.sum(shares.c.billionths), 0)
_ROUGHLY = shares.c.whole + shares.c.billionths * 1e-9


@dataclass(frozen=True)
class Charge:
    """What one call adds to one cap."""

    rule: CapRule
    holder: str
    amount: Decimal
    tenant: str | None
    run: str


Exceeded = list[tuple[Charge, Decimal]]
"""The charges that do not fit, each with what is used already."""


@dataclass(frozen=True)
class CapTable:
    database: Database
    space: str

    def exceeded(self, key: str, charges: Sequence[Charge]) -> Exceeded:
        """Look, and reserve nothing."""
        with self.database.reading() as connection:
            return self._exceeded(connection, key, charges, clock(connection))

    def reserve(self, key: str, charges: Sequence[Charge], approved: Collection[str]) -> Exceeded:
        """Reserve all the charges, or none. `approved` has the ids of the caps that a person let the call exceed."""
        with self._locked(charges) as (connection, now):
            exceeded = self._exceeded(connection, key, charges, now)
            if any(each.rule.over == "refuse" or each.rule.id not in approved for each, _ in exceeded):
                return exceeded
            self._put(connection, key, charges, now)
        return []

    def release(self, key: str) -> None:
        with self.database.writing() as connection:
            connection.execute(delete(shares).where(shares.c.key == key))

    def open_model_call(self, key: str, charges: Sequence[Charge], seconds: float) -> Exceeded | None:
        """Begin a call whose cost is not known yet. None means that it must wait for the calls in progress.

        Each of those counts as much as the dearest call in the window. Otherwise a burst could pass any cap.
        """
        with self._locked(charges) as (connection, now):
            exceeded, must_wait = [], False
            for charge in charges:
                ended = shares.c.open_until.is_(None)
                others = func.count().filter(shares.c.open_until > now, shares.c.key != key)
                totals = select(*_SUMS, others, func.max(_ROUGHLY).filter(ended)).where(self._window(charge, now))
                whole, billionths, in_progress, dearest = connection.execute(totals).one()
                if (used := _amount(whole, billionths)) >= charge.rule.limit:
                    exceeded.append((charge, used))
                elif in_progress and (dearest is None or in_progress * dearest >= charge.rule.limit - used):
                    must_wait = True
            if exceeded or must_wait:
                return exceeded or None
            self._put(connection, key, charges, now, open_until=now + seconds)
        return []

    def close_model_call(self, key: str, charges: Sequence[Charge], paid: bool) -> None:
        """A retry of the activity has the same key and costs money again, so the cost gets a key of its own."""
        with self._locked(charges) as (connection, now):
            connection.execute(delete(shares).where(shares.c.key == key))
            if paid:
                self._put(connection, uuid.uuid4().hex, charges, now)

    def declare(self, agent: str, rules: list[CapRule]) -> None:
        with self.database.writing() as connection:
            listed = {"caps": _RULES.dump_json(rules).decode()}
            new = upsert(connection, caps).values(space=self.space, agent=agent, **listed)
            connection.execute(new.on_conflict_do_update(index_elements=["space", "agent"], set_=listed))
            connection.execute(delete(shares).where(shares.c.expires_at < clock(connection)))

    def declared(self) -> dict[str, list[CapRule]]:
        with self.database.reading() as connection:
            rows = connection.execute(select(caps.c.agent, caps.c.caps).where(caps.c.space == self.space))
            return {agent: _RULES.validate_json(listed) for agent, listed in rows}

    def statuses(self, tenant: str | None, user: str | None) -> list[CapStatus]:
        agents: dict[CapRule, list[str]] = {}
        for agent, rules in sorted(self.declared().items()):
            for rule in rules:
                agents.setdefault(rule, []).append(agent)
        with self.database.reading() as connection:
            return [
                CapStatus(**dict(rule), agents=names, uses=self._uses(connection, rule, tenant, user))
                for rule, names in agents.items()
                if user is None or rule.by == "user"
            ]

    def _uses(self, connection: Connection, rule: CapRule, tenant: str | None, user: str | None) -> list[CapUse]:
        wanted = [shares.c.counter == self._counter(rule), shares.c.at > clock(connection) - rule.seconds]
        wanted += [shares.c.tenant == tenant] if tenant else []
        wanted += [shares.c.holder == rule.holder(tenant, user)] if user else []
        totals = select(func.max(shares.c.tenant), func.max(shares.c.run), *_SUMS).where(*wanted)
        rows = connection.execute(totals.group_by(shares.c.holder).order_by(func.sum(_ROUGHLY).desc()).limit(_MAX_USES))
        return [
            CapUse(tenant=its_tenant if rule.by else tenant, run=run, used=_amount(whole, billionths))
            for its_tenant, run, whole, billionths in rows
        ]

    def _exceeded(self, connection: Connection, key: str, charges: Sequence[Charge], now: float) -> Exceeded:
        exceeded = []
        for charge in charges:
            totals = select(*_SUMS, func.max(shares.c.key).filter(shares.c.key == key))
            whole, billionths, reserved = connection.execute(totals.where(self._window(charge, now))).one()
            # An earlier attempt of this call has reserved the amount, and every call since then has counted it.
            if not reserved and (used := _amount(whole, billionths)) + charge.amount > charge.rule.limit:
                exceeded.append((charge, used))
        return exceeded

    def _put(
        self, connection: Connection, key: str, charges: Sequence[Charge], now: float, open_until: float | None = None
    ) -> None:
        connection.execute(delete(shares).where(shares.c.key == key))
        # An hourly and a daily cap on the same thing share one row, which is kept for the longer window.
        by_counter = {each.rule.counter: each for each in sorted(charges, key=lambda each: each.rule.seconds)}
        for charge in by_counter.values():
            connection.execute(delete(shares).where(self._total(charge), shares.c.expires_at < now))
            whole, billionths = divmod(int((charge.amount * _BILLION).to_integral_value(ROUND_CEILING)), _BILLION)
            row = {"key": key, "counter": self._counter(charge.rule), "holder": charge.holder, "run": charge.run}
            times = {"at": now, "expires_at": now + charge.rule.seconds, "open_until": open_until}
            new = insert(shares).values(tenant=charge.tenant, whole=whole, billionths=billionths, **row, **times)
            connection.execute(new)

    @contextlib.contextmanager
    def _locked(self, charges: Sequence[Charge]) -> Iterator[tuple[Connection, float]]:
        with self.database.writing() as connection:
            # Every transaction takes its locks in the same order, so that two cannot wait for each other.
            for name in sorted({self._counter(charge.rule) + charge.holder for charge in charges}):
                lock(connection, name, _LOCK_SECONDS)
            yield connection, clock(connection)

    def _counter(self, rule: CapRule) -> str:
        return digest(self.space, rule.counter)

    def _total(self, charge: Charge) -> ColumnElement[bool]:
        return (shares.c.counter == self._counter(charge.rule)) & (shares.c.holder == charge.holder)

    def _window(self, charge: Charge, now: float) -> ColumnElement[bool]:
        return self._total(charge) & (shares.c.at > now - charge.rule.seconds)


def _amount(whole: Any, billionths: Any) -> Decimal:
    return Decimal(whole) + Decimal(billionths) / _BILLION
