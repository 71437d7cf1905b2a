"""The agent's settings: its file, the user's time zone, and the way to send mail."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Self
from zoneinfo import ZoneInfo

import tzlocal

from surefoot import SurefootError
from surefoot.agents.calendar.sample import write_sample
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
