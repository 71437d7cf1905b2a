"""A real PostgreSQL with pgvector, from conda-forge. Import the `postgres` fixture into a conftest.py to use it."""

import contextlib
import os
import secrets
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import psycopg
import pytest

from tests import conda
from tests.ports import free_port

PACKAGES = ("postgresql=18", "pgvector")
HOST = "127.0.0.1"
_NOBODY = 65534
_START_SECONDS = 120


@dataclass(frozen=True)
class Postgres:
    port: int
    password: str

    def url(self, database: str = "postgres") -> str:
        return f"postgresql://postgres:{self.password}@{HOST}:{self.port}/{database}"

    def execute(self, statement: str, database: str = "postgres") -> None:
        with psycopg.connect(self.url(database), autocommit=True, connect_timeout=10) as connection:
            connection.execute(statement)

    def create_database(self) -> str:
        """The URL of a new, empty database."""
        name = f"test_{secrets.token_hex(6)}"
        self.execute(f"CREATE DATABASE {name} STRATEGY FILE_COPY")
        return self.url(name)


@pytest.fixture(scope="session")
def postgres() -> Iterator[Postgres]:
    """One server for each test process that asks for it."""
    with running() as server:
        yield server


@contextlib.contextmanager
def running() -> Iterator[Postgres]:
    # PostgreSQL refuses to run as root, and the user that it then runs as cannot enter root's home.
    as_root = os.geteuid() == 0
    with mock.patch.dict(os.environ, {"XDG_CACHE_HOME": "/var/cache"} if as_root else {}):
        programs = conda.install(*PACKAGES)
    with tempfile.TemporaryDirectory(prefix="surefoot-postgres-") as temporary:
        folder, password = Path(temporary), secrets.token_hex(12)
        (folder / "password").write_text(password)
        (folder / "password").chmod(0o644)
        how: dict[str, Any] = {"cwd": folder, "env": {"PATH": os.defpath, "LC_ALL": "C"}}
        if as_root:
            os.chown(folder, _NOBODY, _NOBODY)
            how |= {"user": _NOBODY, "group": _NOBODY, "extra_groups": []}
        log = folder / "log"
        with log.open("ab") as output:
            how |= {"stdout": output, "stderr": output}
            initdb = "-D data -U postgres --pwfile=password --auth=scram-sha-256 --encoding=UTF8 --no-sync"
            if subprocess.run([programs / "bin/initdb", *initdb.split()], **how).returncode:
                raise RuntimeError(f"initdb failed:\n{log.read_text()}")
            # Another process can take the port between our finding it free and the server's opening it.
            for _ in range(3):
                server = Postgres(free_port(), password)
                options = f"-D data -h {HOST} -p {server.port} -c unix_socket_directories= -c fsync=off"
                with subprocess.Popen([programs / "bin/postgres", *options.split()], **how) as process:
                    try:
                        if _comes_up(server, process):
                            yield server
                            return
                    finally:
                        process.send_signal(signal.SIGINT)
        raise RuntimeError(f"PostgreSQL did not start:\n{log.read_text()}")


def _comes_up(server: Postgres, process: subprocess.Popen[bytes]) -> bool:
    deadline = time.monotonic() + _START_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(psycopg.OperationalError):
            server.execute("SELECT 1")
            return True
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(timeout=0.05)
            break
    return False
