"""Turns each edit into swaps of event text. A new time keeps the event's format: zoned, UTC or with no zone."""

from datetime import UTC, date, datetime, timedelta

import icalendar
from icalendar.parser import Contentline

from surefoot import ToolError
from surefoot.agents.calendar.agenda import Agenda, Occurrence, parsed
from surefoot.agents.calendar.document import Swap, line_of, uid_of

_REVISION = ("UID", "SEQUENCE", "DTSTAMP", "LAST-MODIFIED")
_RULES = ("RRULE", "RDATE", "EXDATE", "EXRULE")


def create(agenda: Agenda, uid: str, title: str, start: date, end: date, location: str) -> list[Swap]:
    event = icalendar.Event()
    # Use UTC, so that the file needs no VTIMEZONE definition.
    start, end = (each.astimezone(UTC) if isinstance(each, datetime) else each for each in (start, end))
    fields = {"uid": uid, "dtstamp": datetime.now(UTC), "summary": title, "dtstart": start, "dtend": end}
    for name, value in (fields | ({"location": location} if location else {})).items():
        event.add(name, value)
    return [Swap("", event.to_ical().decode().replace("\r\n", agenda.document.newline))]


def move(agenda: Agenda, found: Occurrence, start: date, end: date) -> list[Swap]:
    """If the event repeats, only this occurrence moves."""
    master, own = _parts(agenda, found)
    text = own or master
    drop, add = ("DTSTART", "DTEND", "DURATION", *_REVISION), _revision(text, found)
    add += [_time_line("DTSTART", start, text, found, agenda), _time_line("DTEND", end, text, found, agenda)]
    if own or found.slot is None:
        return [Swap(text, agenda.document.rewritten(text, drop, add))]
    add.append(_time_line("RECURRENCE-ID", found.slot, master, found, agenda))
    swaps = [Swap("", agenda.document.rewritten(master, drop + _RULES, add))]
    if not line_of(master, "UID"):
        swaps.append(Swap(master, agenda.document.rewritten(master, ("UID",), [_fold(f"UID:{uid_of(master)}")])))
    return swaps


def delete(agenda: Agenda, found: Occurrence, *, whole_series: bool) -> list[Swap]:
    if whole_series or found.slot is None:
        return [Swap(text, "") for text in found.texts]
    master, own = _parts(agenda, found)
    swaps = [Swap(own, "")] if own else []
    if master:
        add = [*_revision(master, found), _time_line("EXDATE", found.slot, master, found, agenda)]
        swaps.append(Swap(master, agenda.document.rewritten(master, _REVISION, add)))
    return swaps


def span(agenda: Agenda, start: date, length: timedelta) -> tuple[date, date]:
    if not isinstance(start, datetime):
        return start, start + length
    local = agenda.moment(start)
    if local.astimezone(UTC).astimezone(agenda.zone).time() != local.time():
        raise ToolError(f"There is no {local:%H:%M} on {local:%Y-%m-%d}: the clocks go forward. Choose another time.")
    return local, (local.astimezone(UTC) + length).astimezone(agenda.zone)


def _parts(agenda: Agenda, found: Occurrence) -> tuple[str, str]:
    """The text of the series' main event, and of this occurrence's override. Each is "" if absent."""
    master = own = ""
    for text in sorted(found.texts, key=_sequence):
        slot = parsed(text).get("RECURRENCE-ID")
        if slot is None:
            master = text
        elif "RANGE" in slot.params:
            raise ToolError("This series was changed from one date onwards. Edit it in a calendar program.")
        elif found.slot and agenda.stamp(slot.dt) == agenda.stamp(found.slot):
            own = text
    return master, own


def _sequence(text: str) -> int:
    number = line_of(text, "SEQUENCE").rpartition(":")[2]
    return int(number) if number.isdecimal() else 0


def _revision(text: str, found: Occurrence) -> list[str]:
    """The lines that mark an event as newer. Without them, calendar programs ignore the change."""
    now, sequence = f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}", max(map(_sequence, found.texts)) + 1
    return [_fold(f"UID:{uid_of(text)}"), f"SEQUENCE:{sequence}", f"DTSTAMP:{now}", f"LAST-MODIFIED:{now}"]


def _time_line(name: str, when: date, text: str, found: Occurrence, agenda: Agenda) -> str:
    if not isinstance(when, datetime):
        return f"{name};VALUE=DATE:{when:%Y%m%d}"
    head, _, value = line_of(text, "DTSTART").rpartition(":")
    # A time with no zone is in the file's X-WR-TIMEZONE, if the file has one.
    zone = getattr(parsed(text)["DTSTART"].dt, "tzinfo", None) or getattr(found.start, "tzinfo", None) or agenda.zone
    spelled = f"{agenda.moment(when).astimezone(zone):%Y%m%dT%H%M%S}{'Z' * value.upper().endswith('Z')}"
    return _fold(f"{name}{head[len('DTSTART') :]}:{spelled}")


def _fold(line: str) -> str:
    return str(Contentline(line).to_ical().decode())  # type: ignore[no-untyped-call]
