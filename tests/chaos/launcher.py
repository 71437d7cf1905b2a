"""Starts real processes cheaply, as forks of one process that has done the imports. `template.py` is that process."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import Future
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[2]


class Process:
    """The part of `subprocess.Popen` that the suite needs. A fork is the template's child, so that reports its exit."""

    def __init__(self):
        self.started, self.exited = Future(), Future()
        self.stopping = threading.Event()
        """Set when a worker has begun to shut down, or has exited."""
        self.pid = self.handle = None

    def poll(self):
        return self.exited.result() if self.exited.done() else None

    def wait(self, timeout=None):
        return self.exited.result(timeout)

    def send_signal(self, number):
        # psutil sends nothing if the pid has passed to another process.
        with contextlib.suppress(psutil.NoSuchProcess):
            if self.handle:
                self.handle.send_signal(number)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def terminate(self):
        self.send_signal(signal.SIGTERM)


class Launcher:
    def __init__(self, log, *, code=ROOT, edits=(), **settings):
        """Its processes run the Surefoot in the folder `code`, with the `edits` of a mutation. They end with it."""
        self._log = log
        self._processes = []
        self._lock = threading.Lock()
        with log.open("ab") as output:
            self._template = subprocess.Popen(
                [sys.executable, "-m", "tests.chaos.template", json.dumps(edits)],
                cwd=code,
                env=os.environ | {"PYTHONPATH": str(ROOT)} | settings,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=output,
                start_new_session=True,
            )
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self._lock, contextlib.suppress(BrokenPipeError):
            self._template.stdin.close()
        self._template.wait()
        self._listener.join()
        self._template.stdout.close()

    def start(self, job, *arguments, **settings):
        """`job` names a function of `worker.py`. The `settings` are environment variables, and stay for later jobs."""
        process = Process()
        with self._lock:
            self._processes.append(process)
            order = [len(self._processes) - 1, job, arguments, settings]
            self._template.stdin.write(json.dumps(order).encode() + b"\n")
            self._template.stdin.flush()
        process.started.result()
        return process

    def _listen(self):
        for number, event, value in map(json.loads, self._template.stdout):
            process = self._processes[number]
            if event == "started":
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.handle = psutil.Process(value)
                process.pid = value
                process.started.set_result(None)
                continue
            if event == "exited":
                process.exited.set_result(value)
            process.stopping.set()
        for process in self._processes:
            if not process.started.done():
                process.started.set_exception(AssertionError(f"No process could be started. See {self._log}."))
            if not process.exited.done():
                process.exited.set_result(-signal.SIGKILL)
            process.stopping.set()
