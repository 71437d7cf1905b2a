"""Finds the files and URLs that a goal names, and reads them within the limits that SUREFOOT_RESEARCH_* sets.

If a goal names none, the agent reads a sample about a fictional company: three files, and a page on loopback.
"""

import asyncio
import contextlib
import io
import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

from surefoot import DefinitionError, SurefootError, ToolError
from surefoot.agents.common.environment import folders_in, home, read_file, setting
from surefoot.agents.common.sample_server import serving
from surefoot.toolkits import HttpClient, decode_text, html_text
from surefoot.toolkits.tables import TableError, parse_table

MAX_MB = 30
_LIMITS: dict[str, Any] = {"timeout": 60, "max_bytes": MAX_MB * 10**6}
SUFFIXES = ("txt", "md", "html", "htm", "pdf", "csv", "tsv", "xlsx", "json", "jsonl")

# Match unsupported file types too, so that the user gets an error and the file is not silently skipped.
_FILE = rf"\.(?:{'|'.join(SUFFIXES)}|docx?|xls|pptx?|odt|ods|rtf)"
_STOPS = r"\s\"<>`\u2018\u2019\u201c\u201d\u3001\u3002\uff08\uff09\uff0c\uff1a\uff1b\uff1f"
_NAMED = re.compile(
    rf"(?P<url>https?://[^{_STOPS}]+)"
    rf"|(?<!\w)[\"'`\u2018\u201c](?!https?://)(?P<quoted>[^\"'`\n]{{1,300}}?{_FILE})[\"'`\u2019\u201d]"
    rf"|(?<![^{_STOPS},;(\[])(?P<bare>[^{_STOPS},;(\[]{{1,300}}{_FILE})(?![a-z0-9/]|\.\w)",
    re.IGNORECASE,
)
_FILES = {
    "income.csv": "EUR thousands,2024,2025\nRevenue,4200,5040\nOperating income,380,510\nNet income,290,395\n",
    "balance.csv": "EUR thousands,2024,2025\nTotal assets,3100,3650\nTotal liabilities,1700,1855\n",
    "cash-flow.txt": "Cash flow statement, in EUR thousands\n2024  2025\n"
    "Net cash from operating activities  410  (120)\nCapital expenditure  (150)  (260)\n",
}
_PRESS = """<h1>Sample Kettles: press release</h1>
<p>Sample Kettles is the leading maker of kettles. We expect revenue to grow by 60% next year.</p>"""
MAX_CHARACTERS = 3_000_000
MAX_PAGES = 1000
_TABLES = ("csv", "tsv", "tab-separated", "xlsx", "spreadsheet", "json")


@dataclass
class SourceReader:
    """Reads files in `folders`, and URLs through `http`. If either is not given, any file or any URL may be read."""

    folders: tuple[Path, ...] = ()
    http: HttpClient | None = None

    async def read(self, location: str) -> str:
        if "://" not in location:
            return await asyncio.to_thread(self._read_file, location)
        response = await (self.http or HttpClient.for_urls([location], **_LIMITS)).get(location)
        suffix, content_type = Path(response.url.path).suffix[1:], response.headers.get("content-type", "")
        return await asyncio.to_thread(text_of, response.content, suffix.lower(), content_type.lower())

    def _read_file(self, location: str) -> str:
        try:
            path = Path(location).expanduser().resolve()
            if self.folders and not any(path.is_relative_to(each) for each in self.folders):
                raise ToolError("It is outside SUREFOOT_RESEARCH_FOLDERS.")
            if (suffix := path.suffix[1:].lower()) not in SUFFIXES:
                raise ToolError(f"Save it as one of: {', '.join(SUFFIXES)}.")
            if not path.is_file():
                raise ToolError(f"There is no file {path}. Put a name with spaces in quotes.")
            content = read_file(path, MAX_MB)
        except (OSError, ValueError, RuntimeError) as error:
            raise ToolError(f"It cannot be opened: {error}.") from None
        return text_of(content, suffix)


@dataclass
class Settings:
    reader: SourceReader
    sample: list[str]


