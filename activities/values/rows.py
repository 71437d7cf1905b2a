"""Converts tables, rows and query results to lists and dicts. It uses duck typing, to import no library."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any


def is_query_result(value: object) -> bool:
    """A DB-API cursor, or one of SQLAlchemy's results. It can be read once, while its connection is open."""
    return callable(getattr(type(value), "fetchall", None))


def fetch_all(result: Any) -> object:
    if not getattr(result, "returns_rows", True) or getattr(result, "description", ()) is None:
        return {"rowcount": result.rowcount}
    names = [column[0] for column in getattr(result, "description", ())]
    return [Row(names, row) if names and type(row) in (tuple, list) else row for row in result.fetchall()]


class Row:
    """A plain tuple from a cursor, with the names of its columns."""

    def __init__(self, names: Sequence[str], values: Sequence[object]) -> None:
        self._fields = names
        self._values = values

    def __getitem__(self, index: int) -> object:
        return self._values[index]


def column_names(row: Any) -> Sequence[str] | None:
    """The names in a namedtuple, a `sqlite3.Row`, an SQLAlchemy row or a numpy record. None for anything else."""
    if isinstance(row, Mapping | type) or not hasattr(type(row), "__getitem__"):
        return None
    if getattr(row, "shape", None) == ():
        return getattr(row.dtype, "names", None)
    if isinstance(names := getattr(row, "_fields", None), tuple | list):
        return names
    # A row iterates over its values, where a mapping iterates over its keys.
    return row.keys() if isinstance(row, Sequence) and hasattr(row, "keys") else None


def named(names: Iterable[object], values: Iterable[object]) -> dict[object, object]:
    """A join can give two columns one name. The second becomes `id_2`."""
    row: dict[object, object] = {}
    for name, value in zip(names, values, strict=True):
        key, count = name, 1
        while key in row:
            count += 1
            key = f"{name}_{count}"
        row[key] = value
    return row


def table_rows(table: Any) -> object:
    """The whole of a pandas, polars, pyarrow or numpy container. NotImplemented for anything else."""
    kind = type(table)
    if kind.__name__ in ("NAType", "NaTType"):  # The missing values of pandas.
        return None
    if hasattr(kind, "read_next_batch"):  # A pyarrow stream.
        return table.read_all()
    if hasattr(kind, "itertuples"):
        return _pandas_rows(table)
    if hasattr(kind, "iloc") and hasattr(kind, "items"):  # A pandas Series.
        values = _with_nulls(table)
        return values if _is_row_numbers(table.index) else named(table.index, values)
    if hasattr(kind, "collect_schema") and hasattr(kind, "collect"):  # A polars LazyFrame.
        return table.collect()
    if hasattr(kind, "column_names") and hasattr(kind, "to_pylist"):  # A pyarrow Table or RecordBatch.
        columns = [column.to_pylist() for column in table.columns]
        return [named(table.column_names, row) for row in zip(*columns, strict=True)]
    dtype = getattr(table, "dtype", None)
    if getattr(dtype, "names", None):
        return list(table)
    if getattr(dtype, "kind", None) in ("M", "m") and "ns" in str(dtype) and hasattr(kind, "tobytes"):
        # numpy would give nanoseconds as bare numbers.
        return table.astype(str(dtype).replace("ns", "us")).tolist()
    for method in ("to_dicts", "to_pylist", "as_py", "tolist", "to_list"):
        if callable(getattr(kind, method, None)):
            return getattr(table, method)()
    return NotImplemented


def _pandas_rows(frame: Any) -> list[dict[object, object]]:
    names = list(frame.columns)
    columns = [_with_nulls(frame.iloc[:, position]) for position in range(len(names))]
    if not _is_row_numbers(index := frame.index):
        names = [*(name or "index" for name in index.names), *names]
        columns = [*(list(index.get_level_values(level)) for level in range(index.nlevels)), *columns]
    return [named(names, row) for row in zip(*columns, strict=True)]


def _with_nulls(series: Any) -> list[object]:
    return [None if missing else value for value, missing in zip(series.tolist(), series.isna(), strict=True)]


def _is_row_numbers(index: Any) -> bool:
    """Whether the index is 0, 1, 2 and so on. Any other index is data, such as the groups after `groupby`."""
    return list(index.names) == [None] and index.dtype.kind == "i" and index.tolist() == list(range(len(index)))
