"""Infers the type and the number or date format of each column from all of its values."""

import re
from collections.abc import Mapping, Sequence
from datetime import date
from decimal import Decimal
from typing import TypeVar

from surefoot.toolkits.tables.shapes import (
    Column,
    DateOrder,
    Grid,
    Mark,
    TableError,
    TableOptions,
    Uncomputed,
    Value,
    quoted,
)
from surefoot.toolkits.tables.values import ORDERS, Number, counted_date, is_identifier, spelled_date, spelled_number

K = TypeVar("K", DateOrder, Mark)

_MISSING = re.compile(r"n/?a|n\.a\.|nan|null|none|nil|\\N|[-\u2013\u2014?]+|[$€£] ?-|#[A-Z/0]+[!?]|#N/A", re.IGNORECASE)
_DATE_NAME = re.compile(r"(\b|_)(date|day|datum|fecha|timestamp|created|updated)(\b|_)|_at$|日期|日付", re.IGNORECASE)
_CODE_NAME = re.compile(r"(\b|_)(id|code|sku|zip|phone|version|ip|account)$", re.IGNORECASE)


def is_missing(cell: Value) -> bool:
    return cell is None or (isinstance(cell, str) and _MISSING.fullmatch(cell) is not None)


def as_number(cell: Value) -> Number | None:
    if isinstance(cell, Decimal):
        return Number({".": cell, ",": cell}) if cell.is_finite() and abs(cell.adjusted()) < 200 else None
    return spelled_number(cell) if isinstance(cell, str) else None


def as_date(cell: Value) -> dict[DateOrder, date]:
    if isinstance(cell, date):
        return dict.fromkeys(ORDERS, cell)
    return spelled_date(cell) if isinstance(cell, str) else {}


class _RawColumn:
    """A column's distinct values, each with all the numbers or dates that it could mean."""

    def __init__(self, name: str, cells: list[Value], grid: Grid) -> None:
        self.name, self.cells, self._grid = name, cells, grid
        for cell in cells:
            if isinstance(cell, Uncomputed):
                raise TableError(
                    f"Cell {cell} has a formula with no saved value. Open and save the file in a spreadsheet program."
                )
        self.present = [cell for cell in dict.fromkeys(cells) if not is_missing(cell)]
        coded = any(isinstance(cell, str) and is_identifier(cell) for cell in self.present) or (
            _CODE_NAME.search(name) and any(isinstance(cell, str) and not cell.isdecimal() for cell in self.present)
        )
        numbers = {} if coded else {cell: found for cell in self.present if (found := as_number(cell))}
        self.units = {number.unit: cell for cell, number in numbers.items() if number.unit}
        self.numbers = {cell: number.readings for cell, number in numbers.items()}
        self.dates = {cell: read for cell in self.present if cell not in numbers and (read := as_date(cell))}
        self.counted = False
        if numbers and not self.units and _DATE_NAME.search(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)):
            days = {cell: counted_date(next(iter(found.values()))) for cell, found in self.numbers.items()}
            if all(days.values()):
                self.dates |= {cell: dict.fromkeys(ORDERS, day) for cell, day in days.items() if day}
                self.numbers, self.counted = {}, True

    def where(self, cell: Value) -> str:
        line = self._grid.rows[self.cells.index(cell)].line
        return f"{self._grid.place} {line} has {quoted(cell)}"

    def whole(self, readings: Mapping[Value, object]) -> bool:
        return 0 < len(readings) == len(self.present)


def typed_columns(grid: Grid, names: Sequence[str], options: TableOptions) -> list[Column]:
    raw_columns = [_RawColumn(name, [row.at(index) for row in grid.rows], grid) for index, name in enumerate(names)]
    # A column whose format is ambiguous takes the format of the other columns, if those agree.
    marks = _unambiguous_formats([raw.numbers for raw in raw_columns if raw.whole(raw.numbers)])
    orders = _unambiguous_formats([raw.dates for raw in raw_columns if raw.whole(raw.dates)])
    columns = []
    for raw in raw_columns:
        if raw.whole(raw.dates):
            column = _dates(raw, options.date_order, orders, grid.notes)
        elif raw.whole(raw.numbers) and len(raw.units) < 2:
            column = _numbers(raw, options.decimal, marks, grid)
        else:
            column = _other(raw)
        if column.problem:
            grid.notes.append(f"{column.problem} It is read as text.")
        elif column.type != "text" and (gaps := [cell for cell in raw.cells if cell and is_missing(cell)]):
            grid.notes.append(f"In {quoted(raw.name)}, {raw.where(gaps[0])}: {len(gaps)} such read as empty.")
        columns.append(column)
    return columns


