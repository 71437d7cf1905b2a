"""Finds a table's header and its data rows, among titles, units, repeated headers, totals and footnotes."""

import re
from collections import Counter
from datetime import date
from decimal import Decimal
from statistics import median_high

from surefoot.toolkits.tables.columns import as_date, as_number, is_missing
from surefoot.toolkits.tables.shapes import Grid, Mark, Row, TableError, Uncomputed, Value, quoted
from surefoot.toolkits.tables.values import UNIT

_LOOKED_AT = 60
_NAME_OF_FIGURES = re.compile(r"(^|[ _])(amount|count|cost|date|id|price|qty|quantity|revenue|sales|value)\b", re.I)
_WORDS = (
    r"(grand |sub-? ?)?totals?|sum|average|(gesamt|zwischen)?summe|gesamt|totale|totaal|итого|[合总総小][计計]|합계"
)
_TOTAL = re.compile(rf"({_WORDS})(\b.{{0,40}})?|.{{1,40}} total:?", re.IGNORECASE)
_FOOTNOTE = re.compile(r"[*#©]|(source|notes?|generated|exported|printed|page|end of)\b|\(?\d+ (rows?|records?)", re.I)
_UNIT = re.compile(rf"-|[(\[].{{1,12}}[)\]]|{UNIT}")
_MAX_FALSE_TOTALS = 10


def is_figure(cell: Value) -> bool:
    return isinstance(cell, bool) or bool(as_number(cell) or as_date(cell))


def find_header(rows: list[Row]) -> tuple[int, bool]:
    """The index of the table's first row, and whether that row is a header."""
    rows = rows[: _LOOKED_AT * 4]
    widths = Counter(len(row.filled) for row in rows if len(row.filled) > 1)
    # Lines of one cell are titles and footnotes, unless there is little else.
    sparse = widths.total() * 4 < len(rows) and len(rows[0].filled) < 2
    usual = 1 if not widths or sparse else median_high(widths.elements())
    found = None
    for index in range(_after_details(rows, usual), min(len(rows), _LOOKED_AT)):
        row, below = rows[index], rows[index + 1 : index + 6]
        if found is not None:
            if not (_is_labels(row, below) and _outranks(row, rows[found], below, usual)):
                break
            found = index
        elif _is_labels(row, below):
            corner = row.at(0) is None and len(row.filled) == usual - 1 and bool(below) and _has_figures(below[0])
            if len(row.filled) * 2 > usual or corner:
                found = index
        elif len(row.filled) >= usual and not (usual == 2 and any(map(_names_figures, below))):
            return index, False
    return (0, _is_labels(rows[0], rows[1:6])) if found is None else (found, True)


def column_names(header: Row | None, above: Row | None, width: int) -> list[str]:
    """The column names. A missing or repeated name is completed from the row above, if that row names groups."""
    names = [_name(header.at(index)) if header else "" for index in range(width)]
    if header and above and above.line + 1 == header.line and len(above.filled) > 1:
        counts, group = Counter(names), ""
        for index, name in enumerate(names):
            group = _name(above.at(index)) or group
            if counts[name] > 1 if name else above.at(index):
                names[index] = f"{group} {name}".strip()
    return names


def distinct(names: list[str]) -> list[str]:
    taken: dict[str, None] = {}
    counts: Counter[str] = Counter()
    for index, name in enumerate(names, 1):
        chosen = name = name or f"column {index}"
        while chosen in taken:
            counts[name] += 1
            chosen = f"{name} ({counts[name] + 1})"
        taken[chosen] = None
    return list(taken)


def _name(cell: Value) -> str:
    return "" if cell is None else " ".join(str(cell).split())


def _has_figures(row: Row) -> bool:
    return any(map(is_figure, row.filled))


def _names_figures(row: Row) -> bool:
    return not _has_figures(row) and any(_NAME_OF_FIGURES.search(str(cell)) for cell in row.filled)


def _is_labels(row: Row, below: list[Row]) -> bool:
    figures = {index: cell for index, cell in enumerate(row.cells) if is_figure(cell)}
    if not figures:
        return not all(map(is_missing, row.cells))
    # A pivot table has years, dates or 1, 2, 3 as column names.
    if not below or len(figures) < 2:
        return bool(below) and len(row.filled) > 1 and all(_is_period(row, index, below) for index in figures)
    counting = [str(cell) for cell in figures.values()] == [str(n) for n in range(1, len(figures) + 1)]
    return (counting and len(figures) > 3) or all(_is_period(row, index, below) for index in figures)


def _is_period(row: Row, index: int, below: list[Row]) -> bool:
    def kind(cell: Value) -> type | None:
        return date if as_date(cell) else int if re.fullmatch(r"(19|20)\d\d", str(cell)) else None

    own = kind(row.at(index))
    under = [each.at(index) for each in below if each.at(index) is not None]
    return own is not None and bool(under) and all(as_number(cell) and kind(cell) is not own for cell in under)


def _outranks(row: Row, earlier: Row, below: list[Row], usual: int) -> bool:
    """Whether the earlier row of labels was only a title or a row of groups."""
    over_figures = any(row.at(i) is not None and is_figure(cell) for each in below for i, cell in enumerate(each.cells))
    if len(row.filled) > len(earlier.filled):
        return over_figures or (len(earlier.filled) < usual and earlier.at(0) is not None)
    if usual == 1 and row.line > earlier.line + 1:
        return over_figures
    # In a table of figures, the row of names has no digits where the rows below it have a figure.
    plain = not any(is_missing(cell) or re.search(r"\d", str(cell)) for cell in row.filled)
    grouped = len(set(earlier.filled)) < len(earlier.filled) or str(earlier.at(0)).endswith(":")
    # Otherwise it may be data with a word for a number, as in `Ann, pending`.
    return over_figures and plain and (grouped or _names_figures(row)) and len(row.filled) == len(earlier.filled)


def _after_details(rows: list[Row], usual: int) -> int:
    """The index of the first row after a leading block of `name, value` lines that ends with a blank line."""
    start = 0
    for index, row in enumerate(rows[1:_LOOKED_AT], 1):
        if len(rows[index - 1].filled) > 2:
            break
        below = rows[index + 1 : index + 6]
        apart = row.line > rows[index - 1].line + 1 and len(row.filled) >= max(usual, 2)
        if apart and _is_labels(row, below) and (len(row.filled) > 2 or any(map(_has_figures, below))):
            digits = any(re.search(r"\d", str(cell)) for cell in row.filled)
            start = index if len(row.filled) > 2 or not digits else start
    return start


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
