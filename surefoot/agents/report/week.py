"""Loads the table, and turns it into this week's series. Only the dates in the rows decide which week they are in."""

import random
import re
import unicodedata
from collections import defaultdict
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

from surefoot import ToolError
from surefoot.agents.common.environment import read_file
from surefoot.agents.report.records import Data, Series
from surefoot.agents.report.settings import MAX_ROWS, Settings, variable
from surefoot.toolkits.tables import Column, Table, TableError, parse_table, table_from_rows

HISTORY = timedelta(weeks=9)

_MOST_MEASURES = 12
_MOST_GROUPS = 50
_NO_MEASURE = re.compile(r"(^| )(id|no|nr|number|code|zip|sku|phone|year|month|week)$|^$|^(week|month) ")
_AVERAGED = re.compile(r"\b(price|rate|ratio|pct|percent|avg|average|mean|latency|temperature)\b")


def load(settings: Settings, since: date, today: date) -> Table:
    try:
        if settings.database:
            found = settings.database.query(
                settings.query, {"since": since.isoformat()} if ":since" in settings.query else {}
            )
            if found.truncated:
                raise ToolError(
                    f"The query gives more than {MAX_ROWS:,} rows or 50 MB, and a part would give wrong totals. "
                    "Sum by day in it, and keep to the dates from :since."
                )
            return table_from_rows(found.columns, found.rows, settings.table_options)
        return parse_table(_read(settings.file) if settings.file else sample(today), settings.table_options)
    except TableError as error:
        remedy = f" Set {variable(error.option)} to {error.choices}." if error.option else ""
        raise ToolError(f"{settings.source}: {error.problem}{remedy}") from None


def _read(file: Path) -> bytes:
    try:
        # Opening a pipe would block until something writes to it.
        if not file.is_file():
            raise ToolError(f"There is no file {file}. Check {variable('file')}.", "not_found")
        return read_file(file, max_mb=50)
    except OSError as error:
        raise ToolError(f"{file} cannot be read: {error.strerror}.", "refused") from None


def sample(today: date) -> bytes:
    """Nine weeks of a shop's sales up to yesterday, with quiet weekends, one collapse and one spike."""
    noise, lines = random.Random(7), ["date,region,orders,revenue"]
    for back in range(63, 0, -1):
        day = today - timedelta(back)
        for region, usual in {"North": 120, "South": 80, "West": 50}.items():
            event = {("South", 3): 0.2, ("West", 5): 2.6}.get((region, back), 1)
            orders = round(usual * event * (0.7 if day.weekday() > 4 else 1) * noise.uniform(0.94, 1.06))
            lines.append(f"{day},{region},{orders},{orders * noise.uniform(41, 43):.2f}")
    return "\n".join(lines).encode()


def this_week(table: Table, settings: Settings, now: date) -> Data:
    if not table.lines:
        raise ToolError(f"There are no rows in {settings.source}, so there is nothing to report.")
    days = [_day(value) for value in _date_column(table, settings).values]
    known = [day for day in days if day]
    end = now if now in known else now - timedelta(1)
    start = end - timedelta(6)
    rows = sum(start <= day <= end for day in known)
    if not rows:
        raise ToolError(
            f"There are no rows for this week, {start} to {end}, in {settings.source}. "
            f"Its dates run from {min(known)} to {max(known)}. Refresh the data."
        )
    notes = list(table.notes)
    undated = [line for line, day in zip(table.lines, days, strict=True) if day is None]
    if undated:
        notes.append(f"Left out for having no date: {len(undated)} rows, first {table.line_label} {undated[0]}.")
    if ahead := sum(day > now for day in known):
        notes.append(f"Left out for being dated after today: {ahead} rows.")
    kept = {row: day for row, day in enumerate(days) if day and end - HISTORY < day <= end}
    groups, series = _groups(table, settings, kept), []
    for column in _measures(table, settings):
        blank = [table.lines[row] for row, day in kept.items() if day >= start and column.values[row] is None]
        if blank:
            notes.append(
                f"{column.name} is empty in {len(blank)} of this week's rows, first {table.line_label} {blank[0]}."
            )
        if len(blank) < rows:
            series += _series(column, kept, groups)
    if not series:
        raise ToolError(f"This week's rows in {settings.source} hold no numbers, so there is nothing to report.")
    return Data(source=settings.source, end=end, partial=end == now, rows=rows, series=series, notes=notes)


