"""Writes a worker's drafts to the database, from one thread. A database that is slow or down delays no run."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

import structlog

from surefoot.core.chat import Draft
from surefoot.core.errors import SurefootError
from surefoot.storage import drafts
from surefoot.storage.store import Store

_BATCH_SECONDS = 0.025
_RETRY_SECONDS = 2.0

log = structlog.get_logger("surefoot")


@dataclass
class DraftAttempt:
    """One attempt of the `decide` activity."""

    name: str
    began: datetime
    expires_at: datetime
    current: Callable[[], Draft | None]
    """Called on the writer's thread. None removes the row."""
    has_claimed: bool = False


class DraftWriter:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._changed: dict[str, DraftAttempt] = {}
        self._is_running = self._is_failing = False

    def changed(self, attempt: DraftAttempt) -> None:
        """Write the attempt's draft soon. One transaction has all the changes since the last one."""
        with self._lock:
            if self._changed.get(attempt.name, attempt).began <= attempt.began:
                self._changed[attempt.name] = attempt
            if not self._is_running:
                self._is_running = True
                threading.Thread(target=self._run, daemon=True).start()

    def _run(self) -> None:
        while True:
            with self._lock:
                batch, self._changed = self._changed, {}
                self._is_running = bool(batch)
            if not batch:
                return
            try:
                # Rows are always locked in the order of their names, so that two workers do not deadlock.
                self._write([batch[name] for name in sorted(batch)])
                self._is_failing = False
            except Exception as error:  # The thread serves every chat, so it must go on.
                cause = str(error) if isinstance(error, SurefootError) else type(error).__name__
                if not self._is_failing:
                    log.warning("Replies arrive whole until their drafts can be written.", cause=cause)
                self._is_failing = True
            time.sleep(_RETRY_SECONDS if self._is_failing else _BATCH_SECONDS)

    def _write(self, batch: list[DraftAttempt]) -> None:
        keys = self._store.keys
        with self._store.database.writing() as connection:
            for each in batch:
                draft = each.current()
                if not each.has_claimed:
                    drafts.claim(
                        connection, keys, each.name, each.began, each.expires_at, draft or Draft(step=0, said=0)
                    )
                if each.has_claimed or draft is None:
                    drafts.write(connection, keys, each.name, each.began, draft)
        for each in batch:
            each.has_claimed = True
