"""Where each environment's service is: from the settings, or else a sample."""

import contextlib
import os
import shlex
import shutil
import sqlite3
import tempfile
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from surefoot import SurefootError, ToolContext
from surefoot.agents.common.environment import setting, url_in
from surefoot.agents.common.sample_server import serving
from surefoot.toolkits import ReadOnlyDatabase, commands

_POOL_SIZE = 4
_TRAFFIC = ["/checkout"] * 3 + ["/export"] * 4 + ["/checkout"] * 6
_TABLES = """
CREATE TABLE orders (id INTEGER PRIMARY KEY, placed_at TEXT DEFAULT CURRENT_TIMESTAMP);
CREATE TABLE deploys (id INTEGER PRIMARY KEY, version TEXT, deployed_at TEXT, summary TEXT);
INSERT INTO deploys VALUES
    (1, '2.3.0', datetime('now', '-6 days'), 'Faster search'),
    (2, '2.4.0', datetime('now', '-20 minutes'), 'Export of orders');
"""
ENVIRONMENTS = ("staging", "production")
SOURCES = ("health", "logs", "metrics", "database", "restart")
RESTART_SECONDS = 120
_PREFIX = "SUREFOOT_INCIDENT_"


class Sample:
    """A small shop in an outage. Its newest release leaks a database connection on each export."""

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


@dataclass(frozen=True, repr=False)
class Site:
    health: str
    logs: list[Path] | None
    metrics: str
    database: ReadOnlyDatabase | None
    restart: Callable[[], str] | None
    sample: bool = False


def variable(environment: str, source: str) -> str:
    return f"{_PREFIX}{environment}_{source}".upper()


@contextlib.contextmanager
def opened() -> Iterator[dict[str, Site]]:
    known = [variable(environment, source) for environment in ENVIRONMENTS for source in SOURCES]
    given = [name for name, value in os.environ.items() if name.startswith(_PREFIX) and value.strip()]
    for name in sorted(set(given) - set(known)):
        raise SurefootError(f"{name} is not a setting. The settings are: {', '.join(known)}.")
    if given:
        yield {environment: _from_settings(environment) for environment in ENVIRONMENTS}
        return
    with contextlib.ExitStack() as stack:
        yield {name: _from_sample(stack.enter_context(open_sample())) for name in ENVIRONMENTS}


def _from_sample(sample: Sample) -> Site:
    url = sample.url
    return Site(
        f"{url}/health", [sample.log], f"{url}/metrics", ReadOnlyDatabase(sample.database), sample.restart, sample=True
    )


def _from_settings(environment: str) -> Site:
    names = {source: variable(environment, source) for source in SOURCES}
    values = {source: setting(name) for source, name in names.items()}
    if values["restart"] and not values["health"]:
        raise SurefootError(f"{names['restart']} is set, so set {names['health']} too: a restart is verified by it.")
    try:
        database = ReadOnlyDatabase(values["database"]) if values["database"] else None
    except SurefootError as error:
        raise SurefootError(f"{names['database']} cannot be used. {error}") from None
    return Site(
        health=url_in(names["health"]),
        logs=[Path(each).expanduser().absolute() for each in values["logs"].split(os.pathsep) if each] or None,
        metrics=url_in(names["metrics"]),
        database=database,
        restart=_command(names["restart"], values["restart"]) if values["restart"] else None,
    )


def _command(name: str, text: str) -> Callable[[], str]:
    try:
        program, *arguments = shlex.split(text)
    except ValueError:
        raise SurefootError(f"{name} has a quote that is not closed. Close it.") from None
    if {"&&", "||", "|", ";", "&", ">", ">>"} & set(arguments):
        raise SurefootError(f"{name} is run with no shell. Put its steps in a script, and name that.")
    if shutil.which(program) is None:
        raise SurefootError(f"{name} names a program that is not executable or on the PATH. Give its full path.")
    env = {"PATH": os.environ.get("PATH", os.defpath), "HOME": str(Path.home())}
    # The toolkit limits the command's CPU time, memory, file size and output.
    programs = {"restart": {"command": [program, *arguments]}}
    [run] = commands(programs, folder=Path.cwd(), env=env, sandbox=False, timeout=RESTART_SECONDS)

    def restart() -> str:
        # A new context is never cancelled. A restart that is cut short would leave the service down.
        done = run(ToolContext())
        said = f"The command exited with {done.exit_code}. {(done.stderr or done.stdout)[-500:]}".strip()
        if done.exit_code:
            # A ToolError would promise that nothing changed, but the command may have stopped the service.
            raise RuntimeError(said)
        return said

    return restart
