"""The embedded server: one Temporal dev server for each home folder. It runs until it is stopped."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil
from filelock import FileLock

from surefoot.core.errors import SurefootError
from surefoot.environment import blocking
from surefoot.server import ports, process
from surefoot.server.binary import find_temporal
from surefoot.server.ports import HOST, Ports

START_SECONDS = 30.0
_ATTEMPTS = 5
_LOG_BYTES = 10_000_000


@dataclass(frozen=True)
class EmbeddedServer:
    address: str
    ui: str
    pid: int


class _Layout:
    """Where the server's files are in a home."""

    def __init__(self, home: Path) -> None:
        self.home = home.absolute()
        self.root = self.home / "server"
        self.data = self.root / "data"
        self.database = self.data / process.DATABASE
        self.draft = self.root / "data.new"
        self.ports = self.root / "ports.json"
        self.log = self.root / "server.log"
        self.lock = self.root / "lock"


def up(home: Path, *, scratch: bool = False) -> EmbeddedServer:
    """This home's server, started if need be. `scratch` is for tests: never the usual ports, and fewer disk syncs."""
    files = _Layout(home)
    with _locked(files):
        if not files.database.exists():
            # If the home was deleted, its old server still answers but saves nothing.
            process.kill(process.find(files.data))
        # An existing server may still be starting or stopping, if the command that managed it was killed.
        pid, chosen = _await_ready(files.data, process.find(files.data)) or _start(files, scratch)
        ports.remember(files.ports, chosen)
        return _server(pid, chosen)


def running(home: Path) -> EmbeddedServer | None:
    """This home's server, if it is up. Changes nothing."""
    files = _Layout(home)
    found = process.listener(files.data)
    return _server(*found) if found and files.database.exists() else None


def database_file(home: Path) -> Path:
    return _Layout(home).database


def down(home: Path) -> bool:
    """Stop this home's server, and say whether there was one. Its runs are kept."""
    files = _Layout(home)
    if not (process.find(files.data) or process.find(files.draft)):
        return False
    with _locked(files):
        servers = process.find(files.data) + process.find(files.draft)
        process.stop(servers)
        return bool(servers)


def _server(pid: int, chosen: Ports) -> EmbeddedServer:
    return EmbeddedServer(address=f"{HOST}:{chosen.grpc}", ui=f"http://{HOST}:{chosen.ui}", pid=pid)


@contextmanager
def _locked(files: _Layout) -> Iterator[None]:
    try:
        for folder in (files.home, files.root):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(files.lock):
            yield
    except (OSError, psutil.AccessDenied) as error:
        raise SurefootError(
            f"Cannot keep the embedded server in {files.home}: {error}. "
            "Set SUREFOOT_HOME to a folder of your own that you can write to."
        ) from error


def _start(files: _Layout, scratch: bool) -> tuple[int, Ports]:
    temporal = str(find_temporal())
    if files.log.exists() and files.log.stat().st_size > _LOG_BYTES:
        files.log.replace(files.log.with_suffix(".log.old"))
    files.log.touch()
    preferred = [] if scratch else [ports.USUAL]
    if last := ports.recall(files.ports):
        ports.await_release(last)
        preferred.insert(0, last)

    # Another process can take a free port before the server opens it. The server may then crash without naming the
    # port, so retry after every quick failure.
    deadline = time.monotonic() + START_SECONDS
    for _ in range(_ATTEMPTS):
        offset = files.log.stat().st_size
        if files.database.exists() or _create_database(temporal, files, scratch):
            command = [temporal, *process.arguments(ports.choose(*preferred), scratch=scratch)]
            if found := _await_ready(files.data, process.launch(command, files.data, files.log)):
                return found
        if time.monotonic() > deadline:
            break
    raise SurefootError(
        f"The embedded Temporal server ({temporal}) did not start. The end of {files.log}:\n"
        f"{_log_tail(files.log, offset)}\n"
        f"If its database is at fault, move {files.root} away to begin again with no runs."
    )


def _create_database(temporal: str, files: _Layout, scratch: bool) -> bool:
    """Have a temporary server create the database in another folder, then move it. False if that server fails.

    The dev server never repairs a schema that it was killed while writing. It also caches its namespace, so without a
    restart, a run that closed just after retention was raised would still be deleted a day later.
    """
    process.kill(process.find(files.draft))
    shutil.rmtree(files.draft, ignore_errors=True)
    files.draft.mkdir()
    # The timeout makes the temporary server exit even if this process is killed.
    command = [
        temporal,
        f"--command-timeout={2 * START_SECONDS:g}s",
        *process.arguments(ports.choose(), scratch=scratch),
    ]
    try:
        if not _await_ready(files.draft, process.launch(command, files.draft, files.log)):
            return False
    finally:
        process.kill(process.find(files.draft))
    if files.data.exists():
        # Keep the old folder apart: it may hold a user's backup, or a write-ahead log that would corrupt the new file.
        files.data.rename(files.root / f"data.old-{time.time_ns()}")
    files.draft.rename(files.data)
    return True


def _log_tail(log: Path, offset: int) -> str:
    with log.open("rb") as file:
        file.seek(offset)
        output = file.read().decode(errors="replace")
    # A crash gives its cause first, and then pages of stack.
    lines = output.partition("\ngoroutine ")[0].strip().splitlines()[-15:] or ["(nothing)"]
    return "\n".join(f"  {line[:400]}" for line in lines)


def _await_ready(folder: Path, started: list[psutil.Process]) -> tuple[int, Ports] | None:
    """Wait until the server answers. None if it ends instead, or is killed for taking too long."""
    from surefoot.server import namespace  # The SDK is slow to import, and `down` has no need of it.

    deadline = time.monotonic() + START_SECONDS
    while (any(map(process.alive, started)) or process.find(folder)) and time.monotonic() < deadline:
        found = process.listener(folder)
        if found and blocking.run(namespace.prepare(_server(*found).address)):
            return found
        time.sleep(0.05)
    process.kill(started + process.find(folder))
    return None