def _day(value: object) -> date | None:
    if isinstance(value, datetime):
        return (value.astimezone() if value.tzinfo and 1970 < value.year < 9999 else value).date()
    return value if isinstance(value, date) else None


def _words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))


def _named(table: Table, name: str, setting: str) -> Column:
    for column in sorted(table.columns, key=lambda column: column.name != name):
        if _words(column.name) == _words(name):
            return column
    raise ToolError(f"{variable(setting)} names {name!r}, but the columns are: {_listed(table.columns)}.")


def _listed(columns: list[Column]) -> str:
    return ", ".join(repr(column.name) for column in columns[:40])


def _date_column(table: Table, settings: Settings) -> Column:
    candidates = [_named(table, settings.date_column, "date_column")] if settings.date_column else table.columns
    dated = [column for column in candidates if "date" in (column.type, column.likely_type)]
    if len(dated) > 1:
        raise ToolError(f"Several columns hold dates: {_listed(dated)}. Set {variable('date_column')} to one.")
    if not dated:
        raise ToolError(
            f"There are no dates in {_listed(candidates)}, so nothing shows which rows are this week's. "
            "Add a column of dates, such as 2024-01-31."
        )
    if dated[0].problem:
        raise ToolError(f"{settings.source}: {dated[0].problem} Correct it.")
    return dated[0]


def _measures(table: Table, settings: Settings) -> list[Column]:
    chosen = [_named(table, name, "value_columns") for name in settings.value_columns] or [
        column
        for column in table.columns
        if "number" in (column.type, column.likely_type)
        and column.name != settings.group_column
        and not _NO_MEASURE.search(_words(column.name))
    ]
    remedy = f"name the columns to report on in {variable('value_columns')}."
    for column in chosen:
        if column.type not in ("number", "empty"):
            problem = column.problem or f"The column {column.name!r} holds no numbers."
            raise ToolError(f"{settings.source}: {problem} Correct it, or {remedy}")
    if len(chosen) > _MOST_MEASURES:
        raise ToolError(f"A report covers up to {_MOST_MEASURES} columns, and there are {len(chosen)}. Please {remedy}")
    return chosen


def _groups(table: Table, settings: Settings, kept: dict[int, date]) -> dict[int, str]:
    """Each row's group. By default, from the first column of text that has a few values which repeat."""
    named = settings.group_column
    for column in [_named(table, named, "group_column")] if named else table.columns:
        labels = {row: str(column.values[row] or "(blank)") for row in kept}
        keys = {label: unicodedata.normalize("NFKC", label).casefold().rstrip(".") for label in labels.values()}
        spelling = {keys[label]: label for label in labels.values()}
        if named and len(spelling) > _MOST_GROUPS:
            raise ToolError(f"{named!r} has over {_MOST_GROUPS} values. Set {variable('group_column')} to another.")
        if named or (column.type == "text" and 1 < len(spelling) <= min(_MOST_GROUPS, len(kept) / 2)):
            return {row: spelling[keys[label]] for row, label in labels.items()}
    return {}


def _series(column: Column, kept: dict[int, date], groups: dict[int, str]) -> list[Series]:
    cells: dict[str | None, dict[date, list[Decimal]]] = defaultdict(lambda: defaultdict(list))
    for row, day in kept.items():
        if isinstance(value := column.values[row], Decimal):
            for group in {None, groups.get(row)}:
                cells[group][day].append(value)
    averaged = column.unit == "%" or bool(_AVERAGED.search(_words(column.name)))
    return [
        Series(
            measure=column.name,
            group=group,
            unit=column.unit,
            averaged=averaged,
            days={day: float(sum(each) / (len(each) if averaged else 1)) for day, each in sorted(cells[group].items())},
        )
        for group in sorted(cells, key=lambda group: group or "")
    ]
