"""Saves a home as one ZIP file, while its server is running."""

import contextlib
import json
import os
import sqlite3
import tempfile
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from surefoot.core.errors import SurefootError

FORMAT = "surefoot-backup"
VERSION = 1
MANIFEST = "surefoot-backup.json"
HISTORY = "server/data/temporal.db"
_SQLITE = b"SQLite format 3\0"
_SQLITE_COMPANIONS = ("-wal", "-shm", "-journal", ".lock")


@dataclass(frozen=True)
class Saved:
    files: int
    left_out: list[str]


def back_up(home: Path, target: Path) -> Saved:
    if not (home / HISTORY).is_file():
        raise SurefootError(
            f"{home} has no embedded server to back up. Check SUREFOOT_HOME. For a Temporal server of your own, "
            "back up its database and then Surefoot's."
        )
    try:
        if os.path.lexists(target) and not _is_backup(target):
            raise SurefootError(f"{target} is there already, and is not a backup. Name another file.")
        # Write a draft beside the target and rename it, so that a failed backup never replaces a good one.
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".surefoot-backup-") as scratch:
            draft = Path(scratch, "draft")
            draft.touch(mode=0o600)
            with draft.open("wb") as file:
                with zipfile.ZipFile(
                    file, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
                ) as archive:
                    saved = _fill(archive, home, Path(scratch), {target.resolve(), Path(scratch).resolve()})
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
    except (OSError, sqlite3.Error, UnicodeError) as error:
        raise SurefootError(
            f"Cannot back up {home} to {target}: {error}. Check that the folder exists and has room."
        ) from None
    return saved


def _fill(archive: zipfile.ZipFile, home: Path, scratch: Path, ours: set[Path]) -> Saved:
    taken_at, names, left_out = datetime.now(UTC), [HISTORY], []
    # Copy the history first. A result is stored before history refers to it, so every result that it needs is copied.
    _add_database(archive, home / HISTORY, HISTORY, scratch)
    for path in _walk(home, ours):
        name = path.relative_to(home).as_posix()
        with contextlib.suppress(FileNotFoundError):
            if path.is_symlink() or not path.is_file():
                left_out.append(name)
            elif not _is_companion(path):
                if _is_database(path):
                    _add_database(archive, path, name, scratch)
                else:
                    archive.write(path, name)
                names.append(name)
    manifest = {"format": FORMAT, "version": VERSION, "taken_at": taken_at.isoformat(), "files": len(names)}
    archive.writestr(MANIFEST, json.dumps(manifest))
    return Saved(len(names), left_out)


def _walk(folder: Path, ours: set[Path], top: bool = True) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if (top and path.name in ("server", MANIFEST)) or path.resolve() in ours or path.suffix == ".partial":
            continue
        # Stored results may have been moved to a larger disk, and a backup is no use without them.
        if path.is_dir() and (not path.is_symlink() or (top and path.name == "results")):
            with contextlib.suppress(FileNotFoundError):
                yield from _walk(path, ours, top=False)
        else:
            yield path


def _add_database(archive: zipfile.ZipFile, path: Path, name: str, scratch: Path) -> None:
    copy = scratch / "copy.db"
    with (
        contextlib.closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True, timeout=60)) as source,
        contextlib.closing(sqlite3.connect(copy)) as destination,
    ):
        # Copy in one step. In several steps, each write by the server would restart the copy.
        source.backup(destination)
    archive.write(copy, name)
    copy.unlink()


def _is_database(path: Path) -> bool:
    if path.suffix not in (".db", ".sqlite", ".sqlite3"):
        return False
    with path.open("rb") as file:
        return file.read(len(_SQLITE)) == _SQLITE


def _is_companion(path: Path) -> bool:
    """Whether this is a database's log or lock file. An old log beside a newer copy would corrupt the copy."""
    owners = [
        path.with_name(name)
        for end in _SQLITE_COMPANIONS
        if (name := path.name.removesuffix(end)) not in ("", path.name)
    ]
    return any(owner.is_file() and _is_database(owner) for owner in owners)


def _is_backup(path: Path) -> bool:
    if not path.is_file():
        return False
    with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return MANIFEST in archive.namelist()
    return False
