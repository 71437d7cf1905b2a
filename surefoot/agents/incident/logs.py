"""The ends of a service's logs, as groups of like lines."""

import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from surefoot import ToolError
from surefoot.agents.incident.records import Logs
from surefoot.agents.ops.messages import error_lines, grouped
from surefoot.environment import user_files
from surefoot.environment.redaction import redact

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
        encoding = user_files.byte_order_mark(file.read(4))
        # A multiple of four, so as not to split a character of UTF-16 or UTF-32.
        start = file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL) // 4 * 4)
        data = file.read(_TAIL + 3)
    if start == 0 and data.startswith((b"\x1f\x8b", b"PK\x03\x04", b"LPKSHHRH")):
        raise ToolError(f"{path} is compressed or binary. Name a log that is plain text.")
    if encoding and encoding != "utf-8":
        text = user_files.decode(data, encoding, errors="replace").text
    else:
        # Line by line, since the programs that share a log may differ in their encodings.
        lines = data.replace(b"\0", b"").splitlines()
        text = "\n".join(user_files.decode(line, if_not_unicode="cp1252", errors="replace").text for line in lines)
    return text.partition("\n")[2] if start else text


def _plain(text: str) -> str:
    """Without colour codes, which would hide a level: there is no word boundary in `[31mERROR`."""
    text = unicodedata.normalize("NFC", re.sub(r"\x1b\[[\d;]*[A-Za-z]|\x00", "", text))
    return "\n".join(" ".join(line.split()) for line in text.splitlines())
