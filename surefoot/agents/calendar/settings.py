"""The agent's settings: its file, the user's time zone and the way to send mail. With no file, it writes a sample."""

import contextlib
import tempfile
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Self
from zoneinfo import ZoneInfo

import tzlocal

from surefoot import SurefootError
from surefoot.agents.common.environment import home, setting
from surefoot.toolkits import Mailer


@dataclass(frozen=True)
class Settings:
    path: Path
    zone: ZoneInfo
    mailer: Mailer

    @classmethod
    def from_environment(cls) -> Self:
        zone, samples = _zone(), home() / "samples"
        chosen = setting("SUREFOOT_CALENDAR_FILE")
        # Resolve links, so that an edit replaces the real file and every path to the file uses the same lock.
        path = Path(chosen or samples / "calendar.ics").expanduser().resolve()
        if not chosen:
            write_sample(path, datetime.now(zone).date())
        elif not path.is_file():
            raise SurefootError(f"SUREFOOT_CALENDAR_FILE is {chosen!r}, which is no file. Name an .ics file.")
        return cls(path, zone, Mailer(outbox=home() / "outbox"))


def _zone() -> ZoneInfo:
    name = setting("SUREFOOT_CALENDAR_TIMEZONE")
    try:
        return ZoneInfo(name) if name else tzlocal.get_localzone()
    except (LookupError, ValueError, OSError):
        problem = f"is {name!r}" if name else "is not set, and this machine's zone cannot be read"
        raise SurefootError(f"SUREFOOT_CALENDAR_TIMEZONE {problem}. Set it to a name such as Europe/Paris.") from None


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
