"""Containers of rows arrive whole, with the names of their columns."""

import contextlib
import sqlite3
from collections import namedtuple
from importlib import import_module

import attrs
import pytest
import sqlalchemy as sa
from sqlalchemy import orm

from surefoot import tool
from surefoot.activities.values.to_json import jsonable
from tests.authoring.support import Worker

ROWS = [{"id": number, "name": f"n{number}"} for number in range(70)]
QUERY = " union all ".join(f"select {row['id']} as id, '{row['name']}' as name" for row in ROWS)
Pair = namedtuple("Pair", "id name")


@attrs.define
class Attributes:
    id: int
    name: str


class Plain:
    def __init__(self, id, name):
        self.id, self.name, self._connection = id, name, "private"


class Base(orm.DeclarativeBase):
    pass


class Mapped(Base):
    __tablename__ = "mapped"
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
    name: orm.Mapped[str]


def sqlite(stack, factory=None):
    connection = stack.enter_context(contextlib.closing(sqlite3.connect(":memory:", check_same_thread=False)))
    connection.row_factory = factory
    return connection.execute(QUERY)


def alchemy(stack):
    engine = sa.create_engine("sqlite://", poolclass=sa.NullPool, connect_args={"check_same_thread": False})
    return stack.enter_context(engine.connect()).execute(sa.text(QUERY))


CONTAINERS = {
    "pandas": lambda _: import_module("pandas").DataFrame(ROWS),
    "pandas with an index": lambda _: import_module("pandas").DataFrame(ROWS).set_index("id"),
    "polars": lambda _: import_module("polars").DataFrame(ROWS),
    "lazy polars": lambda _: import_module("polars").DataFrame(ROWS).lazy(),
    "pyarrow": lambda _: import_module("pyarrow").Table.from_pylist(ROWS),
    "pyarrow reader": lambda _: import_module("pyarrow").Table.from_pylist(ROWS).to_reader(),
    "numpy": lambda _: import_module("numpy").array([Pair(**row) for row in ROWS], [("id", "i8"), ("name", "U5")]),
    "cursor": sqlite,
    "sqlite3.Row": lambda stack: sqlite(stack, sqlite3.Row).fetchall(),
    "SQLAlchemy result": alchemy,
    "SQLAlchemy rows": lambda stack: alchemy(stack).all(),
    "SQLAlchemy mappings": lambda stack: alchemy(stack).mappings(),
    "SQLAlchemy objects": lambda _: [Mapped(**row) for row in ROWS],
    "namedtuples": lambda _: [Pair(**row) for row in ROWS],
    "attrs": lambda _: [Attributes(**row) for row in ROWS],
    "plain objects": lambda _: {row["id"]: Plain(**row) for row in ROWS}.values(),
}


@pytest.mark.parametrize("name", CONTAINERS)
async def test_rows_arrive_whole_with_their_names(tmp_path, name):
    with contextlib.ExitStack() as stack:
        worker = Worker(tool(lambda: CONTAINERS[name](stack), name="query"), tmp_path)
        assert (await worker.call()).result.value == ROWS
        assert jsonable({"rows": CONTAINERS[name](stack)}) == {"rows": ROWS}


def test_labels_dates_and_missing_values_keep_their_meaning():
    import numpy as np
    import pandas as pd
    import polars as pl
    import pyarrow as pa

    for value, expected in [
        (pd.Series(["a", "a", "b"]).value_counts(), {"a": 2, "b": 1}),
        (pd.DataFrame({"at": pd.to_datetime(["2026-01-02", None])}), [{"at": "2026-01-02T00:00:00"}, {"at": None}]),
        (pd.DataFrame([[1, 2.5]], columns=["id", "id"]), [{"id": 1, "id_2": 2.5}]),
        ([pd.NA, pd.NaT], [None, None]),
        (np.array(["2026-01-02"], dtype="datetime64[ns]"), ["2026-01-02T00:00:00"]),
        ([np.int64(1), np.eye(1), pl.Series([1]), pa.array([1]), pa.scalar(1)], [1, [[1.0]], [1], [1], 1]),
        (object(), "[object has no JSON form]"),
    ]:
        assert jsonable(value) == expected


async def test_return_type_of_plain_tuples_gets_rows_without_names(tmp_path):
    @tool
    def query() -> list[tuple[int, str]]:
        return [Pair(1, "a")]

    report = await Worker(query, tmp_path).call()
    assert (report.failure, report.result.value) == (None, [[1, "a"]])
