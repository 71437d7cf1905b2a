"""Settings from the environment, read when they are used."""

import contextlib
import os
from pathlib import Path

import platformdirs

from surefoot.errors import SurefootError


def home() -> Path:
    """The folder for the embedded server's database and for stored results."""
    chosen = os.environ.get("SUREFOOT_HOME", "").strip()
    return Path(chosen).expanduser().absolute() if chosen else platformdirs.user_data_path("surefoot")


def default_model() -> str | None:
    return os.environ.get("SUREFOOT_MODEL", "").strip() or None


def heartbeat() -> float:
    """Seconds of silence after which a worker counts as lost."""
    chosen = os.environ.get("SUREFOOT_HEARTBEAT", "").strip() or "8"
    with contextlib.suppress(ValueError):
        if 1 <= float(chosen) <= 86400:
            return float(chosen)
    raise SurefootError(f"SUREFOOT_HEARTBEAT is {chosen!r}. Set it to a number of seconds, 1 or more.")
