"""Runs a worker in several processes, and replaces one that dies.

Each process has a pipe to the parent, and stops gracefully when that pipe closes. So it also stops if the parent is
killed. The parent forwards no signal, because Ctrl-C and systemd already signal every process, and a second signal
would cut writes short.
"""

import asyncio
import contextlib
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from types import FrameType

import structlog

from surefoot.cli import gc_tuning
from surefoot.cli.interrupts import NOTICE
from surefoot.cli.screen import Screen
from surefoot.core.errors import DefinitionError, SurefootError

_POLL_SECONDS = 0.2

log = structlog.get_logger("surefoot")


class Parent:
    """The parent, as a worker process sees it."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe

    def report_ready(self, stop: asyncio.Event, **fields: object) -> None:
        """Give the parent the fields for its log, and set `stop` when the parent asks for a stop or dies."""
        loop = asyncio.get_running_loop()

        def watch() -> None:
            with contextlib.suppress(OSError, EOFError):
                self._pipe.send(fields)
                self._pipe.recv()
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(stop.set)

        threading.Thread(target=watch, daemon=True).start()


class _Child:
    def __init__(self, work: Callable[[Parent], None]) -> None:
        self.pipe, other_end = multiprocessing.Pipe()
        # A forked process would inherit the pipes of the others, and keep them open after the parent's death.
        self.process = multiprocessing.get_context("spawn").Process(target=_run_child, args=(work, other_end))
        self.process.start()
        other_end.close()
        self.ready: dict[str, object] | None = None

    def read_report(self) -> None:
        with contextlib.suppress(OSError, EOFError):
            if self.pipe.poll():
                self.ready = self.pipe.recv()

    def ending(self) -> str:
        code = self.process.exitcode or 0
        return f"was ended by signal {-code}" if code < 0 else f"exited with {code}"


def _run_child(work: Callable[[Parent], None], pipe: Connection) -> None:
    gc_tuning.tune_for_imports()
    structlog.contextvars.bind_contextvars(pid=os.getpid())
    try:
        work(Parent(pipe))
    except SurefootError as error:
        Screen(sys.stderr).verbatim(("Error: ", "bold red"), str(error))
        sys.exit(2 if isinstance(error, DefinitionError) else 1)
    except KeyboardInterrupt:
        sys.exit(130)


class Supervisor:
    def __init__(self, work: Callable[[Parent], None], count: int, on_exit: Callable[[int], None]) -> None:
        """`work` must be picklable. `on_exit` gets the id of each process that is replaced."""
        self._work, self._count, self._on_exit = work, count, on_exit
        self._children: list[_Child] = []
        self._signals: list[int] = []

    def run(self) -> int:
        """Serve until a signal arrives or a process cannot start. Return the command's exit code."""
        with contextlib.ExitStack() as restore:
            for number in (signal.SIGINT, signal.SIGTERM):
                restore.callback(signal.signal, number, signal.signal(number, self._on_signal))
            try:
                code = self._serve()
            finally:
                self._stop()
        if len(self._signals) > 1:
            return 128 + self._signals[1]
        failed = [child for child in self._children if child.ready and child.process.exitcode]
        for child in failed:
            log.error("process failed", pid=child.process.pid, cause=f"It {child.ending()} while it was stopping.")
        if not code:
            log.info("stopped")
        return code or int(bool(failed))

    def _on_signal(self, number: int, _: FrameType | None) -> None:
        self._signals.append(number)

    def _serve(self) -> int:
        # The first process starts alone, so that a mistake is reported once, and first-time setup is done once.
        self._children.append(_Child(self._work))
        has_served = announced = False
        while not self._signals:
            wait([child.pipe for child in self._children if not child.ready], _POLL_SECONDS)
            for child in list(self._children):
                child.read_report()
                has_served |= bool(child.ready)
                if child.process.is_alive() or self._signals:
                    continue
                if not child.ready:
                    # Another try would probably fail in the same way, so leave it to whatever runs this command.
                    if has_served or (child.process.exitcode or 0) <= 0:
                        cause = f"It {child.ending()} before it was ready, so the worker stops."
                        log.error("process failed", pid=child.process.pid, cause=cause)
                    return max(child.process.exitcode or 1, 1)
                log.warning("process replaced", pid=child.process.pid, cause=f"It {child.ending()}.")
                self._children.remove(child)
                child.pipe.close()
                self._on_exit(child.process.pid or 0)
            while has_served and len(self._children) < self._count and not self._signals:
                self._children.append(_Child(self._work))
            if not announced and all(child.ready for child in self._children):
                announced = True
                log.info("ready", **self._children[0].ready or {}, pids=[each.process.pid for each in self._children])
        log.info("stopping", note=NOTICE)
        return 0

    def _stop(self) -> None:
        for child in self._children:
            child.read_report()
            child.pipe.close()
            if not child.ready:
                child.process.terminate()
        while alive := [child.process for child in self._children if child.process.is_alive()]:
            for process in alive if len(self._signals) > 1 else ():
                process.kill()
            wait([process.sentinel for process in alive], _POLL_SECONDS)
