"""Which rows under the header are data, and which are units, repeated headers, totals and footnotes."""

import re
from collections import Counter
from decimal import Decimal
from statistics import median_high

from surefoot.toolkits.tables.columns import as_number
from surefoot.toolkits.tables.header import is_figure
from surefoot.toolkits.tables.numbers import UNIT
from surefoot.toolkits.tables.shapes import Grid, Mark, Row, TableError, Uncomputed, quoted

_WORDS = (
    r"(grand |sub-? ?)?totals?|sum|average|(gesamt|zwischen)?summe|gesamt|totale|totaal|итого|[合总総小][计計]|합계"
)
_TOTAL = re.compile(rf"({_WORDS})(\b.{{0,40}})?|.{{1,40}} total:?", re.IGNORECASE)
_FOOTNOTE = re.compile(r"[*#©]|(source|notes?|generated|exported|printed|page|end of)\b|\(?\d+ (rows?|records?)", re.I)
_UNIT = re.compile(rf"-|[(\[].{{1,12}}[)\]]|{UNIT}")
_MAX_FALSE_TOTALS = 10


def data_rows(grid: Grid, header: Row | None, rows: list[Row]) -> list[Row]:
    """The rows that hold data. Each other row is reported in the grid's notes."""
    left_out: dict[str, list[Row]] = {"units": [], "a repeated header": [], "totals": [], "a footnote": []}
    if header and len(rows) > 1 and _is_units(rows[0], rows[1]):
        left_out["units"], rows = rows[:1], rows[1:]
    sample = rows[:200] or [Row(0, [])]
    labels = median_high(_labels(row) for row in sample[: max(len(sample) - 1, 1)])
    figures = Counter(index for row in sample for index, cell in enumerate(row.cells) if is_figure(cell))
    wide = len(header.filled) > 1 if header else len(sample[0].filled) > 1
    kept: list[Row] = []
    since_total = 0
    false_totals: list[Row] = []
    for row in rows:
        # Each check sums all rows above. After many failed checks, treat words such as "Total" as plain data.
        label = _total_label(row) if kept and wide and len(false_totals) < _MAX_FALSE_TOTALS else None
        if header and wide and row.filled == header.filled:
            left_out["a repeated header"].append(row)
        elif label and _is_total(row, label, kept, since_total, labels):
            left_out["totals"].append(row)
            since_total = len(kept)
        else:
            kept.append(row)
            false_totals += [row] if label else []
    if false_totals and figures:
        label = quoted(_total_label(false_totals[0]))
        grid.notes.append(
            f"Kept {grid.place} {false_totals[0].line} ({label}): it is not the sum of the rows above it."
        )
    end = len(kept)
    while wide and end > 1 and _may_be_footnote(kept[end - 1], figures[0] * 2 >= len(sample)):
        end -= 1
    for index in range(end, len(kept)):
        row = kept[index]
        column = row.cells.index(row.filled[0])
        apart = row.line > kept[index - 1].line + 1 and bool(figures)
        if apart or _FOOTNOTE.match(str(row.filled[0])) or figures[column] * 2 >= len(sample):
            left_out["a footnote"], kept = kept[index:], kept[:index]
            break
    for what, dropped in left_out.items():
        note_left_out(grid, dropped, what)
    if header:
        _check_overflow(grid, header, kept)
    return kept


def note_left_out(grid: Grid, rows: list[Row], what: str) -> None:
    if rows:
        listed = ", ".join(f"{grid.place} {row.line} ({quoted(row.filled[0])})" for row in rows[:5])
        grid.notes.append(f"Left out as {what}: {listed}{f' and {len(rows) - 5} more' if len(rows) > 5 else ''}.")


def _labels(row: Row) -> int:
    return sum(not as_number(cell) and not isinstance(cell, Uncomputed) for cell in row.filled)


def _may_be_footnote(row: Row, among_figures: bool) -> bool:
    first = str(row.filled[0])
    detail = len(row.filled) == 2 and (first.endswith(":") or (among_figures and bool(_FOOTNOTE.match(first))))
    return (len(row.filled) == 1 or detail) and not is_figure(row.filled[0])


def _is_units(row: Row, below: Row) -> bool:
    units = all(isinstance(cell, str) and _UNIT.fullmatch(cell) for cell in row.filled)
    return units and any(row.at(index) and as_number(cell) for index, cell in enumerate(below.cells))


def _total_label(row: Row) -> str | None:
    return next((cell for cell in row.cells if isinstance(cell, str) and _TOTAL.fullmatch(cell)), None)


def _is_total(row: Row, label: str, above: list[Row], since_total: int, labels: int) -> bool:
    """Whether the row is a total. The label alone is not enough, because Total is also the name of a company."""
    exact = re.fullmatch(rf"({_WORDS}):?", label, re.IGNORECASE)
    if _labels(row) > 1:
        return len(above) - since_total > 1 and _adds_up(row, above[since_total:])
    if any(isinstance(cell, Uncomputed) for cell in row.cells) or (exact and labels > 1):
        return True
    return _adds_up(row, above[since_total:]) or (since_total > 0 and _adds_up(row, above))


def _adds_up(row: Row, above: list[Row]) -> bool:
    marks: tuple[Mark, ...] = (".", ",")
    for index, cell in enumerate(row.cells):
        if total := as_number(cell):
            parts = [number for each in above if (number := as_number(each.at(index)))]
            for mark in (mark for mark in marks if total.readings.get(mark)):
                gap = total.readings[mark] - sum(part.readings.get(mark, 0) for part in parts)
                if parts and abs(gap) <= abs(total.readings[mark]) * Decimal("0.0005"):
                    return True
    return False


def _check_overflow(grid: Grid, header: Row, rows: list[Row]) -> None:
    width = len(header.cells)
    longer = [row for row in rows if any(cell is not None for cell in row.cells[width:])]
    if not longer or grid.separator is None:
        return
    for row in longer if grid.separator == "," else ():
        if found := re.search(r"(?:^|,)([-$€£]?\d+,\d+(\.\d+)?)(?:,|$)", ",".join(map(str, row.cells))):
            raise TableError(
                f"Line {row.line} has more fields than the header, and {quoted(found[1])} in it may be one number. "
                "Put quotes around the number, or name the extra column."
            )
    grid.notes.append(
        f"{len(longer)} rows have more fields than the header, first line {longer[0].line}. The rest is in extra "
        "columns. If a value there holds the separator and has no quotes, the fields after it are shifted."
    )
