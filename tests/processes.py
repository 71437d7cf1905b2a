"""Real `surefoot` processes for tests, against the `surefoot_server` fixture.

with Commands(surefoot_server, tmp_path) as surefoot:
    worker = surefoot.worker("agent.py")
    run = surefoot.run("start", "agent.py", "Do it").out.strip()
    worker.kill()
"""

import contextlib
import fcntl
import json
import os
import pty
import re
import signal
import struct
import subprocess
import sys
import sysconfig
import tempfile
import termios
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

from surefoot.server.embedded import EmbeddedServer
from tests.fork_server import Forked

T = TypeVar("T")
Modules = tuple[str, ...]

CHECKOUT = Path(__file__).parent.parent
SCRIPTS = sysconfig.get_path("scripts")
SUREFOOT = (str(Path(SCRIPTS, "surefoot")),)
WORKER_PY = (sys.executable, str(CHECKOUT / "worker.py"))
STARTER_PY = (sys.executable, str(CHECKOUT / "starter.py"))
PATIENCE = 90.0
ENGINE = ("surefoot.cli.app", "surefoot.client.client", "surefoot.runtime.worker")
"""What most commands import, for `Commands(preload=...)`."""

_OWN_SETTINGS = (
    "TEMPORAL_",
    "SUREFOOT_",
    "OPENAI_",
    "ANTHROPIC_",
    "OLLAMA_",
    "OTEL_",
    "PYTEST_",
    "FORCE_COLOR",
    "NO_COLOR",
)
_STYLE = re.compile(r"\x1b\[[\d;]*m")


def until(condition: Callable[[], T], what: Callable[[], str] = str) -> T:
    """The condition's first true value."""
    deadline = time.monotonic() + PATIENCE
    while True:
        began = time.monotonic()
        if value := condition():
            return value
        assert time.monotonic() < deadline, f"Gave up waiting. {what()}"
        # A costly condition, such as a replay, is tried less often, so that it leaves CPU for the work that it awaits.
        time.sleep(min(1, 0.05 + 2 * (time.monotonic() - began)))


@dataclass(frozen=True)
class Done:
    code: int
    out: str
    err: str

    @property
    def json(self) -> Any:
        return json.loads(self.out)

    def expect(self, code: int | None) -> Self:
        assert code in (None, self.code), f"It exited with {self.code}.\n{self.out}\n{self.err}"
        return self


def _start(
    command: list[str], env: dict[str, str], cwd: Path, streams: list[int], preload: Modules, new_session: bool = False
) -> subprocess.Popen[bytes] | Forked:
    script = command[1:] if command[0] == sys.executable else command
    if preload and (script[0].endswith(".py") or script[0] in SUREFOOT):
        return Forked(preload, script, env, cwd, streams, new_session)
    stdin, stdout, stderr = streams
    return subprocess.Popen(
        command, env=env, cwd=cwd, stdin=stdin, stdout=stdout, stderr=stderr, start_new_session=new_session
    )


class Process:
    """Its output goes to files, so that it never blocks on a pipe."""

    def __init__(self, command: list[str], env: dict[str, str], cwd: Path, logs: Path, preload: Modules = ()) -> None:
        self._out, self._err = logs / "out", logs / "err"
        with Path(os.devnull).open("rb") as nothing, self._out.open("wb") as out, self._err.open("wb") as err:
            self.popen = _start(command, env, cwd, [each.fileno() for each in (nothing, out, err)], preload)

    @property
    def out(self) -> str:
        return self._out.read_text(errors="replace")

    @property
    def err(self) -> str:
        return self._err.read_text(errors="replace")

    def says(self, text: str) -> None:
        """Wait until the text is on standard error."""
        until(lambda: self.popen.poll() is not None or text in self.err, lambda: self.err)
        assert text in self.err, self.err

    def wait(self, code: int | None = 0) -> Done:
        until(lambda: self.popen.poll() is not None, lambda: self.err)
        return Done(self.popen.returncode, self.out, self.err).expect(code)

    def stop(self, number: int = signal.SIGTERM, code: int | None = 0) -> Done:
        self.popen.send_signal(number)
        return self.wait(code)

    def kill(self) -> None:
        self.popen.kill()
        self.popen.wait()


