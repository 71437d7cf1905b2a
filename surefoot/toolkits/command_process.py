"""Runs one program, in bubblewrap if asked, until it exits or reaches a limit. Then kills its whole process group."""

import contextlib
import math
import os
import re
import selectors
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from surefoot.authoring.outcomes import ToolError
from surefoot.environment.redaction import redact

_PATH = "/usr/local/bin:/usr/bin:/bin"
_LIMITER = Path(__file__).with_name("command_limits.py")
_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASS|CREDENTIAL", re.IGNORECASE)
# Not the whole of /etc, which holds keys and passwords.
_ETC = """alternatives ld.so.cache localtime passwd group hosts resolv.conf nsswitch.conf
ssl/certs pki/ca-trust pki/tls/certs"""
_SYSTEM = ["/usr", "/bin", "/sbin", "/lib", "/lib64", *(f"/etc/{name}" for name in _ETC.split())]
_BASE = [
    *("--unshare-all", "--die-with-parent", "--cap-drop", "ALL"),
    *(part for path in _SYSTEM for part in ("--ro-bind-try", path, path)),
    *("--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"),
]
_working: set[str] = set()


class Finished(BaseModel):
    exit_code: int
    stdout: str
    stderr: str
    stopped: str | None = None
    """Why it was ended early, if it was."""
    sandboxed: bool = False


@dataclass(frozen=True)
class Limits:
    timeout: float
    max_bytes: int = 100_000
    max_memory_mb: int = 2048
    max_file_mb: int = 1024


def run(
    command: Sequence[str], folder: Path, env: Mapping[str, str], limits: Limits, cancelled: Callable[[], bool]
) -> Finished:
    """`command` begins with a program's full path. It gets `env`, PATH, HOME and LANG, and no other variable."""
    cpu = math.ceil(limits.timeout) * (os.cpu_count() or 1) + 1
    numbers = map(str, (cpu, limits.max_memory_mb * 2**20, limits.max_file_mb * 2**20))
    try:
        process = subprocess.Popen(
            [sys.executable, "-I", "-S", _LIMITER, *numbers, *command],
            cwd=folder,
            env={"PATH": _PATH, "HOME": str(folder), "LANG": "C.UTF-8", **env},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
    except OSError as error:
        raise ToolError(f"{command[0]} could not be started in {folder}: {error.strerror}.", "unavailable") from None
    out, err = bytearray(), bytearray()
    with process:
        try:
            stopped = _collect(process, (out, err), limits, cancelled)
        finally:
            # macOS answers EPERM for a group that holds only zombies.
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
    secrets = [value for name, value in env.items() if _SECRET_NAME.search(name) and len(value) >= 4]
    stdout, stderr = (redact(data.decode(errors="replace"), *secrets) for data in (out, err))
    return Finished(exit_code=process.returncode, stdout=stdout, stderr=stderr, stopped=stopped)


def _collect(
    process: subprocess.Popen[bytes], into: Sequence[bytearray], limits: Limits, cancelled: Callable[[], bool]
) -> str | None:
    assert process.stdout and process.stderr
    deadline, room = time.monotonic() + limits.timeout, limits.max_bytes
    with selectors.DefaultSelector() as pipes:
        for pipe, buffer in zip((process.stdout, process.stderr), into, strict=True):
            pipes.register(pipe, selectors.EVENT_READ, buffer)
        while True:
            # Watch the process, not the pipes: a child of the program can keep them open after the program exits.
            ended = process.poll() is not None
            ready = pipes.select(0 if ended else 0.02)
            if ended and not ready:
                return None
            for key, _ in ready:
                data = os.read(key.fd, 65536)
                if not data:
                    pipes.unregister(key.fileobj)
                key.data.extend(data[:room])
                room -= len(data)
                if room < 0:
                    return f"It printed more than {limits.max_bytes} bytes."
            if not ended and time.monotonic() > deadline:
                return f"It ran for more than {limits.timeout:g} seconds."
            if not ended and cancelled():
                return "The call was cancelled."


def bubblewrap(*, required: bool) -> str | None:
    """The path of `bwrap`, or None if it cannot make a sandbox on this machine."""
    path = shutil.which("bwrap")
    problem = _problem(path) if path else "bwrap is not on the worker's PATH"
    if problem and required:
        raise ToolError(
            f"Nothing was run, because a sandbox is required and {problem}. "
            "Install bubblewrap on a Linux worker that allows user namespaces."
        )
    return None if problem else path


def confined(
    bwrap: str, command: Sequence[str], folder: Path, *, readable: Sequence[Path], writes: bool, network: bool
) -> list[str]:
    mounts = [(path, "--ro-bind") for path in readable] + [(folder, "--bind" if writes else "--ro-bind")]
    program = Path(command[0])
    if not any(program.is_relative_to(path) for path in [*map(Path, _SYSTEM), *readable, folder]):
        mounts.append((program, "--ro-bind"))
    # Outermost first, or a mount would hide those inside it.
    binds = [part for path, how in sorted(mounts) for part in (how, str(path), str(path))]
    return [bwrap, *_BASE, *(["--share-net"] if network else []), *binds, "--chdir", str(folder), "--", *command]


def _problem(path: str) -> str | None:
    if path in _working:
        return None
    try:
        tried = subprocess.run(
            [path, *_BASE, "--", "/bin/true"], env={}, stdin=subprocess.DEVNULL, capture_output=True, timeout=20
        )
    except OSError as error:
        return f"{path} does not start ({error.strerror})"
    except subprocess.TimeoutExpired:
        # A busy machine is no reason to go without the sandbox.
        raise ToolError(f"Nothing was run, because {path} did not answer in time.", "unavailable") from None
    if tried.returncode:
        return f"{path} cannot make one here ({tried.stderr.decode(errors='replace').strip()[:200]})"
    _working.add(path)
    return None
