"""The agent's settings: the folders and services that it may change, and where it looks for big files."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from surefoot import SurefootError
from surefoot.agents.common.environment import folders_in, setting

_SCAN = ("/var/log", "/tmp", "/var", "/srv", "/opt", "/home")
# systemctl also accepts globs and options, so a service name must not look like either.
_SERVICE = re.compile(r"\w[\w:@.-]*", re.ASCII)


@dataclass(frozen=True)
class Settings:
    folders: tuple[Path, ...] = ()
    """Folders whose logs may be rotated, with symbolic links resolved."""
    services: tuple[str, ...] = ()
    """Full names of the systemd units that may be restarted."""
    scan: tuple[Path, ...] = ()
    programs: Path | None = None
    """The folder that holds systemctl and journalctl. If None, they are found on PATH."""

    @classmethod
    def from_environment(cls) -> Self:
        names = setting("SUREFOOT_OPS_SERVICES").replace(",", " ").split()
        for name in names:
            if not _SERVICE.fullmatch(name):
                raise SurefootError(f"SUREFOOT_OPS_SERVICES lists {name!r}. Give plain names, such as nginx,redis.")
        return cls(folders_in("SUREFOOT_OPS_FOLDERS"), tuple(dict.fromkeys(map(unit_name, names))), scan_roots())

    def holds(self, resolved: Path) -> bool:
        return any(resolved.is_relative_to(folder) for folder in self.folders)


def scan_roots() -> tuple[Path, ...]:
    return folders_in("SUREFOOT_OPS_SCAN") or tuple(path.resolve() for path in map(Path, _SCAN) if path.is_dir())


def unit_name(service: str) -> str:
    return service.removesuffix(".service") + ".service"