@contextlib.contextmanager
def open_settings() -> Iterator[Settings]:
    reader = SourceReader(folders_in("SUREFOOT_RESEARCH_FOLDERS"))
    if hosts := setting("SUREFOOT_RESEARCH_HOSTS"):
        try:
            reader.http = HttpClient(hosts.replace(",", " ").split(), **_LIMITS)
        except DefinitionError as error:
            raise SurefootError(f"SUREFOOT_RESEARCH_HOSTS: {error}") from None
    with published(home() / "research-sample") as locations:
        yield Settings(reader, locations)


def named_in(goal: str) -> list[str]:
    return [_trimmed(each["url"]) if each["url"] else each["quoted"] or each["bare"] for each in _NAMED.finditer(goal)]


def question_in(goal: str) -> str:
    return _NAMED.sub(" ", goal)


def _trimmed(url: str) -> str:
    """The URL without the punctuation of the sentence around it."""
    url = url.rstrip(".,;:!?']")
    return url[:-1].rstrip(".,;:!?") if url.endswith(")") and url.count(")") > url.count("(") else url


@contextlib.contextmanager
def published(folder: Path) -> Iterator[list[str]]:
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in _FILES.items():
        if not (folder / name).exists():
            (folder / name).write_text(text)
    with serving(lambda request: (200, _PRESS, {})) as url:
        yield [*(str(folder / name) for name in _FILES), f"{url}/press"]


def text_of(content: bytes, suffix: str, content_type: str = "") -> str:
    """A document as lines of text. A table's row is a line, with `|` between its cells."""
    try:
        text = _text(content, suffix, content_type)
    except TableError as error:
        raise ToolError(f"{error.problem} Save it as xlsx, or as UTF-8 with unambiguous values.") from None
    if len(text) > MAX_CHARACTERS:
        raise ToolError(f"It has more than {MAX_CHARACTERS:,} characters. Give the part that matters.")
    lines = [" ".join(line.replace("\t", " | ").replace("\ufeff", "").split()) for line in text.splitlines()]
    if not any(lines):
        raise ToolError("It holds no text. A scan needs OCR first, and a page's scripts are not run.")
    return "\n".join(filter(None, lines))


def _text(content: bytes, suffix: str, content_type: str) -> str:
    if content.lstrip().startswith(b"%PDF"):
        return _pdf(content)
    if "html" not in content_type and any(kind in f"{suffix} {content_type}" for kind in _TABLES):
        try:
            return _table(content)
        except TableError:
            if "json" not in f"{suffix} {content_type}":
                raise
    content_type = content_type or ("text/html" if "htm" in suffix else "")
    text = decode_text(content, content_type)
    is_html = "html" in content_type if content_type else re.match(r"(?i)\s*<(!doctype )?html", text)
    return html_text(text) if is_html or "htm" in suffix else text


def _table(content: bytes) -> str:
    table = parse_table(content)
    lines = [" | ".join(column.name for column in table.columns)]
    for row in zip(*(column.values for column in table.columns), strict=True):
        cells = (f"{cell:f}" if isinstance(cell, Decimal) else " ".join(str(cell or "").split()) for cell in row)
        lines.append(" | ".join(cells))
    units = [f"Column {column.name} is in {column.unit}" for column in table.columns if column.unit]
    return "\n".join([*table.notes, *units, *lines]) if table.lines else ""


def _pdf(content: bytes) -> str:
    try:
        from pypdf import PdfReader
    except ImportError:
        raise ToolError(
            "A PDF needs Surefoot's `pdf` extra. In a clone of Surefoot, run: pip install '.[pdf]'"
        ) from None
    logging.getLogger("pypdf").setLevel(logging.ERROR)
    try:
        pages = PdfReader(io.BytesIO(content)).pages
        text = None if len(pages) > MAX_PAGES else "\n".join(page.extract_text() for page in pages)
    # A damaged file can raise nearly anything in pypdf.
    except Exception as error:
        raise ToolError(f"The PDF cannot be read ({error}). Save it again, without a password.") from None
    if text is None:
        raise ToolError(f"The PDF has more than {MAX_PAGES:,} pages. Give the part that matters.")
    return text
