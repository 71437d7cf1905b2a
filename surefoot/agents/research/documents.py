"""A document's bytes as lines of text. A table's row is a line, with `|` between its cells."""

import io
import logging
import re
from decimal import Decimal

from surefoot import ToolError
from surefoot.toolkits import decode_text, html_text
from surefoot.toolkits.tables import TableError, parse_table

MAX_CHARACTERS = 3_000_000
MAX_PAGES = 1000
_TABLES = ("csv", "tsv", "tab-separated", "xlsx", "spreadsheet", "json")


def text_of(content: bytes, suffix: str, content_type: str = "") -> str:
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