def _allowed(readings: Mapping[Value, Mapping[K, object]]) -> set[K]:
    return set.intersection(*map(set, {tuple(each) for each in readings.values()}))


def _unambiguous_formats(columns: Sequence[Mapping[Value, Mapping[K, object]]]) -> set[K]:
    return {way for column in columns if len(ways := _allowed(column)) == 1 for way in ways}


def _choose_format(
    raw: _RawColumn,
    readings: Mapping[Value, Mapping[K, object]],
    ways: set[K],
    option: str,
    hint: set[K],
    given: K | None,
) -> K:
    """Choose the column's date order or decimal mark. `ways` holds the formats that fit all of its values."""
    column = f"In the column {quoted(raw.name)},"
    if given:
        for cell in (cell for cell, found in readings.items() if given not in found):
            raise TableError(f"{column} {raw.where(cell)}, which does not fit {option} {given!r}. Correct either.")
        return given
    if not ways:
        first = min(readings, key=lambda cell: len(readings[cell]))
        other = next((cell for cell in readings if not readings[cell].keys() & readings[first].keys()), first)
        raise TableError(f"{column} {raw.where(first)} but {raw.where(other)}. Spell them in one way.")
    if len(hint) == 1 and hint <= ways:
        return min(hint)
    for cell, found in readings.items() if len(ways) > 1 else ():
        if len({found[way] for way in ways}) > 1:
            meanings = " or ".join(str(found[way]) for way in sorted(ways))
            choices = " or ".join(map(repr, sorted(ways)))
            raise TableError(f"{column} {raw.where(cell)}, which can be {meanings}.", option, choices)
    return min(ways)


def _dates(raw: _RawColumn, given: DateOrder | None, hint: set[DateOrder], notes: list[str]) -> Column:
    ways = _allowed(raw.dates)
    spelled = [str(cell) for cell, found in raw.dates.items() if len(set(found.values())) > 1]
    if "dmy" in ways and spelled and all("." in cell[:3] for cell in spelled) and not hint:
        hint = {"dmy"}  # Where dates have dots, the day comes first.
    if "ymd" in ways and len(ways) > 1 and hint != {"ymd"} and not given:
        ways.remove("ymd")
        if len(ways) == 1 and spelled:
            notes.append(f"In {quoted(raw.name)}, {raw.where(spelled[0])}: the year is taken to come last.")
    order = _choose_format(raw, raw.dates, ways, "date_order", hint, given)
    if raw.counted:
        notes.append(f"The numbers in {quoted(raw.name)} are read as dates.")
    return Column(raw.name, "date", [raw.dates[c][order] if c in raw.dates else None for c in raw.cells])


def _numbers(raw: _RawColumn, given: Mark | None, hint: set[Mark], grid: Grid) -> Column:
    ways = _allowed(raw.numbers)
    if not hint and not given and grid.usual_mark in ways:
        hint = {grid.usual_mark}
        unsure = [cell for cell, found in raw.numbers.items() if len(set(found.values())) > 1]
        if unsure and len(ways) > 1:
            grid.notes.append(f"In {quoted(raw.name)}, {raw.where(unsure[0])}: the decimal mark is taken as '.'.")
    mark = _choose_format(raw, raw.numbers, ways, "decimal", hint, given)
    values: list[Value] = [raw.numbers[cell][mark] if cell in raw.numbers else None for cell in raw.cells]
    return Column(raw.name, "number", values, unit=next(iter(raw.units), ""))


def _other(raw: _RawColumn) -> Column:
    if not raw.present:
        return Column(raw.name, "empty", [None] * len(raw.cells))
    if all(str(cell).lower() in ("true", "false") for cell in raw.present):
        return Column(raw.name, "boolean", [None if is_missing(c) else str(c).lower() == "true" for c in raw.cells])
    likely_type = problem = ""
    filled = [cell for cell in raw.cells if not is_missing(cell)]
    if raw.whole(raw.numbers):
        likely_type, (one, two, *_) = "number", raw.units.values()
        problem = f"The column {quoted(raw.name)} mixes units: {raw.where(one)} and {raw.where(two)}."
    for kind, fitting in (("number", raw.numbers), ("date", raw.dates)):
        if not raw.whole(fitting) and sum(cell in fitting for cell in filled) * 2 >= len(filled):
            likely_type, odd = kind, next(cell for cell in raw.present if cell not in fitting)
            problem = f"In the column {quoted(raw.name)}, {raw.where(odd)}, which is not a {kind}."
    values: list[Value] = [None if cell is None else str(cell) for cell in raw.cells]
    return Column(raw.name, "text", values, likely_type=likely_type, problem=problem)
