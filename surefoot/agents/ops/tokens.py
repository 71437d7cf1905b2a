"""Look before you write: a read gives a token for each thing that it saw, and a write's check wants it back."""

import hashlib
import os
import socket


def for_file(run: str, status: os.stat_result) -> str:
    """It goes by the inode, so it outlasts new lines, and not another file being put under the name."""
    return _token(run, status.st_dev, status.st_ino)


def for_service(run: str, unit: str) -> str:
    return _token(run, unit)


def _token(*parts: object) -> str:
    # Computed and not stored, so that it outlives the worker. With the host in it, no other host's worker takes it.
    return "t" + hashlib.sha256(repr((socket.gethostname(), *parts)).encode()).hexdigest()[:8]
