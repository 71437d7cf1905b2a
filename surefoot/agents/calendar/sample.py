"""The sample: a small calendar around the day on which it is first used."""

import contextlib
import tempfile
from datetime import date, timedelta
from pathlib import Path


def calendar_of(events: list[tuple[str, str, int, list[str]]]) -> bytes:
    """An .ics file. Each event is a title, a start such as 20300401T1100, a length in minutes, and further lines."""
    lines = ["BEGIN:VCALENDAR", "VERSION:2.0", "PRODID:-//Surefoot//Sample//EN"]
    for number, (title, start, minutes, more) in enumerate(events):
        lines += ["BEGIN:VEVENT", f"UID:sample-{number}", "DTSTAMP:20240101T000000Z", f"SUMMARY:{title}"]
        lines += [f"DTSTART:{start}00", f"DURATION:PT{minutes}M", *more, "END:VEVENT"]
    return "\r\n".join([*lines, "END:VCALENDAR", ""]).encode()


def write_sample(path: Path, today: date) -> None:
    """Write the sample, unless the file already exists."""
    events = [
        ("Stand-up", f"{today:%Y%m%d}T0930", 15, ["RRULE:FREQ=DAILY"]),
        ("Design review", f"{today + timedelta(1):%Y%m%d}T1100", 60, ["LOCATION:Room 2"]),
        ("Budget meeting", f"{today + timedelta(1):%Y%m%d}T1600", 60, []),
        ("Dentist", f"{today + timedelta(3):%Y%m%d}T0800", 45, []),
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent) as whole, contextlib.suppress(FileExistsError):
        whole.write(calendar_of(events))
        whole.flush()
        path.hardlink_to(whole.name)
