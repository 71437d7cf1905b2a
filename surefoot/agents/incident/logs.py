"""Reads the end of each log of a service, and groups similar lines."""

import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from bs4.dammit import EncodingDetector

from surefoot import ToolError, redact
from surefoot.agents.common.log_lines import error_lines, grouped
from surefoot.agents.incident.records import Logs

_TAIL = 2**20
_FILES = _GROUPS = 20


def read(places: Sequence[Path], find: str) -> Logs:
    groups = []
    try:
        for path in (path for place in places for path in _files(place)):
            text = _plain(_tail(path))
            lines = [line for line in text.splitlines() if find.lower() in line.lower()] if find else error_lines(text)
            groups += grouped(path.name, lines)
    except PermissionError as error:
        raise ToolError(f"The worker may not read {error.filename}. Give its user access.", "permission") from None
    groups.sort(key=lambda group: -group.count)
    return Logs(lines=[group.model_copy(update={"latest": redact(group.latest)}) for group in groups[:_GROUPS]])


def _files(place: Path) -> list[Path]:
    found = [each for each in place.iterdir() if each.suffix == ".log"] if place.is_dir() else [place]
    if files := [each for each in found if each.is_file()]:
        return sorted(files, key=lambda each: -each.stat().st_mtime)[:_FILES]
    raise ToolError(f"{place} is neither a file nor a folder with .log files. Correct the setting.", "not_found")


def _tail(path: Path) -> str:
    with path.open("rb") as file:
        _, encoding = EncodingDetector.strip_byte_order_mark(file.read(4))
        # Start at a multiple of four bytes, so that a UTF-16 or UTF-32 code unit is not split.
        start = file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL) // 4 * 4)
        data = file.read(_TAIL + 3)
    if start == 0 and data.startswith((b"\x1f\x8b", b"PK\x03\x04", b"LPKSHHRH")):
        raise ToolError(f"{path} is compressed or binary. Name a log that is plain text.")
    if encoding and encoding != "utf-8":
        text = data.decode(encoding, "replace")
    else:
        # Decode each line separately, because programs that share a log may use different encodings.
        text = "\n".join(map(_decode_line, data.replace(b"\0", b"").splitlines()))
    return text.partition("\n")[2] if start else text


def _decode_line(line: bytes) -> str:
    try:
        return line.decode()
    except UnicodeDecodeError:
        return line.decode("cp1252", "replace")


def _plain(text: str) -> str:
    """Remove colour codes. They would hide the log level, because `[31mERROR` has no word boundary."""
    text = unicodedata.normalize("NFC", re.sub(r"\x1b\[[\d;]*[A-Za-z]|[\x00\ufeff]", "", text))
    return "\n".join(" ".join(line.split()) for line in text.splitlines())
