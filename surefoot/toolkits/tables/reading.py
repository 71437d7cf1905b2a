"""From a file's bytes to a table."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from datetime import date
from decimal import Decimal

from surefoot.toolkits.tables.columns import typed_columns
from surefoot.toolkits.tables.layout import column_names, data_rows, distinct, find_header, note_left_out
from surefoot.toolkits.tables.shapes import Grid, Row, Table, TableError, TableOptions, Uncomputed, Value, check_size
from surefoot.toolkits.tables.text_formats import decode, read_delimited, read_records

_JSON = re.compile(r'\s*+(//[^\r\n]*+\s*+)*+(\{\s*["}]|\[\s*([\[{"\]]|-?[\d.]+\s*,))')
_OPENING_FENCE = re.compile(r"\s*```\w*[ \t]*(?=[\r\n])")
_NOISE = re.compile(r"\x1b\[[\d;]*m|[\0\x1a\ufeff\u200b]")


def parse_table(data: bytes, options: TableOptions | None = None) -> Table:
    """Parse a file. The format is detected from the content, because exports often have the wrong extension."""
    options = options or TableOptions()
    if data.startswith(b"PK\x03\x04"):
        from surefoot.toolkits.tables.workbook import read_workbook

        return _table(read_workbook(data, options.sheet), options)
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise TableError("It is an old .xls workbook, or has a password. Save it as .xlsx with none, or as CSV.")
    text, encoding = decode(data, options.encoding)
    if fence := _OPENING_FENCE.match(text):
        text = text[fence.end() :].rstrip().removesuffix("```")
    if re.match(r"\s*(<(\?xml|!doctype|html|table)|%PDF)", text, re.IGNORECASE):
        raise TableError("It is HTML, XML or PDF. Save the table as xlsx or CSV.")
    is_json = _JSON.match(text) and not options.separator
    grid = read_records(text, options.sheet) if is_json else read_delimited(text, options.separator)
    if not options.encoding and not encoding.startswith("utf"):
        grid.notes.append(f"The encoding is taken to be {encoding}.")
    return _table(grid, options)


def table_from_rows(
    names: Sequence[str], rows: Iterable[Sequence[object]], options: TableOptions | None = None
) -> Table:
    """A table from rows that need no parsing, such as the result of a query."""
    numbered = [Row(number, [_given(cell) for cell in row]) for number, row in enumerate(rows, 1)]
    return _table(Grid(numbered, list(names), place="row", usual_mark="."), options or TableOptions())


def _given(cell: object) -> Value:
    if cell is None or isinstance(cell, str | bool | date | Decimal):
        return cell
    return Decimal(str(cell)) if isinstance(cell, int | float) else str(cell)


def _table(grid: Grid, options: TableOptions) -> Table:
    rows = [row for each in grid.rows if (row := Row(each.line, [_clean(cell) for cell in each.cells])).filled]
    if grid.names is None:
        names, grid.rows = _layout(grid, rows, options.header_line)
    else:
        names, grid.rows = [str(_clean(name) or "") for name in grid.names], rows
    check_size(len(names) * len(grid.rows))
    typed = typed_columns(grid, distinct(names), options)
    columns = [column for column, name in zip(typed, names, strict=True) if name or column.type != "empty"]
    return Table(columns, [row.line for row in grid.rows], grid.place, grid.notes[:50])


def _clean(cell: Value) -> Value:
    if not isinstance(cell, str) or isinstance(cell, Uncomputed):
        return cell
    if not (cell.isascii() and cell.isprintable()):
        cell = unicodedata.normalize("NFC", _NOISE.sub("", cell)).replace("\xa0", " ").replace("\r\n", "\n")
    # ="007" is how exporters keep a spreadsheet from dropping the zeros.
    return (cell[2:-1] if cell.startswith('="') and cell.endswith('"') else cell).strip() or None


def _layout(grid: Grid, rows: list[Row], header_line: int | None) -> tuple[list[str], list[Row]]:
    comments = 0
    while header_line is None and comments < len(rows) - 1 and _is_comment(rows[comments], rows[-1]):
        comments += 1
    if not rows:
        return [], []
    if header_line is None:
        start, named = find_header(rows[comments:])
        start += comments
    elif header_line == 0:
        start, named = 0, False
    else:
        start, named = next((index for index, row in enumerate(rows) if row.line == header_line), -1), True
        if start < 0:
            raise TableError(f"There is nothing in {grid.place} {header_line}.", "header_line", "the header's number")
    note_left_out(grid, rows[:start], "a title")
    if not named and header_line is None:
        grid.notes.append("No row looks like a header, so the columns are numbered.")
    header = rows[start] if named else None
    body = data_rows(grid, header, rows[start + named :])
    width = max(len(row.cells) for row in (rows[start], *body))
    return column_names(header, rows[start - 1] if start > comments else None, width), body


def _is_comment(row: Row, last: Row) -> bool:
    """Whether the row is a # comment. A header may begin with # too, but a header is as wide as the table."""
    first = str(row.at(0))
    return first.startswith("#") and first != "#" and (len(row.filled) == 1 or len(row.cells) < len(last.cells))
