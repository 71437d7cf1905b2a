"""Formats text, and escapes untrusted text so that it cannot control a terminal or a shell."""

import json
import os
import re
import shlex
import shutil
import sys
import sysconfig
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

_NOT_ASCII = re.compile(r"[^\n\x20-\x7e]")
_INVISIBLE_CATEGORIES = ("Cc", "Cf", "Cs", "Zl", "Zp")
_JOINERS = "\u200c\u200d"


def printable(text: str) -> str:
    """Escape control, text-direction and invisible characters. Line feeds are kept."""
    return _escape_invisible(text, lambda character: ascii(character)[1:-1])


def one_line(text: str) -> str:
    return " ".join(text.split())


def to_json(value: Any, *, indent: int | None = None, ascii_only: bool = False) -> str:
    """JSON with invisible characters escaped, so that it is safe to print and still parses to the same value."""
    text = json.dumps(value, ensure_ascii=ascii_only, indent=indent)
    return _escape_invisible(text, lambda character: json.dumps(character)[1:-1])


def signature(tool: str, arguments: dict[str, Any]) -> str:
    """A whole call on one line."""
    listed = ", ".join(f"{one_line(name)}={to_json(value)}" for name, value in arguments.items())
    return f"{one_line(tool)}({listed})"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def tally(words: Iterable[str]) -> str:
    """Count equal words, as in "260 ok, 40 needs_human"."""
    counts = Counter(words).most_common()
    rest = [f"{sum(count for _, count in counts[6:]):,} other"] if counts[6:] else []
    return ", ".join([*(f"{count:,} {one_line(word)}" for word, count in counts[:6]), *rest])


def format_span(length: timedelta) -> str:
    """An approximate duration in one unit, such as "3 hours"."""
    seconds = max(length.total_seconds(), 0)
    units = (("day", 86400), ("hour", 3600), ("minute", 60))
    unit, size = next(((unit, size) for unit, size in units if seconds >= 2 * size), ("second", 1))
    return counted(round(seconds / size), unit)


def command(verb: str, *arguments: str, options: Sequence[str] = ()) -> str:
    """A `surefoot` command that can be pasted into a shell."""
    dashed = any(argument.startswith("-") for argument in arguments)
    words = [*options, "--", *arguments] if dashed else [*arguments, *options]
    return " ".join(map(quote, [*program("surefoot"), verb, *words]))


def program(name: str) -> list[str]:
    """The command for a script of this virtual environment, which works even if that is not activated."""
    script, on_path = shutil.which(name, path=sysconfig.get_path("scripts")), shutil.which(name)
    if script is None or (on_path and Path(on_path).samefile(script)):
        from_checkout = name == "surefoot" and Path(sys.argv[0]).name == "starter.py" and not on_path
        return [sys.executable, sys.argv[0]] if from_checkout else [name]
    nearby = os.path.relpath(script) if Path(script).is_relative_to(Path.cwd()) else ""
    return [nearby if os.sep in nearby else script]


def quote(word: str) -> str:
    if "\n" not in word and printable(word) == word:
        return shlex.quote(word)
    spelled = (chr(byte) if 32 <= byte < 127 and byte not in b"\\'" else f"\\{byte:03o}" for byte in os.fsencode(word))
    return f"$'{''.join(spelled)}'"


def _escape_invisible(text: str, spell: Callable[[str], str]) -> str:
    def replace(match: re.Match[str]) -> str:
        # Persian, Indic scripts and emoji need joiners. After an ASCII character, a joiner only hides something.
        joins = match[0] in _JOINERS and not text[match.start() - 1 : match.start()].isascii()
        return spell(match[0]) if unicodedata.category(match[0]) in _INVISIBLE_CATEGORIES and not joins else match[0]

    return _NOT_ASCII.sub(replace, text)


def format_size(size: int) -> str:
    return f"{size / 1e6:,.1f} MB" if size >= 1e5 else f"{size:,} bytes"
