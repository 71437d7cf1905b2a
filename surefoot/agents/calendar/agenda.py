"""Expands the file's events into single occurrences in the user's time zone."""

import hashlib
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Any

import icalendar
import recurring_ical_events
from pydantic import BaseModel

from surefoot import ToolError
from surefoot.agents.calendar.document import Document, line_of, uid_of, unfolded

_MARGIN = timedelta(days=2)
_TIMES = ("DTSTART", "DTEND", "DURATION", "RRULE", "RDATE", "EXDATE", "RECURRENCE-ID")
_REPEATS = re.compile(r"[\r\n](?:RRULE|RDATE|RECURRENCE-ID)[;:]", re.IGNORECASE)
_DAYS = re.compile(r"[\r\n]DT(?:START|END)[;:][^\r\n]*?(\d{8})(?:T\d{6}Z?)?(?=[\r\n]+\S)")
# The libraries raise all of these for an event that breaks the standard.
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, OverflowError)


class Event(BaseModel):
    id: str
    title: str
    start: str
    """A date with no time, if the event lasts all day."""
    end: str
    """For an all-day event, the last day that it covers."""
    location: str = ""
    repeats: bool = False


@dataclass(frozen=True)
class Occurrence:
    shown: Event
    start: date
    end: date
    slot: date | None
    """The start that the series gives this occurrence, before any move. None for a single event."""
    texts: list[str]
    """The text of each VEVENT in the same series."""


class Agenda:
    def __init__(self, document: Document, zone: tzinfo) -> None:
        self.document = document
        self.zone = zone
        try:
            # Parsing this part of the file also registers the file's own time zones with icalendar.
            calendars = icalendar.Calendar.from_ical(unfolded(document.frame()), multiple=True)
        except _MALFORMED as error:
            raise ToolError(
                f"{document.name} cannot be read: {str(error)[:200]}. Export it again.", "refused"
            ) from None
        self._settings = {name: calendars[0][name] for name in ("X-WR-TIMEZONE", "CALSCALE") if name in calendars[0]}

    def between(self, first: date, last: date) -> tuple[list[Event], list[str]]:
        """The events on these days, earliest first, and what is wrong with any that cannot be placed."""
        opens, closes = self.moment(first), self.moment(last + timedelta(1))
        found, unreadable = [], []
        for texts in self.document.series().values():
            try:
                near = [] if _is_far_from(texts, first, last) else list(self._occurrences(texts, [(first, last)]))
            except ToolError as error:
                unreadable.append(str(error))
                continue
            for each in near:
                start = self.moment(each.start)
                if start < closes and (start >= opens or self.moment(each.end) > opens):
                    found.append((start.timestamp(), each.shown))
        return [shown for _, shown in sorted(found, key=lambda pair: (pair[0], pair[1].title))], unreadable

    def find(self, event_id: str) -> Occurrence | None:
        name, _, slot = event_id.partition("-")
        texts = next((texts for uid, texts in self.document.series().items() if id_of(uid) == name), [])
        spelled = " ".join([slot, *(line_of(text, "DTSTART").rpartition(":")[2] for text in texts)])
        days = [day for digits in re.findall(r"\b\d{8}", spelled) if (day := _day(digits))]
        near = self._occurrences(texts, [(day, day) for day in days]) if texts else ()
        return next((each for each in near if each.shown.id == event_id), None)

    def moment(self, when: date) -> datetime:
        """Convert to the user's zone. A date becomes midnight, and a time with no zone is taken as local."""
        moment = when if isinstance(when, datetime) else datetime.combine(when, time())
        return moment.astimezone(self.zone) if moment.tzinfo else moment.replace(tzinfo=self.zone)

    def _occurrences(self, texts: list[str], spans: list[tuple[date, date]]) -> Iterator[Occurrence]:
        try:
            calendar = icalendar.Calendar(self._settings)
            for text in texts:
                calendar.add_component(parsed(text))
            query = recurring_ical_events.of(calendar)
            for first, last in spans:
                for event in query.between(first - _MARGIN, last + _MARGIN):
                    if str(event.get("STATUS", "")).upper() != "CANCELLED":
                        yield self._occurrence(event, texts)
        except _MALFORMED as error:
            title = line_of(texts[0], "SUMMARY").partition(":")[2][:80]
            raise ToolError(f"The event {title!r} cannot be read: {str(error)[:200]}", "refused") from None

    def _occurrence(self, event: Any, texts: list[str]) -> Occurrence:
        start, end = event["DTSTART"].dt, event["DTEND"].dt
        slot = event["RECURRENCE-ID"].dt if any(map(_REPEATS.search, texts)) else None
        if isinstance(start, datetime):
            span = [f"{self.moment(each):%Y-%m-%dT%H:%M}" for each in (start, end)]
        else:
            span = [str(start), str(max(start, end - timedelta(1)))]
        shown = Event(
            id=id_of(uid_of(texts[0])) + (f"-{self.stamp(slot)}" if slot else ""),
            title=_plain(event.get("SUMMARY", "")) or "(no title)",
            start=span[0],
            end=span[1],
            location=_plain(event.get("LOCATION", "")),
            repeats=slot is not None,
        )
        return Occurrence(shown, start, end, slot, texts)

    def stamp(self, slot: date) -> str:
        """A key that is equal for equal instants, whichever time zone they are written in."""
        return f"{self.moment(slot).astimezone(UTC):%Y%m%dT%H%M}" if isinstance(slot, datetime) else f"{slot:%Y%m%d}"


def parsed(text: str) -> Any:
    """Parse one event. Raises ValueError in the cases where icalendar would silently use a wrong time."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", icalendar.error.GloballyUniqueTZIDGuessed)
        event: Any = icalendar.Event.from_ical(unfolded(text))
    for name, problem in event.errors:
        if name in _TIMES:
            raise ValueError(f"its {name} is not valid ({problem}).")
    if "DTSTART" not in event:
        raise ValueError("it has no DTSTART.")
    start = event["DTSTART"]
    if isinstance(start.dt, datetime) and "TZID" in start.params and start.dt.tzinfo is None:
        raise ValueError(f"the file does not define its time zone, {start.params['TZID']!r}.")
    if re.search("FREQ=(SECOND|MINUTE)LY", line_of(text, "RRULE"), re.IGNORECASE):
        raise ValueError("it repeats more often than hourly.")
    event["UID"] = uid_of(text)
    return event


def _is_far_from(texts: list[str], first: date, last: date) -> bool:
    """Whether a single event is far from these days. Most are, and skipping them avoids slow parsing."""
    days = [_day(digits) for digits in _DAYS.findall(texts[0])]
    if len(texts) > 1 or len(days) != 2 or _REPEATS.search(texts[0]):
        return False
    return all(day and day < first - _MARGIN for day in days) or all(day and day > last + _MARGIN for day in days)


def _day(digits: str) -> date | None:
    try:
        return date.fromisoformat(digits)
    except ValueError:
        return None


def id_of(uid: str) -> str:
    return hashlib.sha256(uid.encode()).hexdigest()[:10]


def _plain(text: object) -> str:
    printable = "".join(each if each.isprintable() or each == "\u200d" else " " for each in str(text))
    return " ".join(printable.split())[:120]
