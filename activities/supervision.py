"""Running other people's code inside an activity: heartbeats, deadlines, and a worker that is asked to stop."""

import asyncio
import contextlib
import contextvars
import inspect
import threading
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, TypeVar

from temporalio import activity

from surefoot.activities.failures import failure, retryable
from surefoot.authoring.callables import layers
from surefoot.core.messages import WORKER_STOPPED, Heartbeat

T = TypeVar("T")

# These fail on a thread, which has no running event loop.
_NEED_A_LOOP = {"create_task", "ensure_future", "gather", "shield", "get_running_loop"}


def beat_interval(heartbeat: float) -> float:
    return min(1.0, heartbeat / 5)


@contextlib.contextmanager
def heartbeating(details: Callable[[], Heartbeat] = Heartbeat, *, at_once: bool = False) -> Iterator[None]:
    timer: asyncio.TimerHandle
    timeout, loop = activity.info().heartbeat_timeout, asyncio.get_running_loop()
    interval = beat_interval(timeout.total_seconds() if timeout else 5)

    def beat() -> None:
        nonlocal timer
        timer = loop.call_later(interval, beat)
        activity.heartbeat(details())

    if at_once:
        activity.heartbeat(details())
    timer = loop.call_later(interval, beat)
    try:
        yield
    finally:
        timer.cancel()


async def interruptible(work: Awaitable[T], seconds: float) -> T:
    """Work that is safe to abandon. Raises TimeoutError when its time is up, and gives way when the worker stops."""
    task = asyncio.ensure_future(work)
    stopping = asyncio.ensure_future(activity.wait_for_worker_shutdown())
    try:
        await asyncio.wait([task, stopping], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        if task.done():
            return task.result()
        if stopping.done():
            # An ordinary error, so that another worker retries it and nobody takes it for a user's cancel.
            raise retryable(failure(WORKER_STOPPED, "The worker stopped.", retry_after=0))
        raise TimeoutError
    finally:
        task.cancel()
        stopping.cancel()


def in_thread(function: Callable[[], T]) -> asyncio.Future[T]:
    """On a daemon thread of its own: one that never returns must not use up a pool, nor stop the worker exiting."""
    loop = asyncio.get_running_loop()
    future: asyncio.Future[T] = loop.create_future()

    def deliver(set_outcome: Callable[[Any], None], outcome: object) -> None:
        if not future.done():
            set_outcome(outcome)

    def run() -> None:
        outcome: tuple[Callable[[Any], None], object]
        try:
            outcome = future.set_result, function()
        except BaseException as error:
            outcome = future.set_exception, contained(error)
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(deliver, *outcome)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return future


def contained(error: BaseException) -> Exception:
    """A tool that calls sys.exit() has failed. It has not asked the worker to exit."""
    if isinstance(error, Exception) and not isinstance(error, StopIteration):
        return error
    return RuntimeError(f"The function raised {error!r}")


def is_async(function: Callable[..., Any]) -> bool:
    """Whether it must be called on the event loop: it is async, or it is a wrapper that starts an async function."""
    inner = list(layers(function))
    if any(inspect.iscoroutinefunction(each) for each in (function, type(function).__call__)):
        return True
    names = next((set(each.__code__.co_names) for each in inner if inspect.isfunction(each)), set())
    starts_task = bool(names & _NEED_A_LOOP) and names.isdisjoint(("run", "run_until_complete"))
    return starts_task and any(map(inspect.iscoroutinefunction, inner))
