"""The reads of the files toolkit. Each method is a tool, and its docstring is what the model reads."""

import io
import stat
import unicodedata
from collections import deque
from collections.abc import Iterator
from datetime import UTC, date, datetime
from decimal import Decimal
from fnmatch import fnmatch
from itertools import islice
from os import stat_result
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from surefoot.authoring.context import ToolContext
from surefoot.authoring.outcomes import ToolError
from surefoot.toolkits.file_folders import Folders, explained
from surefoot.toolkits.tables import TableError, TableOptions, parse_table
from surefoot.toolkits.tables.shapes import DateOrder, Mark, Separator, Value
from surefoot.toolkits.tables.text_formats import decode

Offset = Annotated[int, Field(ge=0, le=10**9)]

_PAGE = 200
_PAGE_CHARACTERS = 20_000
_MOST_WALKED = 100_000
_EXCERPT = 300


class Reads:
    def __init__(self, folders: Folders) -> None:
        self._folders = folders

    def list_files(
        self, path: str = ".", pattern: str = "*", recursive: bool = False, offset: Offset = 0
    ) -> dict[str, Any]:
        """List a folder. `pattern` filters by name, as in *.csv. If `next_offset` is set, there is more."""
        skipped: list[str] = []
        page = list(islice(self._walk(path, pattern, recursive, skipped), offset, offset + _PAGE + 1))
        entries = [
            {
                "path": self._folders.shown(real),
                "kind": _kind(status),
                "bytes": status.st_size if stat.S_ISREG(status.st_mode) else None,
                "modified": datetime.fromtimestamp(int(status.st_mtime), UTC).isoformat(),
            }
            for real, status in page[:_PAGE]
        ]
        next_offset = offset + _PAGE if len(page) > _PAGE else None
        return {"entries": entries, "next_offset": next_offset, "skipped": skipped[:20]}

    def read_file(self, path: str, offset: Offset = 0, encoding: str | None = None) -> dict[str, Any]:
        """Read a page of a text file, from a character offset. If `next_offset` is set, there is more."""
        text, encoding = self._text(path, encoding)
        end = offset + _PAGE_CHARACTERS
        if end < len(text):
            end = text.rfind("\n", offset, end) + 1 or end
        return {
            "text": text[offset:end],
            "first_line": text.count("\n", 0, offset) + 1,
            "next_offset": end if end < len(text) else None,
            "characters": len(text),
            "encoding": encoding,
        }

    def search_files(
        self, text: Annotated[str, Field(min_length=1)], ctx: ToolContext, path: str = ".", pattern: str = "*"
    ) -> dict[str, Any]:
        """Find the lines that hold a literal text, in any letter case, in a file or under a folder.

        Each match has an `offset` for read_file. `skipped` says what was not searched.
        """
        skipped: list[str] = []
        matches = list(islice(self._matches(_folded(text), path, pattern, skipped, ctx), _PAGE + 1))
        more = [f"{len(skipped) - 20} more."] if len(skipped) > 20 else []
        more += [f"All after the first {_PAGE} matches. Narrow the search."] if len(matches) > _PAGE else []
        return {"matches": matches[:_PAGE], "skipped": skipped[:20] + more}

    def read_table(
        self,
        path: str,
        offset: Offset = 0,
        limit: Annotated[int, Field(ge=1, le=5000)] = 100,
        sheet: str | None = None,
        encoding: str | None = None,
        separator: Separator | None = None,
        header_line: Offset | None = None,
        date_order: DateOrder | None = None,
        decimal: Mark | None = None,
    ) -> dict[str, Any]:
        """Read rows of a CSV, TSV, xlsx, JSON or JSON Lines file, with numbers as numbers and dates in ISO form.

        `notes` says what was left out or assumed. Set `sheet` and the options after it only when an error or a note
        calls for it, and ask the user sooner than guess. `header_line` is 0 for a table with no header.
        """
        options = TableOptions(
            sheet=sheet, encoding=encoding, separator=separator, header_line=header_line, date_order=date_order,
            decimal=decimal,
        )  # fmt: skip
        try:
            table = parse_table(self._folders.read(path), options)
        except TableError as error:
            raise ToolError(f"{path}: {error}") from None
        count = len(table.lines)
        page = range(offset, min(offset + limit, count))
        return {
            "columns": [
                {"name": column.name, "type": column.type} | ({"unit": column.unit} if column.unit else {})
                for column in table.columns
            ],
            "total_rows": count,
            "next_offset": page.stop if page.stop < count else None,
            "notes": table.notes,
            "rows": [{column.name: _plain(column.values[row]) for column in table.columns} for row in page],
        }

    def _text(self, path: str, encoding: str | None = None) -> tuple[str, str]:
        data = self._folders.read(path)
        if data.startswith((b"PK\x03\x04", b"%PDF")):
            raise ToolError(f"{path}: It is a binary file, not text. For a workbook, use read_table.")
        try:
            return decode(data, encoding)
        except TableError as error:
            raise ToolError(f"{path}: {error}") from None

    def _walk(self, path: str, pattern: str, recursive: bool, skipped: list[str]) -> Iterator[tuple[Path, stat_result]]:
        top = self._folders.locate(path)
        waiting, seen = deque([top]), 0
        while waiting:
            folder = waiting.popleft()
            try:
                with explained(self._folders.shown(folder)):
                    entries = self._folders.entries(folder)
            except ToolError as error:
                if folder == top:
                    raise
                skipped.append(str(error))
                continue
            for real, status in entries:
                if recursive and stat.S_ISDIR(status.st_mode):
                    waiting.append(real)
                name = str(real.relative_to(top)) if "/" in pattern.removeprefix("**/") else real.name
                if fnmatch(_folded(name), _folded(pattern.removeprefix("**/"))):
                    yield real, status
            if (seen := seen + len(entries)) > _MOST_WALKED and waiting:
                skipped.insert(0, f"All after the first {seen:,} entries. Name a smaller folder.")
                return

    def _matches(
        self, wanted: str, path: str, pattern: str, skipped: list[str], ctx: ToolContext
    ) -> Iterator[dict[str, Any]]:
        top = self._folders.locate(path)
        with explained(path):
            single = not stat.S_ISDIR(top.lstat().st_mode)
        found = (real for real, status in self._walk(path, pattern, True, skipped) if not stat.S_ISDIR(status.st_mode))
        for real in [top] if single else found:
            if ctx.cancelled:
                skipped.insert(0, "The rest, for lack of time. Narrow the search.")
                return
            shown, offset = self._folders.shown(real), 0
            try:
                text = self._text(shown)[0]
            except ToolError as error:
                if single:
                    raise
                skipped.append(str(error))
                continue
            for number, line in enumerate(io.StringIO(text, newline=""), 1):
                if (at := _folded(line).find(wanted)) >= 0:
                    start = max(at - _EXCERPT // 2, 0)
                    excerpt = line[start : start + _EXCERPT].strip()
                    yield {"path": shown, "line": number, "offset": offset + start, "text": excerpt}
                offset += len(line)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def _kind(status: stat_result) -> str:
    kinds = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}
    return kinds.get(stat.S_IFMT(status.st_mode), "special")


def _plain(value: Value) -> object:
    if isinstance(value, Decimal):
        if value == value.to_integral_value():
            return int(value)
        # More digits than a float holds are given as text, and not rounded.
        return float(value) if Decimal(repr(float(value))) == value else str(value)
    return value.isoformat() if isinstance(value, date) else value
