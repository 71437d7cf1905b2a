"""One calendar in the manner of three programs: a weekly meeting at 10:00 in Berlin, and a day off."""

from zoneinfo import ZoneInfo

from surefoot import ToolContext
from surefoot.agents.calendar.settings import Settings

_ZONE = """BEGIN:VTIMEZONE
TZID:{name}
BEGIN:STANDARD
DTSTART:16011028T030000
RRULE:FREQ=YEARLY;BYDAY=-1SU;BYMONTH=10
TZOFFSETFROM:+0200
TZOFFSETTO:+0100
END:STANDARD
BEGIN:DAYLIGHT
DTSTART:16010325T020000
RRULE:FREQ=YEARLY;BYDAY=-1SU;BYMONTH=3
TZOFFSETFROM:+0100
TZOFFSETTO:+0200
END:DAYLIGHT
END:VTIMEZONE
"""
_CALENDAR = """BEGIN:VCALENDAR
VERSION:2.0
{head}BEGIN:VEVENT
UID:weekly-0123
\t456789
SUMMARY;LANGUAGE=de:Café\\, weekly
{times}
RRULE:FREQ=WEEKLY;COUNT=4
X-VENDOR-THING;Q="a:b":kept
BEGIN:VALARM
UID:alarm
ACTION:DISPLAY
TRIGGER:-PT15M
DURATION:PT5M
REPEAT:1
END:VALARM
END:VEVENT
BEGIN:VEVENT
UID:off
SUMMARY:Day off
DTSTART;VALUE=DATE:20300327
DTEND;VALUE=DATE:20300328
END:VEVENT
BEGIN:VTODO
UID:todo
SUMMARY:Not an event
END:VTODO
END:VCALENDAR
"""
_CUSTOM = "(UTC+01:00) Amsterdam, Berlin"


def _saved(head, times, newline="\r\n", encoding="utf-8"):
    return _CALENDAR.format(head=head, times=times).replace("\n", newline).encode(encoding)


def _zoned(spelled):
    return f"DTSTART;TZID={spelled}:20300325T100000\nDTEND;TZID={spelled}:20300325T110000"


_APPLE = (_ZONE.format(name="Europe/Berlin"), _zoned("Europe/Berlin"))
FILES = {
    "outlook": _saved(_ZONE.format(name="W. Europe Standard Time"), _zoned('"W. Europe Standard Time"')),
    "outlook, own zone": _saved(_ZONE.format(name=_CUSTOM.replace(",", "\\,")), _zoned(f'"{_CUSTOM}"')),
    "google": _saved("X-WR-TIMEZONE:Europe/Berlin\n", "DTSTART:20300325T090000Z\nDTEND:20300325T100000Z"),
    "apple": _saved(*_APPLE, newline="\n"),
    "typed": _saved("", "DTSTART:20300325T100000\nDURATION:PT1H", newline="\n\n", encoding="utf-8-sig").rstrip(),
    "utf-16": _saved(*_APPLE, encoding="utf-16"),
    "folded inside a character": _saved(*_APPLE).replace(b"\xc3\xa9", b"\xc3\r\n \xa9"),
}


def context(path, key="key", zone="Europe/Berlin"):
    return ToolContext(deps=Settings(path, ZoneInfo(zone), None), idempotency_key=key)
