"""A cap's total is exact under a race, on both databases."""

from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from surefoot.core.controls import CapRule
from surefoot.storage.controls import caps
from surefoot.storage.controls.caps import CapTable, Charge
from surefoot.storage.database.engine import Database
from tests.postgres import postgres  # noqa: F401


@pytest.fixture(params=["sqlite", "postgres"])
def tables(request, tmp_path):
    """Each has its own connection pool and its own locks, as a worker does."""
    url = request.getfixturevalue("postgres").create_database() if request.param == "postgres" else None
    databases = [Database(url, tmp_path) for _ in range(4)]
    yield [CapTable(database, "default~") for database in databases]
    for database in databases:
        database.close()


def charge(amount, limit, *, seconds=3600, of="usd", over="refuse", kind="tool"):
    rule = CapRule(kind=kind, name="pay", limit=limit, of=of, per="1h", seconds=seconds, by=None, over=over)
    return Charge(rule, "", Decimal(amount), None, "run")


def used(table, charge):
    table.declare("bank", [charge.rule])
    return sum(use.used for use in table.statuses(None, None)[0].uses)


def test_racing_workers_fill_a_cap_exactly_and_a_call_takes_all_its_shares_or_none(tables):
    money, calls = charge("0.1", 3), charge(1, 1000, of=None)

    def reserve(number):
        charges = [money, calls] if number % 2 else [calls, money]
        return not tables[number % 4].reserve(f"key{number}", charges, [])

    with ThreadPoolExecutor(12) as threads:
        admitted = sum(threads.map(reserve, range(60)))
    assert (admitted, used(tables[0], money), used(tables[0], calls)) == (30, 3, 30)


def test_a_retry_counts_once_a_release_frees_and_the_window_rolls(tables, monkeypatch):
    table, hourly, daily = tables[0], charge(6, 10), charge(6, 15, seconds=86400)
    assert table.reserve("a", [hourly, daily], []) == table.reserve("a", [hourly, daily], []) == []
    assert table.reserve("b", [hourly, daily], []) == [(hourly, 6)]
    table.release("a")
    assert table.reserve("b", [hourly, daily], []) == []

    real = caps.clock
    monkeypatch.setattr(caps, "clock", lambda connection: real(connection) + 3601)
    assert table.reserve("c", [hourly, daily], []) == []
    monkeypatch.setattr(caps, "clock", lambda connection: real(connection) + 7202)
    assert table.reserve("d", [hourly, daily], []) == [(daily, 12)]


def test_an_approval_lifts_only_a_cap_that_asks(tables):
    table, asks, refuses = tables[0], charge(6, 5, over="ask"), charge(6, 4)
    assert table.reserve("a", [asks], []) == [(asks, 0)]
    assert table.reserve("a", [asks, refuses], [asks.rule.id, refuses.rule.id]) == [(asks, 0), (refuses, 0)]
    assert (table.reserve("a", [asks], [asks.rule.id]), used(table, asks)) == ([], 6)


def test_a_model_call_waits_while_those_in_progress_may_use_the_rest(tables):
    table, unknown, paid = tables[0], [charge(0, 10, kind="model")], [charge(4, 10, kind="model")]
    assert [table.open_model_call(key, unknown, 60) for key in "ab"] == [[], None]
    table.close_model_call("a", paid, True)
    assert [table.open_model_call(key, unknown, 60) for key in "bcd"] == [[], [], None]
    for key in "bc":
        table.close_model_call(key, paid, True)
    assert table.open_model_call("d", unknown, 60) == [(unknown[0], 12)]
