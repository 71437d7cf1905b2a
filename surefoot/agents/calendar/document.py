"""An .ics file as text, cut at its events. Writing it through a parser would respell what no edit has touched."""

import hashlib
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from surefoot import ToolError
from surefoot.environment import user_files

MAX_BYTES = 50 * 10**6
_BREAK = r"(?:\r\n|\n|\r(?!\n))"
_EDGE = re.compile(rf"(?<![^\r\n])(BEGIN|END):(VEVENT|VCALENDAR)[ \t]*(?:{_BREAK}+|\Z)", re.IGNORECASE)
_FOLD = re.compile(rf"{_BREAK}+[ \t]")
_LINE = re.compile(rf"[^\r\n]+(?:{_BREAK}+[ \t][^\r\n]*)*{_BREAK}*")
_NAME = re.compile(r"[\w-]*")


class Swap(NamedTuple):
    """One event's text before and after an edit, with "" for none, and its place among the file's events."""

    old: str
    new: str
    place: int = -1


class Document:
    def __init__(self, content: bytes, name: str) -> None:
        self.name = name
        marked = user_files.byte_order_mark(content)
        self._encoding = marked or "utf-8"
        self._mark = "\ufeff".encode(marked) if marked else b""
        try:
            # A fold can fall inside a character, whose bytes mean something only once they are joined again.
            self._text = content[len(self._mark) :].decode(self._encoding, "surrogateescape")
            unfolded(self._text)
        except UnicodeError as error:
            near = bytes(getattr(error, "object", b""))[max(getattr(error, "start", 0) - 20, 0) :][:40]
            raise ToolError(f"{name} is not UTF-8, near {near!r}. Save it again as UTF-8.", "refused") from None
        first_break = re.search(_BREAK, self._text)
        self.newline = first_break[0] if first_break else "\r\n"
        self._cut()

    @classmethod
    def read(cls, path: Path) -> "Document":
        try:
            return cls(user_files.read(path, MAX_BYTES), str(path))
        except user_files.TooLarge:
            raise ToolError(f"{path} is over {MAX_BYTES // 10**6} MB. Export fewer years.") from None
        except OSError as error:
            raise ToolError(f"{path} cannot be read: {error.strerror}.", kind="permission") from None

    def __bytes__(self) -> bytes:
        return self._mark + self._text.encode(self._encoding, "surrogateescape")

    def series(self) -> dict[str, list[str]]:
        """The events by UID. A repeating event shares one with each occurrence that differs from it."""
        found = defaultdict(list)
        for event in self.events:
            found[uid_of(event)].append(event)
        return found

    def frame(self) -> str:
        """All but the events."""
        edges = [0, *(edge for span in self._spans for edge in span), len(self._text)]
        return "".join(self._text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))

    def swap(self, swap: Swap) -> Swap:
        """Gives the swap that takes this one back."""
        if swap.old:
            place = self.events.index(swap.old)
            start, end = self._spans[place]
        else:
            place = swap.place if 0 <= swap.place < len(self._spans) else len(self._spans)
            after_all = self._spans[-1][1] if self._spans else self._end
            start = end = self._spans[place][0] if place < len(self._spans) else after_all
        self._text = self._text[:start] + swap.new + self._text[end:]
        self._cut()
        return Swap(swap.new, swap.old, place)

    def rewritten(self, event: str, drop: tuple[str, ...], add: list[str]) -> str:
        """The event without some of its own properties, and with more lines. Its alarms stay as they are."""
        lines = _LINE.findall(event)
        own = _own(lines)
        kept = [line for number, line in enumerate(lines) if number not in own or _name(line) not in drop]
        return "".join([kept[0], *(line.replace("\r\n", self.newline) + self.newline for line in add), *kept[1:]])

    def _cut(self) -> None:
        self._spans: list[tuple[int, int]] = []
        self._end = began = 0
        expected = {"BEGIN:VCALENDAR"}
        for edge in _EDGE.finditer(self._text):
            word = f"{edge[1]}:{edge[2]}".upper()
            if word not in expected:
                line = len(re.findall(_BREAK, self._text[: edge.start()])) + 1
                raise ToolError(f"{self.name} has {word} out of place, on line {line}. Export it again.")
            expected = {"BEGIN:VEVENT", "END:VCALENDAR"}
            if word == "BEGIN:VEVENT":
                began, expected = edge.start(), {"END:VEVENT"}
            elif word == "END:VEVENT":
                self._spans.append((began, edge.end()))
            elif word == "END:VCALENDAR":
                self._end, expected = edge.start(), {"BEGIN:VCALENDAR"}
        if not self._end or expected != {"BEGIN:VCALENDAR"}:
            raise ToolError(f"{self.name} is not a whole calendar, from BEGIN:VCALENDAR to its END. Export it again.")
        self.events = [self._text[start:end] for start, end in self._spans]


def unfolded(text: str) -> str:
    joined = _FOLD.sub("", text).encode("utf-8", "surrogateescape").decode()
    return "\r\n".join(line.rstrip() for line in re.split(_BREAK, joined) if line.strip())


def line_of(event: str, name: str) -> str:
    """One of the event's own properties, or "" if it has none."""
    lines = _LINE.findall(event)
    return next((unfolded(lines[number]) for number in _own(lines) if _name(lines[number]) == name), "")


def uid_of(event: str) -> str:
    given = line_of(event, "UID").partition(":")[2]
    return given or hashlib.sha256(unfolded(event).encode()).hexdigest()[:32]


def _name(line: str) -> str:
    return "".join(_NAME.findall(line[:40])[:1]).upper()


def _own(lines: list[str]) -> list[int]:
    own, depth = [], 0
    for number, line in enumerate(lines):
        word = line[:6].upper()
        if word == "BEGIN:" or word.startswith("END:"):
            depth += 1 if word == "BEGIN:" else -1
        elif depth == 1:
            own.append(number)
    return own
