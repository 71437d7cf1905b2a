"""A client and workers on a thread of their own, for sync code and for event loops that Surefoot does not control."""

import asyncio
import concurrent.futures.thread  # noqa: F401 - Registers its exit handler before ours, so that ours runs first.
import contextlib
import functools
import logging
import os
import threading
from collections.abc import Coroutine, Mapping
from concurrent.futures import Future
from typing import Any, TypeVar

import structlog

from surefoot.authoring.guard import Guard
from surefoot.client.calls import Outcome
from surefoot.client.client import Client
from surefoot.core.errors import DefinitionError
from surefoot.environment import blocking, settings

T = TypeVar("T")


class Background:
    """Get it with `background()`. Its coroutines must run on its own loop, through `run` or `submit`."""

    def __init__(self) -> None:
        self._loop = blocking.loop_in_thread()
        self._client: Client | None = None
        self._lock = asyncio.Lock()
        self._stopping = asyncio.Event()
        self._workers: dict[str, tuple[Guard, asyncio.Task[None]]] = {}

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        future = self._schedule(work)
        try:
            return future.result()
        finally:
            future.cancel()  # After Ctrl-C, stop waiting. A call that was sent goes on.

    async def submit(self, work: Coroutine[Any, Any, T]) -> T:
        return await asyncio.wrap_future(self._schedule(work))

    async def client(self) -> Client:
        async with self._lock:
            self._client = self._client or await Client.connect()
        return self._client

    async def serve(self, guard: Guard) -> None:
        """Serve the guard until the process exits, unless SUREFOOT_LOCAL_WORKER leaves that to other processes."""
        if not settings.local_worker():
            return
        client = await self.client()
        async with self._lock:
            served, task = self._workers.get(guard.name, (guard, None))
            if task and not task.done():
                if served is not guard:
                    raise DefinitionError(f"Two guards are named {guard.name!r}. Make the guard once, and reuse it.")
                return
            ready = self._loop.create_future()
            task = asyncio.create_task(self._keep_serving(client, guard, ready))
            self._workers[guard.name] = guard, task
            await asyncio.wait([ready, task], return_when=asyncio.FIRST_COMPLETED)
            if task.done():
                task.result()

    async def call(self, guard: str | Guard, tool: str, arguments: Mapping[str, Any] | None, **options: Any) -> Outcome:
        if isinstance(guard, Guard):
            await self.serve(guard)
        return await (await self.client()).call(guard, tool, arguments, **options)

    def stop(self) -> None:
        """Stop the workers, after their writes in progress have finished."""

        async def stopped() -> None:
            self._stopping.set()
            await asyncio.gather(*(task for _, task in self._workers.values()), return_exceptions=True)

        self.run(stopped())

    async def _keep_serving(self, client: Client, guard: Guard, ready: asyncio.Future[None]) -> None:
        async with client.serving(guard):
            ready.set_result(None)
            await self._stopping.wait()

    def _schedule(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)


_creating = threading.Lock()


def background() -> Background:
    with _creating:
        return _background_of(os.getpid())


@functools.cache
def _background_of(process: int) -> Background:
    made = Background()
    if not structlog.is_configured():
        structlog.configure(logger_factory=_logger_for)

    def stop() -> None:
        if os.getpid() == process:
            with contextlib.suppress(KeyboardInterrupt):
                made.stop()

    # An `atexit` function would be too late: thread pools are closed by then, and a stopping worker needs them.
    threading._register_atexit(stop)  # type: ignore[attr-defined]  # noqa: SLF001
    return made


def _logger_for(*names: object) -> object:
    """By default structlog prints each line on standard output, where the worker's lines would hide a script's own."""
    return logging.getLogger("surefoot") if names == ("surefoot",) else structlog.PrintLogger()


def call_sync(guard: str | Guard, tool: str, arguments: Mapping[str, Any] | None = None, **options: Any) -> Outcome:
    """`Client.call` for sync code, with the same options. It connects by itself, and is safe to use from any thread.

    Given a `Guard`, it also serves the guard in this process. Given a name, it relies on a worker elsewhere.
    """
    return background().run(background().call(guard, tool, arguments, **options))
