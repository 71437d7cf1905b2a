"""Starts, finds and stops dev server processes.

A server is identified by its working folder, which holds its database. There is no pid file that could go stale, and a
server is found even if the command that started it was killed a moment later.
"""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from surefoot.server import flags
from surefoot.server.ports import Ports

STOP_SECONDS = 10.0

# This launcher exits at once, which detaches the server. So the server is not killed with the caller's process tree,
# and the caller need not reap it.
_LAUNCHER = """
import os, subprocess, sys
apart = {"creationflags": 0x00000208} if os.name == "nt" else {"start_new_session": True}  # DETACHED, NEW_GROUP
server = subprocess.Popen(sys.argv[1:], stdout=sys.stderr, **apart)
print(server.pid, flush=True)
os._exit(0)
"""


def launch(command: list[str], folder: Path, log: Path) -> list[psutil.Process]:
    """Start a detached server. The list is empty if it is gone already."""
    with log.open("ab") as output:
        launcher = subprocess.run(
            [sys.executable, "-I", "-S", "-c", _LAUNCHER, *command],
            cwd=folder,
            env=flags.environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=output,
        )
    try:
        return [psutil.Process(int(launcher.stdout))]
    except (ValueError, psutil.NoSuchProcess):
        return []


def find(folder: Path) -> list[psutil.Process]:
    """The server that works in this folder, and any script that wraps it."""
    found = []
    # Not process_iter: its cache is shared between threads, and can hold an earlier owner of a pid.
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if {"start-dev", flags.DATABASE} <= set(process.cmdline()) and _same(folder, Path(process.cwd())):
                found.append(process)
    return found


def listener(folder: Path) -> tuple[int, Ports] | None:
    """The pid and ports of this folder's server, once that process listens on them.

    Connecting to the port would prove nothing, because another server may have taken the port first.
    """
    for process in find(folder):
        with suppress(psutil.Error):
            sockets = process.net_connections("tcp")
            open_ports = {socket.laddr.port for socket in sockets if socket.status == psutil.CONN_LISTEN}
            if (ports := flags.ports_in(process.cmdline())) and open_ports.issuperset(ports):
                return process.pid, ports
    return None


def alive(process: psutil.Process) -> bool:
    try:
        # A zombie's other threads can still hold its files. In a container with no init it is never reaped.
        return process.is_running() and (process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1)
    except psutil.NoSuchProcess:
        return False


def stop(processes: list[psutil.Process]) -> None:
    """Ask them to stop, and kill those that do not."""
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.terminate()
    _await_exit(processes)
    kill(processes)


def kill(processes: list[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    _await_exit(processes)


def _same(folder: Path, working: Path) -> bool:
    # Compare paths too, in case the folder was deleted. psutil gives an empty path for an unknown working folder.
    return working.is_absolute() and (working == folder.resolve() or working.samefile(folder))


def _await_exit(processes: list[psutil.Process]) -> None:
    deadline = time.monotonic() + STOP_SECONDS
    while any(map(alive, processes)) and time.monotonic() < deadline:
        time.sleep(0.02)
