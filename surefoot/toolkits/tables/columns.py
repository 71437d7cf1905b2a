"""The type and the spelling of each column, decided for the column as a whole."""

import re
from collections.abc import Mapping, Sequence
from datetime import date
from decimal import Decimal
from typing import TypeVar

from surefoot.toolkits.tables.dates import ORDERS, counted_date, spelled_date
from surefoot.toolkits.tables.numbers import Number, is_identifier, spelled_number
from surefoot.toolkits.tables.shapes import (
    Column,
    DateOrder,
    Grid,
    Mark,
    Reading,
    TableError,
    Uncomputed,
    Value,
    quoted,
)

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


class _Draft:
    """One column's distinct values, with every reading of each."""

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


def typed_columns(grid: Grid, names: Sequence[str], reading: Reading) -> list[Column]:
    drafts = [_Draft(name, [row.at(index) for row in grid.rows], grid) for index, name in enumerate(names)]
    # A column that leaves its spelling open follows the others, if they agree.
    marks = _shown([draft.numbers for draft in drafts if draft.whole(draft.numbers)])
    orders = _shown([draft.dates for draft in drafts if draft.whole(draft.dates)])
    columns = []
    for draft in drafts:
        if draft.whole(draft.dates):
            column = _dates(draft, reading.date_order, orders, grid.notes)
        elif draft.whole(draft.numbers) and len(draft.units) < 2:
            column = _numbers(draft, reading.decimal, marks, grid)
        else:
            column = _other(draft)
        if column.problem:
            grid.notes.append(f"{column.problem} It is read as text.")
        elif column.type != "text" and (gaps := [cell for cell in draft.cells if cell and is_missing(cell)]):
            grid.notes.append(f"In {quoted(draft.name)}, {draft.where(gaps[0])}: {len(gaps)} such read as empty.")
        columns.append(column)
    return columns


def _allowed(readings: Mapping[Value, Mapping[K, object]]) -> set[K]:
    return set.intersection(*map(set, {tuple(each) for each in readings.values()}))


def _shown(columns: Sequence[Mapping[Value, Mapping[K, object]]]) -> set[K]:
    return {way for column in columns if len(ways := _allowed(column)) == 1 for way in ways}


def _settle(
    draft: _Draft,
    readings: Mapping[Value, Mapping[K, object]],
    ways: set[K],
    option: str,
    hint: set[K],
    given: K | None,
) -> K:
    """The one spelling of a column. `ways` are those that all of its values allow."""
    column = f"In the column {quoted(draft.name)},"
    if given:
        for cell in (cell for cell, found in readings.items() if given not in found):
            raise TableError(f"{column} {draft.where(cell)}, which does not fit {option} {given!r}. Correct either.")
        return given
    if not ways:
        first = min(readings, key=lambda cell: len(readings[cell]))
        other = next((cell for cell in readings if not readings[cell].keys() & readings[first].keys()), first)
        raise TableError(f"{column} {draft.where(first)} but {draft.where(other)}. Spell them in one way.")
    if len(hint) == 1 and hint <= ways:
        return min(hint)
    for cell, found in readings.items() if len(ways) > 1 else ():
        if len({found[way] for way in ways}) > 1:
            meanings = " or ".join(str(found[way]) for way in sorted(ways))
            choices = " or ".join(map(repr, sorted(ways)))
            raise TableError(f"{column} {draft.where(cell)}, which can be {meanings}.", option, choices)
    return min(ways)


def _dates(draft: _Draft, given: DateOrder | None, hint: set[DateOrder], notes: list[str]) -> Column:
    ways = _allowed(draft.dates)
    spelled = [str(cell) for cell, found in draft.dates.items() if len(set(found.values())) > 1]
    if "dmy" in ways and spelled and all("." in cell[:3] for cell in spelled) and not hint:
        hint = {"dmy"}  # Where dates have dots, the day comes first.
    if "ymd" in ways and len(ways) > 1 and hint != {"ymd"} and not given:
        ways.remove("ymd")
        if len(ways) == 1 and spelled:
            notes.append(f"In {quoted(draft.name)}, {draft.where(spelled[0])}: the year is taken to come last.")
    order = _settle(draft, draft.dates, ways, "date_order", hint, given)
    if draft.counted:
        notes.append(f"The numbers in {quoted(draft.name)} are read as dates.")
    return Column(draft.name, "date", [draft.dates[c][order] if c in draft.dates else None for c in draft.cells])


def _numbers(draft: _Draft, given: Mark | None, hint: set[Mark], grid: Grid) -> Column:
    ways = _allowed(draft.numbers)
    if not hint and not given and grid.usual_mark in ways:
        hint = {grid.usual_mark}
        unsure = [cell for cell, found in draft.numbers.items() if len(set(found.values())) > 1]
        if unsure and len(ways) > 1:
            grid.notes.append(f"In {quoted(draft.name)}, {draft.where(unsure[0])}: the decimal mark is taken as '.'.")
    mark = _settle(draft, draft.numbers, ways, "decimal", hint, given)
    values: list[Value] = [draft.numbers[cell][mark] if cell in draft.numbers else None for cell in draft.cells]
    return Column(draft.name, "number", values, unit=next(iter(draft.units), ""))


def _other(draft: _Draft) -> Column:
    if not draft.present:
        return Column(draft.name, "empty", [None] * len(draft.cells))
    if all(str(cell).lower() in ("true", "false") for cell in draft.present):
        return Column(draft.name, "boolean", [None if is_missing(c) else str(c).lower() == "true" for c in draft.cells])
    mostly = problem = ""
    filled = [cell for cell in draft.cells if not is_missing(cell)]
    if draft.whole(draft.numbers):
        mostly, (one, two, *_) = "number", draft.units.values()
        problem = f"The column {quoted(draft.name)} mixes units: {draft.where(one)} and {draft.where(two)}."
    for kind, fitting in (("number", draft.numbers), ("date", draft.dates)):
        if not draft.whole(fitting) and sum(cell in fitting for cell in filled) * 2 >= len(filled):
            mostly, odd = kind, next(cell for cell in draft.present if cell not in fitting)
            problem = f"In the column {quoted(draft.name)}, {draft.where(odd)}, which is not a {kind}."
    values: list[Value] = [None if cell is None else str(cell) for cell in draft.cells]
    return Column(draft.name, "text", values, mostly=mostly, problem=problem)
