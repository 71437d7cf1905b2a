"""What the agent was given: the folders and services that it may change, and where it looks for big files."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from surefoot import SurefootError

_SCAN = ("/var/log", "/tmp", "/var", "/srv", "/opt", "/home")
# systemctl takes globs and options, and a name must be neither.
_SERVICE = re.compile(r"\w[\w:@.-]*", re.ASCII)


@dataclass(frozen=True)
class Reach:
    folders: tuple[Path, ...] = ()
    """With their links resolved."""
    services: tuple[str, ...] = ()
    """Full unit names."""
    scan: tuple[Path, ...] = ()
    programs: Path | None = None
    """The only folder in which systemctl and journalctl are looked for. With none, they are found on PATH."""

    @classmethod
    def from_environment(cls) -> Self:
        names = os.environ.get("SUREFOOT_OPS_SERVICES", "").replace(",", " ").split()
        for name in names:
            if not _SERVICE.fullmatch(name):
                raise SurefootError(f"SUREFOOT_OPS_SERVICES lists {name!r}. Give plain names, such as nginx,redis.")
        return cls(_folders("SUREFOOT_OPS_FOLDERS"), tuple(dict.fromkeys(map(unit_name, names))), scan_roots())

    def holds(self, resolved: Path) -> bool:
        return any(resolved.is_relative_to(folder) for folder in self.folders)


def scan_roots() -> tuple[Path, ...]:
    return _folders("SUREFOOT_OPS_SCAN") or tuple(path.resolve() for path in map(Path, _SCAN) if path.is_dir())


def unit_name(service: str) -> str:
    return service.removesuffix(".service") + ".service"


def _folders(variable: str) -> tuple[Path, ...]:
    listed = [part.strip() for part in os.environ.get(variable, "").split(os.pathsep) if part.strip()]
    for part in listed:
        if not os.path.isdir(os.path.expanduser(part)):  # noqa: PTH111, PTH112 (these never raise)
            raise SurefootError(
                f"{variable} lists {part!r}, which is not a folder. Give folders, separated by {os.pathsep!r}."
            )
    return tuple(Path(part).expanduser().resolve() for part in listed)
