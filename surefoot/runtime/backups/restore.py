"""Unpacks a backup into an empty home. The archive is untrusted, so every entry is checked."""

import contextlib
import json
import os
import shutil
import sqlite3
import stat
import tempfile
import zipfile
import zlib
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from surefoot.core.errors import SurefootError
from surefoot.core.names import WORKFLOW, run_of
from surefoot.runtime.backups.backup import FORMAT, HISTORY, MANIFEST, VERSION

_MANIFEST_BYTES = 10_000
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, TypeError, KeyError, RuntimeError, sqlite3.Error)


@dataclass(frozen=True)
class Restored:
    taken_at: datetime
    open_runs: list[str]


def restore(source: Path, home: Path) -> Restored:
    try:
        if home.exists() and any(home.iterdir()):
            raise SurefootError(
                f"{home} is not empty. Run `surefoot down` and move it away, or set SUREFOOT_HOME to a new folder."
            )
        with zipfile.ZipFile(source) as archive:
            taken_at, members = _inspect(archive, source)
            home.mkdir(parents=True, exist_ok=True, mode=0o700)
            size = sum(member.file_size for member in members)
            if size > shutil.disk_usage(home).free:
                raise SurefootError(f"{source} unpacks to {size:,} bytes, and {home} has no room for that.")
            # Inside the home, which may be a mounted volume that nothing can be renamed onto.
            with tempfile.TemporaryDirectory(dir=home, prefix=".restoring-") as scratch:
                for member in members:
                    _unpack(archive, member, Path(scratch, member.filename))
                open_runs = _open_runs(Path(scratch, HISTORY))
                # Move the server's folder last, so that the server never has runs whose results are missing.
                for part in sorted(Path(scratch).iterdir(), key=lambda part: part.name == "server"):
                    part.rename(home / part.name)
    except _DAMAGE:
        raise SurefootError(
            f"{source} is damaged, cut short, or not a backup. Copy it again, or make one with `surefoot backup FILE`."
        ) from None
    except OSError as error:
        raise SurefootError(f"Cannot restore {source} into {home}: {error}.") from None
    return Restored(taken_at, open_runs)


def _inspect(archive: zipfile.ZipFile, source: Path) -> tuple[datetime, list[zipfile.ZipInfo]]:
    members = [member for member in archive.infolist() if member.filename != MANIFEST]
    for member in archive.infolist():
        if not _is_ours(member):
            raise SurefootError(
                f"{source} holds {member.filename[:200]!r}, which no backup does. Nothing was restored."
            )
    with archive.open(MANIFEST) as file:
        manifest = json.loads(file.read(_MANIFEST_BYTES))
    if manifest["format"] == FORMAT and manifest["version"] != VERSION:
        raise SurefootError(
            f"{source} has format version {manifest['version']!r}, and this Surefoot reads {VERSION}. Upgrade Surefoot."
        )
    names = {member.filename for member in members}
    if manifest["format"] != FORMAT or HISTORY not in names or not manifest["files"] == len(names) == len(members):
        raise zipfile.BadZipFile
    return datetime.fromisoformat(manifest["taken_at"]), members


def _is_ours(member: zipfile.ZipInfo) -> bool:
    parts = member.filename.split("/")
    return (
        not {"", ".", ".."} & set(parts)
        and (parts[0].casefold() != "server" or member.filename == HISTORY)
        and stat.S_IFMT(member.external_attr >> 16) in (0, stat.S_IFREG)
        # With any other method, Python does not limit how much it decompresses at once.
        and member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
    )


def _unpack(archive: zipfile.ZipFile, member: zipfile.ZipInfo, path: Path) -> None:
    for folder in reversed(path.parents[: member.filename.count("/")]):
        folder.mkdir(exist_ok=True, mode=0o700)
    path.touch(mode=0o600, exist_ok=False)
    with archive.open(member) as packed, path.open("wb") as file:
        shutil.copyfileobj(packed, file)
        file.flush()
        os.fsync(file.fileno())


def _open_runs(history: Path) -> list[str]:
    """Reads the database file directly, because starting the server would fire its timers and schedules."""
    with contextlib.closing(sqlite3.connect(history)) as database:
        if database.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
            raise sqlite3.DatabaseError
        query = "SELECT workflow_id FROM executions_visibility WHERE workflow_type_name = ? AND status = 1"
        return sorted({run_of(str(name)) for (name,) in database.execute(query, [WORKFLOW])})
