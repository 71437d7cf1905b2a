"""Settings from the environment, read when they are used."""

import contextlib
import os
from pathlib import Path

import platformdirs

from surefoot.core.errors import SurefootError


def home() -> Path:
    """The folder for the embedded server's database and for stored results."""
    chosen = text("SUREFOOT_HOME")
    return Path(chosen).expanduser().absolute() if chosen else platformdirs.user_data_path("surefoot")


def text(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None


def database_url() -> str | None:
    return text("SUREFOOT_DATABASE_URL")


def default_model() -> str | None:
    return text("SUREFOOT_MODEL")


def local_worker() -> bool:
    """Whether `call_sync` and the framework adapters serve their guard in the caller's process."""
    chosen = (text("SUREFOOT_LOCAL_WORKER") or "on").lower()
    if chosen not in ("on", "off", "true", "false", "1", "0"):
        raise SurefootError(f"SUREFOOT_LOCAL_WORKER is {chosen!r}. Set it to on or off.")
    return chosen in ("on", "true", "1")


def rollover() -> int | None:
    chosen = text("SUREFOOT_ROLLOVER_EVENTS")
    if chosen is None or (chosen.isdecimal() and len(chosen) < 9):
        return None if chosen is None else int(chosen)
    raise SurefootError(f"SUREFOOT_ROLLOVER_EVENTS is {chosen!r}. Set it to a number of events, or unset it.")


def heartbeat() -> float:
    """Seconds of silence after which a worker counts as lost."""
    chosen = text("SUREFOOT_HEARTBEAT") or "8"
    with contextlib.suppress(ValueError):
        if 1 <= float(chosen) <= 86400:
            return float(chosen)
    raise SurefootError(f"SUREFOOT_HEARTBEAT is {chosen!r}. Set it to a number of seconds, 1 or more.")
