"""A sample outage: a small shop on loopback, whose newest release leaks a database connection on each export."""

import contextlib
import sqlite3
import tempfile
import threading
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from surefoot.agents.common.sample_server import serving

_POOL_SIZE = 4
_TRAFFIC = ["/checkout"] * 3 + ["/export"] * 4 + ["/checkout"] * 6
_TABLES = """
CREATE TABLE orders (id INTEGER PRIMARY KEY, placed_at TEXT DEFAULT CURRENT_TIMESTAMP);
CREATE TABLE deploys (id INTEGER PRIMARY KEY, version TEXT, deployed_at TEXT, summary TEXT);
INSERT INTO deploys VALUES
    (1, '2.3.0', datetime('now', '-6 days'), 'Faster search'),
    (2, '2.4.0', datetime('now', '-20 minutes'), 'Export of orders');
"""


class Sample:
    def __init__(self, folder: Path) -> None:
        self.url, self.log, self.database = "", folder / "shop.log", folder / "shop.db"
        self._lock = threading.Lock()
        self._execute(_TABLES)
        self.restart()

    def restart(self) -> str:
        with self._lock:
            self._in_use = self._failures = 0
            self._write_log("INFO started")
        return "The sample shop was restarted."

    def answer(self, path: str) -> tuple[int, str]:
        if path == "/metrics":
            return (
                200,
                f"db_pool_in_use {self._in_use}\ndb_pool_max {_POOL_SIZE}\nhttp_failures_total {self._failures}\n",
            )
        if path not in ("/health", "/checkout", "/export"):
            return 404, "No such page"
        with self._lock:
            if self._in_use == _POOL_SIZE:
                self._failures += 1
                self._write_log(f"ERROR {path} failed: no free database connection, all {_POOL_SIZE} are in use")
                return 503, "No free database connection"
            if path == "/checkout":
                self._execute("INSERT INTO orders DEFAULT VALUES")
            self._in_use += path == "/export"
            self._write_log(f"INFO {path} served, with {_POOL_SIZE - self._in_use} connections free")
        return 200, "OK"

    def _execute(self, script: str) -> None:
        with contextlib.closing(sqlite3.connect(self.database)) as db:
            db.executescript(script)

    def _write_log(self, line: str) -> None:
        with self.log.open("a") as log:
            log.write(f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} {line}\n")


@contextlib.contextmanager
def open_sample() -> Iterator[Sample]:
    with tempfile.TemporaryDirectory(prefix="surefoot-incident-") as folder:
        sample = Sample(Path(folder))
        for path in _TRAFFIC:
            sample.answer(path)
        with serving(lambda request: (*sample.answer(request.path), {})) as sample.url:
            yield sample
