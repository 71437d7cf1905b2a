"""The agent's settings: its file, the user's time zone, and the way to send mail."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Self
from zoneinfo import ZoneInfo

from surefoot import SurefootError
from surefoot.agents.calendar.sample import write_sample
from surefoot.environment import settings
from surefoot.toolkits import Mailer


@dataclass(frozen=True)
class Desk:
    path: Path
    zone: ZoneInfo
    mailer: Mailer

    @classmethod
    def from_environment(cls) -> Self:
        zone, samples = _zone(), settings.home() / "samples"
        chosen = settings.text("SUREFOOT_CALENDAR_FILE")
        # Resolved, so that an edit replaces the file and not a link to it, and all its names share one lock.
        path = Path(chosen or samples / "calendar.ics").expanduser().resolve()
        if not chosen:
            write_sample(path, datetime.now(zone).date())
        elif not path.is_file():
            raise SurefootError(f"SUREFOOT_CALENDAR_FILE is {chosen!r}, which is no file. Name an .ics file.")
        return cls(path, zone, Mailer(outbox=settings.home() / "outbox"))


def _zone() -> ZoneInfo:
    import tzlocal

    name = settings.text("SUREFOOT_CALENDAR_TIMEZONE")
    try:
        return ZoneInfo(name) if name else tzlocal.get_localzone()
    except (LookupError, ValueError, OSError):
        problem = f"is {name!r}" if name else "is not set, and this machine's zone cannot be read"
        raise SurefootError(f"SUREFOOT_CALENDAR_TIMEZONE {problem}. Set it to a name such as Europe/Paris.") from None
