"""Starts, finds and stops dev server processes.

A server is identified by its working folder, which holds its database. There is no pid file that could go stale, and a
server is found even if the command that started it was killed a moment later.
"""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from surefoot.server.ports import HOST, Ports

# Relative to the server's working folder. SQLite reads the name as a URI, so a full path with ? # or % would break.
DATABASE = "temporal.db"

_TUNING: dict[str, object] = {
    "system.enableActivityEagerExecution": True,
    "history.transferProcessorMaxPollRPS": 10_000,
    # The default of a second is also the soonest that any timer, timeout or retry can fire.
    "history.timerProcessorMaxTimeShift": "10ms",
    # A workflow that has just closed cannot be deleted until this interval has passed twice. The default is 30 seconds.
    "history.transferProcessorUpdateAckInterval": "2s",
    # Lists and counts of runs are otherwise held to 100 a second.
    "frontend.namespaceRPS.visibility": 10_000,
}
# Partitions spread a task queue over a cluster's hosts, and only add latency in a single process. Do not copy this to a
# server that is in use: the tasks that wait in a removed partition are lost.
_ONE_PARTITION = {"matching.numTaskqueueReadPartitions": 1, "matching.numTaskqueueWritePartitions": 1}
_FOR_TESTS = {
    # Deleting a workflow that has just closed otherwise takes a minute, which a test cannot wait for.
    "history.transferProcessorEnsureCloseBeforeDelete": False,
    # The dev server otherwise reads the search attributes from its database for almost every request.
    "system.forceSearchAttributesCacheRefreshOnRead": False,
    # Each test has its own task queues, and the server would go on reporting the metrics of them all.
    "metrics.breakdownByTaskQueue": False,
    # For each new task queue, the server otherwise also opens a backlog of another format, to move its tasks from.
    "matching.enableMigration": False,
}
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


def arguments(ports: Ports, *, scratch: bool) -> list[str]:
    words = ["server", "start-dev", "--ip", HOST, "--port", str(ports.grpc), "--ui-port", str(ports.ui)]
    words += ["--db-filename", DATABASE, "--sqlite-pragma", "journal_mode=WAL"]
    words += ["--sqlite-pragma", f"synchronous={'NORMAL' if scratch else 'FULL'}"]
    for key, value in (_TUNING | _ONE_PARTITION | (_FOR_TESTS if scratch else {})).items():
        words += ["--dynamic-config-value", f"{key}={json.dumps(value)}"]
    return words


def ports_in(command: list[str]) -> Ports | None:
    """The ports that `arguments` put on a command line."""
    try:
        return Ports(int(command[command.index("--port") + 1]), int(command[command.index("--ui-port") + 1]))
    except (ValueError, IndexError):
        return None


def environment() -> dict[str, str]:
    """This process's environment, without the variables meant for the user's own server or traces."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("TEMPORAL_", "OTEL_"))}
    return kept | {"TEMPORAL_VERSION_CHECK_DISABLED": "1"}


def launch(command: list[str], folder: Path, log: Path) -> list[psutil.Process]:
    """Start a detached server. The list is empty if it is gone already."""
    with log.open("ab") as output:
        launcher = subprocess.run(
            [sys.executable, "-I", "-S", "-c", _LAUNCHER, *command],
            cwd=folder,
            env=environment(),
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
            if {"start-dev", DATABASE} <= set(process.cmdline()) and _same(folder, Path(process.cwd())):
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
            if (ports := ports_in(process.cmdline())) and open_ports.issuperset(ports):
                return process.pid, ports
    return None


def alive(process: psutil.Process) -> bool:
    try:
        # A zombie's other threads can still hold its files. In a container with no init it is never reaped.
        return process.is_running() and (process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1)
    except psutil.NoSuchProcess:
        return False


def stop(processes: list[psutil.Process]) -> None:
    """Ask the processes to stop, and kill any that still run after `STOP_SECONDS`."""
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
