"""Runs an MCP server, and kills its whole process group when the server exits or the worker dies.

Usage: supervisor.py WORKER_PID COMMAND... It runs as the leader of a new process group, and must import only the
standard library.
"""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time

_GRACE = 2.0


def _watch(worker: int) -> None:
    while os.getppid() == worker:
        time.sleep(0.25)
    for number in (signal.SIGTERM, signal.SIGKILL):
        time.sleep(_GRACE)
        os.killpg(os.getpid(), number)


def main(worker: int, command: list[str]) -> None:
    # Survive SIGTERM, to kill what the server leaves behind. SIG_IGN would not do, as the server would inherit it.
    signal.signal(signal.SIGTERM, lambda *_: None)
    try:
        server = subprocess.Popen(command)
        os.close(0)
        threading.Thread(target=_watch, args=(worker,), daemon=True).start()
        code = server.wait()
        ending = f"ended by signal {-code}" if code < 0 else f"exit code {code}"
    except OSError as error:
        ending = f"cannot be run: {error.strerror}"
    with contextlib.suppress(OSError):
        os.write(2, f"\n({ending})\n".encode())
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
