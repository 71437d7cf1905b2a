"""Where each release's recordings are kept, and under what names."""

import tomllib
from pathlib import Path

HERE = Path(__file__).parent
CHECKOUT = HERE.parent.parent
RELEASES = sorted(path for path in HERE.glob("[0-9]*.[0-9]*") if path.is_dir())

HISTORIES = "histories.json.xz"
BACKUP = "home.zip"
CONTENTS = "home.json"
EXPORT = "run.json.xz"
AGENT = "agent.py"
SURFACE = "surface.txt"


def current() -> Path:
    version = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["version"]
    return HERE / ".".join(version.split(".")[:2])
