"""Copies result files to PostgreSQL: those from before it was configured, and those written while it was down."""

import hashlib
import os
import threading
import time
from typing import TYPE_CHECKING

import structlog

from surefoot.core.errors import SurefootError
from surefoot.storage.files import ResultFiles

if TYPE_CHECKING:
    from surefoot.storage.rows import ResultRows

_RETRY_SECONDS = 0.5
# Look back this far, because a file's time is set before it is renamed into place, and some file systems round it.
_OVERLAP_SECONDS = 60

log = structlog.get_logger("surefoot")


class Copier:
    def __init__(self, files: ResultFiles, rows: "ResultRows", address: str) -> None:
        self._files = files
        self._rows = rows
        self._address = address
        self._lock = threading.Lock()
        self._wanted = self._running = False
        self.failing = False

    def start(self, namespace: str) -> None:
        """Copy in a background thread, which retries until every file that exists now has been copied."""
        with self._lock:
            self._wanted = True
            if not self._running:
                self._running = True
                threading.Thread(target=self._run, args=(namespace,), daemon=True).start()

    def failed(self, error: Exception) -> None:
        if not self.failing:
            log.warning("Stored results wait in this worker's home for the database.", cause=str(error))
        self.failing = True

    def _run(self, namespace: str) -> None:
        while True:
            with self._lock:
                if not self._wanted:
                    self._running = self.failing = False
                    return
                self._wanted = False
            try:
                self._copy(namespace)
            except (SurefootError, OSError) as error:
                self.failed(error)
                self._wanted = True
                time.sleep(_RETRY_SECONDS)

    def _copy(self, namespace: str) -> None:
        target = hashlib.sha256(f"{self._address} {namespace}".encode()).hexdigest()[:16]
        mark, began = self._files.folder / f"copied-{target}", time.time()
        since = mark.stat().st_mtime - _OVERLAP_SECONDS if mark.exists() else 0
        names = [result.name for result in self._files.scan() if result.put_at.timestamp() >= since]
        for name in names:
            if (data := self._files.get(name)) is not None:
                self._rows.put(name, data, namespace)
                self.failing = False
        if names:
            mark.touch()
            os.utime(mark, (began, began))
            log.info("Copied stored results to the database.", count=len(names))
