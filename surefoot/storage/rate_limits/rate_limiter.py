"""A worker's rate limiter. It grants permits, renews those of running calls, and wakes the activities that wait."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from typing import TypeVar

import structlog
from temporalio.client import Client as Temporal
from temporalio.service import RPCError, RPCStatusCode

from surefoot.environment import settings
from surefoot.storage.database.engine import Database, DatabaseUnavailable
from surefoot.storage.rate_limits.limit import Limit
from surefoot.storage.rate_limits.queues import Permit, Queues, Waiter

T = TypeVar("T")

log = structlog.get_logger("surefoot")

# A call that ends on this worker wakes the next waiter at once. Polling finds the permits that have expired, or that
# other workers have released.
_POLL_SECONDS = 0.1
_IDLE_POLL_SECONDS = 1.0
# Temporal times an activity out five seconds after the call's own timeout. Getting a permit must take less than that.
_START_SECONDS = 3.0


@contextlib.asynccontextmanager
async def rate_limiter(temporal: Temporal, database: Database, scope: str) -> AsyncIterator["RateLimiter"]:
    heartbeat = settings.heartbeat()
    await asyncio.to_thread(database.open)
    with contextlib.closing(database):
        # A lease outlasts the heartbeat timeout, so a permit is freed only after the run has given up on the worker.
        limiter = RateLimiter(temporal, Queues(database, lease=2 * heartbeat), scope, heartbeat / 2)
        tasks = [asyncio.create_task(limiter.renew_leases()), asyncio.create_task(limiter.wake_waiters())]
        try:
            yield limiter
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            await limiter.aclose()


class RateLimiter:
    def __init__(self, temporal: Temporal, queues: Queues, scope: str, renewal: float) -> None:
        self._temporal = temporal
        self._queues = queues
        self._renewal = renewal
        self._namespace = f"{temporal.namespace}~"
        self._prefix = f"{self._namespace}{scope}~"
        self._loop = asyncio.get_running_loop()
        # Renewals have their own thread. Behind many calls that are joining a queue, the leases would expire.
        self._threads, self._lease_thread = ThreadPoolExecutor(3), ThreadPoolExecutor(1)
        self._running: set[Permit] = set()
        self._ended: set[Permit] = set()
        self._call_ended, self._queue_changed = asyncio.Event(), asyncio.Event()

    def permit(self, queue: str, name: str) -> Permit:
        return Permit(self._prefix + queue, name)

    async def start(self, permit: Permit, limit: Limit) -> Callable[[], None] | None:
        """Returns None if the call must wait. Otherwise, call the returned function from any thread when it ends."""
        try:
            running = await asyncio.wait_for(self._in_thread(lambda: self._queues.start(permit, limit)), _START_SECONDS)
        except (DatabaseUnavailable, TimeoutError):  # The call joins the queue, which reports a lasting failure.
            return None
        if running is None:
            return None
        if limit.concurrency:
            self._running.add(running)

        def end() -> None:
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(self._end, running)

        return end

    async def join(self, permit: Permit, limit: Limit, *, since: float, keep: float, token: bytes) -> bool:
        due = await self._in_thread(lambda: self._queues.join(Waiter(permit, token, keep), limit, since))
        if not due:
            self._queue_changed.set()
        return due

    async def leave(self, permit: Permit, token: bytes | None = None) -> None:
        await self._in_thread(lambda: self._queues.leave(permit, token))
        self._queue_changed.set()

    async def renew_leases(self) -> None:
        while True:
            await _wait_for(self._call_ended, self._renewal)
            await self._renew()

    async def wake_waiters(self) -> None:
        while True:
            try:
                reserved, waiting = await self._in_thread(lambda: self._queues.reserve_due(self._namespace))
                await asyncio.gather(*map(self._wake, reserved))
            except Exception as error:  # The waiters depend on this loop, so no error may end it.
                log.warning("no permits", cause=str(error))
                await asyncio.sleep(_START_SECONDS)
            else:
                await _wait_for(self._queue_changed, _POLL_SECONDS if waiting else _IDLE_POLL_SECONDS)

    async def aclose(self) -> None:
        await self._renew()
        for threads in (self._threads, self._lease_thread):
            await asyncio.to_thread(threads.shutdown, cancel_futures=True)

    def _end(self, running: Permit) -> None:
        if running in self._running:
            self._running.remove(running)
            self._ended.add(running)
            self._call_ended.set()

    async def _renew(self) -> None:
        running, ended = list(self._running), list(self._ended)
        if not running and not ended:
            return
        try:
            await self._loop.run_in_executor(self._lease_thread, self._queues.renew, running, ended)
        except DatabaseUnavailable as error:
            log.warning("leases not renewed", cause=str(error))
        else:
            self._ended.difference_update(ended)
            self._queue_changed.set()

    async def _wake(self, waiter: Waiter) -> None:
        """Complete the waiting activity. If this fails, the waiter later joins again and keeps its place."""
        handle = self._temporal.get_async_activity_handle(task_token=waiter.token)
        try:
            # Send no result, because this worker may encrypt with a key that the waiter's workers lack.
            await handle.complete(rpc_timeout=timedelta(seconds=5))
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            # The waiter's run has ended.
            await self.leave(waiter.permit, waiter.token)

    def _in_thread(self, work: Callable[[], T]) -> "asyncio.Future[T]":
        return self._loop.run_in_executor(self._threads, work)


async def _wait_for(event: asyncio.Event, seconds: float) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    event.clear()
