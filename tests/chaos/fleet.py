"""The worker processes. One that dies or is told to stop is replaced."""

import os
import subprocess
import sys
import threading
from pathlib import Path

from tests.chaos.plans import HEARTBEAT, ROLLOVER_EVENTS

_ROOT = Path(__file__).parents[2]


class Fleet:
    def __init__(self, home, size):
        self.started = []
        self._home = home
        self._size = size
        self._command = []
        self._version = ""
        self._serving = []
        self._taken = set()
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self.crashes = 0
        """Workers that exited when nothing had been done to them."""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self._lock:
            self._closed.set()
        for worker in self.started:
            worker.kill()
        for worker in self.started:
            worker.wait()
            worker.stdin.close()
            worker.stdout.close()

    def start(self, temporal, ledger, suffix=""):
        """With a `suffix` to their names, its agents are served by no other fleet."""
        self._command = [sys.executable, "-m", "tests.chaos.worker", temporal, ledger, suffix]
        threading.Thread(target=self._keep_full, daemon=True).start()

    def deploy(self, version):
        """Stop the workers. Those that replace them serve this one of `VERSIONS`, or with "" the usual agents."""
        with self._lock:
            self._version, old = version, list(self._serving)
            self._taken.update(old)
        for worker in old:
            worker.terminate()
        for worker in old:
            worker.wait()

    def take(self, pid):
        """The worker with this pid, for one fault to have to itself. None if it is gone, or another fault has it."""
        with self._lock:
            worker = next((worker for worker in self._serving if worker.pid == pid), None)
            if worker is None or worker in self._taken or worker.poll() is not None:
                return None
            self._taken.add(worker)
            return worker

    def give_back(self, worker):
        with self._lock:
            self._taken.discard(worker)

    def retire(self, worker):
        with self._lock:
            self._serving = [other for other in self._serving if other is not worker]

    def _keep_full(self):
        while not self._closed.wait(0.05):
            with self._lock:
                gone = [worker for worker in self._serving if worker.poll() is not None]
                self.crashes += sum(worker not in self._taken for worker in gone)
                self._serving = [worker for worker in self._serving if worker not in gone]
                while len(self._serving) < self._size and not self._closed.is_set():
                    self.started.append(self._spawn())
                    self._serving.append(self.started[-1])

    def _spawn(self):
        settings = {
            "SUREFOOT_HEARTBEAT": str(HEARTBEAT),
            "SUREFOOT_ROLLOVER_EVENTS": str(ROLLOVER_EVENTS),
        }
        with (self._home / "workers.log").open("ab") as log:
            return subprocess.Popen(
                [*self._command, self._version],
                cwd=_ROOT,
                env=os.environ | settings,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
            )
