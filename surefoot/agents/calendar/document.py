"""An .ics file as text, split into events. Saving through a parser would reformat events that nobody edited."""

import hashlib
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from bs4.dammit import EncodingDetector

from surefoot import ToolError
from surefoot.agents.common.environment import read_file

MAX_MB = 50
_BREAK = r"(?:\r\n|\n|\r(?!\n))"
_EDGE = re.compile(rf"(?<![^\r\n])(BEGIN|END):(VEVENT|VCALENDAR)[ \t]*(?:{_BREAK}+|\Z)", re.IGNORECASE)
_FOLD = re.compile(r"(?<![\r\n])[\r\n]++[ \t]")
_LINE = re.compile(rf"[^\r\n]+(?:{_BREAK}+[ \t][^\r\n]*)*{_BREAK}*")
_NAME = re.compile(r"[\w-]*")


class Swap(NamedTuple):
    """One event's text before and after an edit ("" if absent), and its index among the file's events."""

    old: str
    new: str
    place: int = -1


class Document:
    def __init__(self, content: bytes, name: str) -> None:
        self.name = name
        body, marked = EncodingDetector.strip_byte_order_mark(content)
        self._encoding = marked or "utf-8"
        self._mark = content[: len(content) - len(body)]
        try:
            # A folded line can be split inside a UTF-8 character, so the bytes are checked only after unfolding.
            self._text = body.decode(self._encoding, "surrogateescape")
            unfolded(self._text)
        except UnicodeError as error:
            near = bytes(getattr(error, "object", b""))[max(getattr(error, "start", 0) - 20, 0) :][:40]
            raise ToolError(f"{name} is not UTF-8, near {near!r}. Save it again as UTF-8.", "refused") from None
        first_break = re.search(_BREAK, self._text)
        self.newline = first_break[0] if first_break else "\r\n"
        self._find_events()

    @classmethod
    def read(cls, path: Path) -> "Document":
        try:
            return cls(read_file(path, MAX_MB), str(path))
        except OSError as error:
            raise ToolError(f"{path} cannot be read: {error.strerror}.", kind="permission") from None

    def __bytes__(self) -> bytes:
        return self._mark + self._text.encode(self._encoding, "surrogateescape")

    def series(self) -> dict[str, list[str]]:
        """The events by UID. A changed occurrence of a repeating event has the same UID as its series."""
        found = defaultdict(list)
        for event in self.events:
            found[uid_of(event)].append(event)
        return found

    def frame(self) -> str:
        """The file's text without its events."""
        edges = [0, *(edge for span in self._spans for edge in span), len(self._text)]
        return "".join(self._text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))

    def swap(self, swap: Swap) -> Swap:
        """Apply the swap, and return the swap that undoes it."""
        if swap.old:
            place = self.events.index(swap.old)
            start, end = self._spans[place]
        else:
            place = swap.place if 0 <= swap.place < len(self._spans) else len(self._spans)
            after_all = self._spans[-1][1] if self._spans else self._end
            start = end = self._spans[place][0] if place < len(self._spans) else after_all
        self._text = self._text[:start] + swap.new + self._text[end:]
        self._find_events()
        return Swap(swap.new, swap.old, place)

    def rewritten(self, event: str, drop: tuple[str, ...], add: list[str]) -> str:
        """The event's text without the properties in `drop` and with the lines in `add`. Alarms are unchanged."""
        lines = _LINE.findall(event)
        own = _own_lines(lines)
        kept = [line for number, line in enumerate(lines) if number not in own or _name(line) not in drop]
        return "".join([kept[0], *(line.replace("\r\n", self.newline) + self.newline for line in add), *kept[1:]])

    def _find_events(self) -> None:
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
    """The line of one property of the event (not of its alarms), or "" if there is none."""
    lines = _LINE.findall(event)
    return next((unfolded(lines[number]) for number in _own_lines(lines) if _name(lines[number]) == name), "")


def uid_of(event: str) -> str:
    given = line_of(event, "UID").partition(":")[2]
    return given or hashlib.sha256(unfolded(event).encode()).hexdigest()[:32]


def _name(line: str) -> str:
    return "".join(_NAME.findall(line[:40])[:1]).upper()


def _own_lines(lines: list[str]) -> list[int]:
    own, depth = [], 0
    for number, line in enumerate(lines):
        word = line[:6].upper()
        if word == "BEGIN:" or word.startswith("END:"):
            depth += 1 if word == "BEGIN:" else -1
        elif depth == 1:
            own.append(number)
    return own
