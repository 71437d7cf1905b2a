"""The worker processes. One that dies or is told to stop is replaced by one of the same release."""

import threading

from tests.chaos.plans import HEARTBEAT, ROLLOVER_EVENTS

_SETTINGS = {"SUREFOOT_HEARTBEAT": str(HEARTBEAT), "SUREFOOT_ROLLOVER_EVENTS": str(ROLLOVER_EVENTS)}


class Fleet:
    def __init__(self, launchers):
        """It keeps one worker for each item of `launchers`."""
        self.started = {}
        """The launcher of each worker that there has been."""
        self._launchers = launchers
        self._arguments = []
        self._settings = {}
        self._version = ""
        self._serving = [None] * len(launchers)
        self._taken = set()
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self.own_exits = []
        """The exit code of each worker that exited when nothing had been done to it."""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self._lock:
            self._closed.set()
        for worker in self.started:
            worker.kill()
        for worker in self.started:
            worker.wait()

    def start(self, temporal, ledger, suffix="", **settings):
        """With a `suffix` to their names, its agents are served by no other fleet."""
        self._arguments, self._settings = [temporal, ledger, suffix], _SETTINGS | settings
        self._fill()
        threading.Thread(target=self._keep_full, daemon=True).start()

    def deploy(self, version):
        """Stop the workers. Those that replace them serve this one of `VERSIONS`, or with "" the usual agents."""
        with self._lock:
            self._version, old = version, list(filter(None, self._serving))
            self._taken.update(old)
        for worker in old:
            worker.terminate()
        for worker in old:
            worker.wait()

    def take(self, pid):
        """The worker with this pid, for one fault to have to itself. None if it is gone, or another fault has it."""
        with self._lock:
            worker = next((worker for worker in self._serving if worker and worker.pid == pid), None)
            if worker is None or worker in self._taken or worker.poll() is not None:
                return None
            self._taken.add(worker)
            return worker

    def give_back(self, worker):
        with self._lock:
            self._taken.discard(worker)

    def retire(self, worker):
        with self._lock:
            self._serving[self._serving.index(worker)] = None

    def _keep_full(self):
        while not self._closed.wait(0.05):
            self._fill()

    def _fill(self):
        with self._lock:
            for place, (worker, launcher) in enumerate(zip(self._serving, self._launchers, strict=True)):
                if (worker is None or worker.poll() is not None) and not self._closed.is_set():
                    if worker is not None and worker not in self._taken:
                        self.own_exits.append(worker.poll())
                    self._serving[place] = launcher.start("work", *self._arguments, self._version, **self._settings)
                    self.started[self._serving[place]] = launcher
