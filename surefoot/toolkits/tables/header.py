"""Finds the header row, which may come after titles and export details."""

import re
from collections import Counter
from datetime import date
from statistics import median_high

from surefoot.toolkits.tables.columns import as_date, as_number, is_missing
from surefoot.toolkits.tables.shapes import Row, Value

_LOOKED_AT = 60
_NAME_OF_FIGURES = re.compile(r"(^|[ _])(amount|count|cost|date|id|price|qty|quantity|revenue|sales|value)\b", re.I)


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