class Terminal:
    """A process on a pseudo-terminal."""

    def __init__(self, command: list[str], env: dict[str, str], cwd: Path, columns: int, preload: Modules = ()) -> None:
        self._master, slave = pty.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("HHHH", 40, columns, 0, 0))
        self.popen = _start(command, env, cwd, [slave] * 3, preload, new_session=True)
        os.close(slave)
        self.raw = b""
        self._seen = 0
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    @property
    def text(self) -> str:
        """All that it has shown, without colours."""
        return _STYLE.sub("", self.raw.decode(errors="replace")).replace("\r\n", "\n")

    def shows(self, text: str) -> None:
        """Wait for the text, after whatever was last waited for."""
        until(lambda: not self._reader.is_alive() or text in self.text[self._seen :], lambda: self.text)
        assert text in self.text[self._seen :], self.text
        self._seen = self.text.index(text, self._seen) + len(text)

    def type(self, keys: str) -> None:
        os.write(self._master, keys.encode())

    def answer(self, prompt: str, line: str) -> None:
        self.shows(prompt)
        self.type(f"{line}\n")

    def wait(self, code: int | None = 0) -> str:
        until(lambda: self.popen.poll() is not None and not self._reader.is_alive(), lambda: self.text)
        return Done(self.popen.returncode, self.text, "").expect(code).out

    def kill(self) -> None:
        self.popen.kill()
        self.popen.wait()
        self._reader.join(PATIENCE)
        os.close(self._master)

    def _read(self) -> None:
        with contextlib.suppress(OSError):
            while chunk := os.read(self._master, 65536):
                self.raw += chunk


class Commands:
    """Starts processes in one folder, with none of the developer's settings, and kills what is left of them.

    With `preload`, `surefoot` and Python scripts are forked from a process that has imported those modules.
    """

    def __init__(self, server: EmbeddedServer, folder: Path, preload: Modules = ()) -> None:
        self.folder, self.preload = folder, preload
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(_OWN_SETTINGS)} | {
            "PATH": os.pathsep.join([SCRIPTS, *os.get_exec_path()]),
            "TERM": "xterm",
            "PYTHONUTF8": "1",
            "PYTHONPATH": str(CHECKOUT / "tests/startup"),
            "TEMPORAL_ADDRESS": server.address,
            "TEMPORAL_CONFIG_FILE": str(folder / "temporal.toml"),
            "SUREFOOT_HOME": str(folder / "home"),
            "SUREFOOT_UI_URL": server.ui,
        }
        self._stack = contextlib.ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def spawn(self, *arguments: object, program: tuple[str, ...] = SUREFOOT, **env: str) -> Process:
        logs = Path(self._stack.enter_context(tempfile.TemporaryDirectory()))
        process = Process([*program, *map(str, arguments)], self.env | env, self.folder, logs, self.preload)
        self._stack.callback(process.kill)
        return process

    def run(self, *arguments: object, code: int | None = 0, program: tuple[str, ...] = SUREFOOT, **env: str) -> Done:
        return self.spawn(*arguments, program=program, **env).wait(code)

    def worker(self, *arguments: object, **env: str) -> Process:
        """`python worker.py`, once it is ready."""
        process = self.spawn(*arguments, program=WORKER_PY, **env)
        process.says('"event": "ready"')
        return process

    def terminal(self, *arguments: object, columns: int = 100, **env: str) -> Terminal:
        terminal = Terminal([*SUREFOOT, *map(str, arguments)], self.env | env, self.folder, columns, self.preload)
        self._stack.callback(terminal.kill)
        return terminal
