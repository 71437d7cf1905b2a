"""JSON and JSON Lines."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from surefoot.toolkits.tables.shapes import Grid, Row, TableError, Value, check_size, quoted

_STRING = r'("(?:[^"\\\n]|\\.)*+"?)'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*")
_TRAILING_COMMA = re.compile(rf"{_STRING}|,(?=\s*[\]}}])")
_SPACE = re.compile(r"\s*")


def read_records(text: str, key: str | None) -> Grid:
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    notes: list[str] = []
    try:
        try:
            values = list(_values(text))
        except json.JSONDecodeError:
            values = list(_values(_TRAILING_COMMA.sub(r"\1", _COMMENT.sub(r"\1", text))))
        records = _records(values[0], key, notes) if len(values) == 1 else values
        if records and all(isinstance(record, list) for record in records):
            rows = [Row(number, [_cell(item) for item in record]) for number, record in enumerate(records, 1)]
            return Grid(rows, place="record", usual_mark=".", notes=notes)
        flat = [dict(_flat(each if isinstance(each, dict) else {"value": each})) for each in records]
    except json.JSONDecodeError as error:
        raise TableError(f"Line {error.lineno} is not valid JSON: {error.msg}, at column {error.colno}.") from None
    except (RecursionError, ArithmeticError):
        raise TableError("It is nested too deeply, or has too large a number, to be a table.") from None
    names = list(dict.fromkeys(name for record in flat for name in record))
    check_size(len(names) * len(flat))
    rows = [Row(number, [record.get(name) for name in names]) for number, record in enumerate(flat, 1)]
    return Grid(rows, names, place="record", usual_mark=".", notes=notes)


def _values(text: str) -> Iterator[Any]:
    decoder = json.JSONDecoder(parse_float=Decimal, parse_int=Decimal, parse_constant=str, strict=False)
    at = 0
    while (space := _SPACE.match(text, at)) and space.end() < len(text):
        value, at = decoder.raw_decode(text, space.end())
        yield value


def _records(value: Any, key: str | None, notes: list[str]) -> list[Any]:
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    lists = {name: item for name, item in _leaves(value) if isinstance(item, list)}
    tables = [name for name, item in lists.items() if item and isinstance(item[0], dict | list)]
    if key is not None and key not in lists:
        raise TableError(f"It has no list {quoted(key)}.", "sheet", " or ".join(map(quoted, lists)) or "nothing")
    if key is None and len(tables) > 1:
        raise TableError("It holds several lists of records.", "sheet", " or ".join(map(quoted, tables)))
    if name := key or next(iter(tables), None):
        notes.append(f"Read the list {quoted(name)}.")
        header = lists.get("columns") if lists[name] and isinstance(lists[name][0], list) else None
        return [header, *lists[name]] if header else lists[name]
    if lists.keys() == value.keys() and len({len(item) for item in lists.values()}) <= 1:
        return [dict(zip(lists, cells, strict=True)) for cells in zip(*lists.values(), strict=True)]
    if len(value) > 1 and all(isinstance(item, dict) for item in value.values()):
        notes.append("Each key of the outer object is a row.")
        return [{"(key)": name} | item for name, item in value.items()]
    return [value]


def _leaves(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _flat(record: dict[str, Any]) -> Iterator[tuple[str, Value]]:
    return ((name, _cell(value)) for name, value in _leaves(record))


def _cell(value: Any) -> Value:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=lambda number: json.loads(str(number)))
    cell: Value = value
    return cell
