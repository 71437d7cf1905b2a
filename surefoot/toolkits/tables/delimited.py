"""Reads CSV, TSV and other delimited text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator

from surefoot.toolkits.tables.numbers import spelled_number
from surefoot.toolkits.tables.shapes import Grid, Row, TableError, check_size

# In a tie the earlier wins: a comma is the likeliest to be part of a value.
_SEPARATORS = "\t;|,"
_HINT = re.compile(r'"?sep=([^"\r\n])"?[,;\t ]*(?=[\r\n])', re.IGNORECASE)
_LONGEST_FIELD = 2**26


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
