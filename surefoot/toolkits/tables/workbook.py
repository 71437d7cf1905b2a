import contextlib
import io
import re
import warnings
import zipfile
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from openpyxl.reader.excel import ExcelReader
from openpyxl.utils.cell import coordinate_to_tuple

from surefoot.toolkits.tables.shapes import MAX_CELLS, Grid, Row, TableError, Uncomputed, Value, check_size, quoted

MAX_UNPACKED = 200_000_000

# Merged ranges and formulas without a value are found in the XML. openpyxl's streaming reader reports neither, and its
# other reader builds every cell of a merged range.
_MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+\d+):([A-Z]+\d+)"')
_UNCOMPUTED = re.compile(
    rb'<(?:\w+:)?c (?![^<>]*t="str")[^<>]*?\br="([A-Z]+\d+)"[^<>]*>\s*<(?:\w+:)?f\b[^<>]*(?:/>|>[^<]*</(?:\w+:)?f>)'
    rb"\s*(?:<(?:\w+:)?v\s*/>|<(?:\w+:)?v></(?:\w+:)?v>)?\s*</(?:\w+:)?c>"
)


def read_workbook(data: bytes, sheet: str | None) -> Grid:
    # openpyxl warns about styles and extensions that it would drop on saving. This code never saves.
    warnings.filterwarnings("ignore", module="openpyxl")
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            # zipfile never gives more than an entry's declared size.
            if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED:
                raise TableError(f"It unpacks to more than {MAX_UNPACKED // 10**6} MB. Save the one sheet as CSV.")
            # `load_workbook` makes the same calls, but drops the reader, which knows each sheet's path in the archive.
            reader = ExcelReader(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
            reader.read()
            paths = {each.name: link.target for each, link in reader.parser.find_sheets()}
            with contextlib.closing(reader.wb) as book:
                chosen, notes = _choose_sheet({each.title: each for each in book.worksheets}, sheet)
                return Grid(_rows(chosen, archive.read(paths[chosen.title])), place="row", notes=notes)
    except TableError:
        raise
    except Exception as error:  # A damaged workbook can fail anywhere in zipfile, the XML parser or openpyxl.
        raise TableError(f"It is damaged, or is no xlsx workbook ({type(error).__name__}). Save it again.") from error


def _choose_sheet(sheets: dict[str, Any], wanted: str | None) -> tuple[Any, list[str]]:
    if wanted is not None:
        for name, sheet in sheets.items():
            if name.strip().casefold() == wanted.strip().casefold():
                return sheet, []
        raise TableError(f"It has no sheet {quoted(wanted)}.", "sheet", " or ".join(map(quoted, sheets)))
    visible = {name: sheet for name, sheet in sheets.items() if sheet.sheet_state == "visible"} or sheets
    sizes = {name: _size(sheet) for name, sheet in visible.items()}
    # A cover or a page of notes often comes first.
    name = next(name for name, size in sizes.items() if size * 3 >= max(sizes.values()))
    others = ", ".join(quoted(other) for other in sheets if other != name)
    notes = [f"Read the sheet {quoted(name)}, and not {others}."] if others else []
    return sheets[name], notes


def _size(sheet: Any) -> float:
    sheet.reset_dimensions()
    counts = (len(row) - row.count(None) for row in sheet.iter_rows(max_row=30, values_only=True))
    return sum(count if count > 1 else count / 10 for count in counts)


def _rows(sheet: Any, source: bytes) -> list[Row]:
    # Many exporters declare a wrong size, which would cut the table short.
    sheet.reset_dimensions()
    rows, size = {}, 0
    for number, cells in enumerate(sheet.iter_rows(), 1):
        check_size(size := size + max(len(cells), 1))
        if cells:
            rows[number] = [_value(cell) for cell in cells]
    for found in _UNCOMPUTED.finditer(source):
        _put(rows, *coordinate_to_tuple(found[1].decode()), Uncomputed(found[1].decode()))
    for found in _MERGED.finditer(source):
        (top, left), (bottom, _) = coordinate_to_tuple(found[1].decode()), coordinate_to_tuple(found[2].decode())
        value = Row(top, rows.get(top, [])).at(left - 1)
        # Repeat a merged label in each row that it spans. A merged amount is not repeated, or it would count twice.
        if isinstance(value, str | date):
            for number in range(top + 1, min(bottom, top + MAX_CELLS) + 1):
                check_size(size := size + 1)
                if any(cell is not None for cell in rows.get(number, ())):
                    _put(rows, number, left, value)
    return [Row(number, cells) for number, cells in sorted(rows.items())]


def _put(rows: dict[int, list[Value]], row: int, column: int, value: Value) -> None:
    cells = rows.setdefault(row, [])
    cells += [None] * (column - len(cells))
    cells[column - 1] = value


def _value(cell: Any) -> Value:
    value = cell.value
    if isinstance(value, datetime) and value.time() == time():
        return value.date()
    if value is None or isinstance(value, str | bool | date):
        return value
    if isinstance(value, int) and re.fullmatch("00+", cell.number_format):
        return str(value).zfill(len(cell.number_format))
    if isinstance(value, float):
        # A spreadsheet shows 15 digits. The rest is the noise of binary fractions.
        return Decimal(f"{value:.15g}")
    return Decimal(value) if isinstance(value, int) else str(value)
