"""Where the files toolkit keeps what it needs to undo a change: ID.json, and the old content in ID.before."""

import hashlib
from pathlib import Path

from surefoot.environment import settings


def folder() -> Path:
    return settings.home() / "file-changes"


def id_of(idempotency_key: str) -> str:
    return hashlib.sha256(idempotency_key.encode()).hexdigest()[:24]


def delete(ids: list[str]) -> None:
    for id in ids:
        for suffix in ("before", "json"):
            (folder() / f"{id}.{suffix}").unlink(missing_ok=True)
