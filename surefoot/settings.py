"""Where Surefoot keeps things on this machine."""

import os
from pathlib import Path

import platformdirs


def home() -> Path:
    """The folder for the embedded server's database and for stored results."""
    chosen = os.environ.get("SUREFOOT_HOME", "").strip()
    return Path(chosen).expanduser().absolute() if chosen else platformdirs.user_data_path("surefoot")
