"""All output goes through `Screen`, which never interprets text as markup or as terminal control codes."""

import atexit
import codecs
import contextlib
import io
import os
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TextIO, TypeAlias

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from surefoot.cli.text import one_line, printable, to_json
from surefoot.core.errors import SurefootError

Part: TypeAlias = str | tuple[str, str]
"""Text, or text and its rich style."""

_IN_ASCII = str.maketrans({"✓": "+", "✗": "x", "→": ">", "↩": "<", "·": "-", "•": "*", "│": "|", "…": "..."})
_WIDEST_PROSE = 120
_WIDTH_IN_FILES = 200


class Screen:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.terminal = stream.isatty()
        self._console = Console(file=io.StringIO(), force_terminal=self.terminal, highlight=False, soft_wrap=True)
        self.colours = self._console.color_system is not None and not self._console.no_color
        self.unicode = codecs.lookup(getattr(stream, "encoding", None) or "utf-8").name == "utf-8"

    @property
    def width(self) -> int:
        with contextlib.suppress(OSError):
            return os.get_terminal_size(self._stream.fileno()).columns or 80
        return _WIDTH_IN_FILES

    def mark(self, glyphs: str, style: str = "dim") -> Part:
        """Symbols in the given style, replaced by ASCII if the stream is not UTF-8."""
        return glyphs if self.unicode else glyphs.translate(_IN_ASCII), style

    def say(self, *parts: Part, indent: int = 0, hang: int = 0) -> None:
        """Print prose. On a terminal it is wrapped only at spaces, so that an id or a link stays whole."""
        tidied = [(text.replace("\r\n", "\n").expandtabs(4), style) for text, style in map(_styled, parts)]
        room = min(self.width, _WIDEST_PROSE) - indent if self.terminal else sys.maxsize
        margin = 0
        for line in _text(tidied).split(allow_blank=True):
            for piece in line.divide(list(_breaks(line.plain, room - margin, room - hang))):
                piece.rstrip()
                self._print(Text(" " * (indent + margin) if piece else "") + piece)
                margin = hang

    def verbatim(self, *parts: Part, indent: int = 0, end: str = "\n") -> None:
        """Print without wrapping or cutting. Use this for ids, links, commands and anything that a person approves."""
        self._print(_text([" " * indent, *parts]), end)

    def truncated(self, *parts: Part, rest: Part, indent: int = 0) -> None:
        """Print one line: `parts` in full, and as much of `rest` as fits."""
        head, (text, style) = _text([" " * indent, *parts]), _styled(rest)
        room = max(self.width - head.cell_len, 8)
        tail = _text([(one_line(text[: room * 8]), style)])
        if tail.cell_len > room:
            ellipsis = _text([self.mark("…")])
            tail.truncate(room - ellipsis.cell_len, overflow="crop")
            tail += ellipsis
        self._print(head + tail)

    def heading(self, title: str) -> None:
        self.verbatim()
        self.verbatim((title, "bold"))

    def warn(self, warnings: list[str]) -> None:
        for warning in warnings:
            self.say(("Warning: ", "yellow"), warning, hang=2)

    def suggest(self, text: str, command: str) -> None:
        """Print a sentence, and below it a command to copy."""
        self.say(text)
        self.verbatim((command, "bold"), indent=2)

    def facts(self, facts: Mapping[str, str | None]) -> None:
        """Print labels and values in two columns, leaving out empty values."""
        for label, fact in facts.items():
            if fact:
                self.say((f"{label:9}", "dim"), fact, hang=9)

    def notes(self, notes: Mapping[str, str | None]) -> None:
        """Print indented "label: value" lines, leaving out empty values."""
        for label, note in notes.items():
            if note:
                self.say((f"{label}: ", "dim"), one_line(note), indent=2, hang=2)

    def json(self, value: Any, *, indent: int | None = 2) -> None:
        self.write(to_json(value, indent=indent, ascii_only=not self.unicode) + "\n")

    def write(self, safe: str) -> None:
        try:
            self._stream.write(safe)
            self._stream.flush()
        except OSError as error:
            # Discard later output, including Python's flush at exit. A closed pipe must not stop a run.
            with Path(os.devnull).open("w") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())
            if not isinstance(error, BrokenPipeError):
                raise SurefootError(f"Cannot write the output: {error.strerror}.") from None

    def _print(self, text: Text, end: str = "\n") -> None:
        if self._console.color_system is None:
            self.write(text.plain + end)
            return
        # Captured, because rich exits the process when it finds a pipe closed.
        with self._console.capture() as captured:
            self._console.print(text, end=end)
        self.write(captured.get())


def stdout() -> Screen:
    return Screen(sys.stdout)


def stderr() -> Screen:
    return Screen(sys.stderr)


@contextlib.contextmanager
def stdout_reserved() -> Iterator[Screen]:
    """Reserve standard output. What the user's code and its child processes print goes to standard error."""
    original = sys.stdout
    original.flush()
    with contextlib.ExitStack() as stack:
        reserved = original
        with contextlib.suppress(io.UnsupportedOperation):
            out, err = original.fileno(), sys.stderr.fileno()
            reserved = stack.enter_context(
                os.fdopen(os.dup(out), "w", encoding=original.encoding, errors="backslashreplace")
            )
            os.dup2(err, out)
            stack.callback(os.dup2, reserved.fileno(), out)
            stack.callback(original.flush)
            if original is sys.__stdout__:
                # Exit handlers run newest first, so this also redirects those that the user's file registered.
                stack.callback(lambda: atexit.register(os.dup2, err, out))
        stack.enter_context(contextlib.redirect_stdout(sys.stderr))
        yield Screen(reserved)


def _styled(part: Part) -> tuple[str, str]:
    return (part, "") if isinstance(part, str) else part


def _text(parts: list[Any]) -> Text:
    return Text.assemble(*((printable(text), style) for text, style in map(_styled, parts)), end="")


def _breaks(line: str, room: int, later_room: int) -> Iterator[int]:
    used = 0
    for word in re.finditer(r" *[^ ]+ *", line):
        # A word that is too long for any line stays on this one, unless this one is already half full.
        size = cell_len(word[0].rstrip(" "))
        if used and used + size > room and (size <= later_room or used > room // 2):
            yield word.start()
            used, room = 0, later_room
        used += cell_len(word[0])
