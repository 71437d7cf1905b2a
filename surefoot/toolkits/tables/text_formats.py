"""Reads the formats that are text: CSV, TSV, JSON and JSON Lines. An error tells the model which option to set."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from surefoot.environment import user_files
from surefoot.toolkits.tables.shapes import Grid, Row, TableError, Value, check_size, quoted
from surefoot.toolkits.tables.values import spelled_number

_EXAMPLES = "the one that it was saved in, such as cp1252, gbk or shift_jis"
# In a tie the earlier wins: a comma is the likeliest to be part of a value.
_SEPARATORS = "\t;|,"
_HINT = re.compile(r'"?sep=([^"\r\n])"?[,;\t ]*(?=[\r\n])', re.IGNORECASE)
_LONGEST_FIELD = 2**26
_STRING = r'("(?:[^"\\\n]|\\.)*+"?)'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*")
_TRAILING_COMMA = re.compile(rf"{_STRING}|,(?=\s*[\]}}])")
_SPACE = re.compile(r"\s*")


def decode(data: bytes, encoding: str | None = None) -> tuple[str, str]:
    """The text, and the name of its encoding."""
    if not encoding and _is_binary(data[:4096]):
        raise TableError("It is a binary file, not text.")
    try:
        text, name = user_files.decode(data, encoding)
    except user_files.NotText as error:
        raise TableError(str(error), "encoding", _EXAMPLES) from None
    except (LookupError, ValueError):
        raise TableError(f"There is no text encoding {quoted(encoding)}.", "encoding", _EXAMPLES) from None
    # With a byte-order mark, the name needs no byte order.
    return text, re.sub("-[lb]e$", "", name) if user_files.byte_order_mark(data) and not encoding else name


def _is_binary(start: bytes) -> bool:
    if user_files.byte_order_mark(start) or user_files.unicode_encoding(start) not in (None, "utf-8"):
        return False
    controls = len(re.findall(rb"[\x01-\x08\x0e-\x19\x1c\x1d]", start))
    return controls > len(start) / 50 + 1 or start.count(0) > len(start) / 2


def read_delimited(text: str, separator: str | None) -> Grid:
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_FIELD))
    if hint := _HINT.match(text):
        text = text[hint.end() :]
    separator = separator or (hint[1] if hint else _sniff(text))
    rows, cells = [], 0
    for row in _rows(text, separator):
        check_size(cells := cells + len(row.cells))
        rows.append(row)
    return Grid(rows, separator=separator, usual_mark="." if separator == "," else None)


def _rows(text: str, separator: str) -> Iterator[Row]:
    lines = io.StringIO(text, newline="").readlines()
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    while (start := reader.line_num) < len(lines):
        try:
            fields = next(reader)
        except csv.Error:
            # A quote that is left open would swallow the rows below it.
            if reader.line_num > start + 1 or lines[start].count('"') % 2:
                raise TableError(f'Line {start + 1} opens a quote (") and does not close it. Correct it.') from None
            fields = next(csv.reader([lines[start]], delimiter=separator, skipinitialspace=True))
        if fields:
            yield Row(start + 1, list(fields))


def _sniff(text: str) -> str:
    sample = text[:65536]
    lines = [line for line in sample.splitlines() if line.strip()]
    one_column = len(lines) > 1 and not re.search(f"[{_SEPARATORS}]", lines[0])
    if one_column and all(spelled_number(line.strip()) for line in lines[1:200]):
        return ";"
    best = max(_SEPARATORS, key=lambda separator: _fit(sample, separator))
    return best if _fit(sample, best) > 0 else ","


def _fit(sample: str, separator: str) -> float:
    rows = csv.reader(io.StringIO(sample, newline=""), delimiter=separator, skipinitialspace=True)
    filled = [row for row in rows if "".join(row).strip()]
    split = [row for row in filled if len(row) > 1]
    if len(split) * 4 <= len(filled) or (separator != "," and len(split) == 1 and split[0] is not filled[0]):
        return 0
    agreeing = max(Counter(map(len, split)).values())
    leftovers = sum(any(re.search(r'[\t;]|"$|,"', field) for field in row) for row in split)
    return len(split) + agreeing - leftovers / 2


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
        objects = [each if isinstance(each, dict) else {"value": each} for each in records]
        flat = [{name: _cell(value) for name, value in _leaves(each)} for each in objects]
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


def _cell(value: Any) -> Value:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=lambda number: json.loads(str(number)))
    cell: Value = value
    return cell
