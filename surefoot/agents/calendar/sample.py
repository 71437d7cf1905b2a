"""The sample: a small calendar around the day on which it is first used."""

import contextlib
import tempfile
from datetime import date, timedelta
from pathlib import Path

_EVENTS = [
    ("Stand-up", 0, "0930", "0945", ["RRULE:FREQ=DAILY"]),
    ("Design review", 1, "1100", "1200", ["LOCATION:Room 2"]),
    ("Budget meeting", 1, "1600", "1700", []),
    ("Dentist", 3, "0800", "0845", []),
]


def write_sample(path: Path, today: date) -> None:
    """A file that is there already is left as it is."""
    lines = ["BEGIN:VCALENDAR", "VERSION:2.0", "PRODID:-//Surefoot//Sample//EN"]
    for number, (title, days, start, end, more) in enumerate(_EVENTS):
        day = f"{today + timedelta(days):%Y%m%d}"
        lines += ["BEGIN:VEVENT", f"UID:sample-{number}", f"DTSTAMP:{today:%Y%m%d}T000000Z", f"SUMMARY:{title}"]
        lines += [f"DTSTART:{day}T{start}00", f"DTEND:{day}T{end}00", *more, "END:VEVENT"]
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent) as whole, contextlib.suppress(FileExistsError):
        whole.write("\r\n".join([*lines, "END:VCALENDAR", ""]).encode())
        whole.flush()
        path.hardlink_to(whole.name)
