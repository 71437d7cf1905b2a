"""Runs users' code inside an activity, with heartbeats, deadlines and worker shutdown."""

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

# asyncio functions that fail on a thread, because a thread has no running event loop.
_NEED_A_LOOP = {"create_task", "ensure_future", "gather", "shield", "get_running_loop"}


# For each activity that heartbeats rarely: the function that makes it heartbeat often, and its workflow's execution.
_RARE: dict[Callable[[], object], str | None] = {}


def beat_interval(heartbeat: float) -> float:
    return min(1.0, heartbeat / 5)


def rare_beat_interval(heartbeat: float) -> float:
    """Leaves at least 2 seconds for a heartbeat to arrive, so that a short stall does not count as a lost worker."""
    return max(min(heartbeat * 7 / 9, heartbeat - 2), beat_interval(heartbeat))


@contextlib.contextmanager
def heartbeating(details: Callable[[], Heartbeat] = Heartbeat, *, rarely: bool = False) -> Iterator[None]:
    """Temporal Cloud bills each heartbeat, but a cancel reaches an activity only in the reply to one.

    So `rarely` is for long work that changes nothing, where a late cancel does no harm.
    """
    timer: asyncio.TimerHandle
    info, loop, context = activity.info(), asyncio.get_running_loop(), contextvars.copy_context()
    timeout = info.heartbeat_timeout.total_seconds() if info.heartbeat_timeout else 5
    interval = rare_beat_interval(timeout) if rarely else beat_interval(timeout)

    def beat() -> None:
        nonlocal timer
        timer = loop.call_later(interval, beat)
        activity.heartbeat(details())

    def beat_often() -> None:
        nonlocal timer, interval
        timer.cancel()
        interval = beat_interval(timeout)
        timer = loop.call_at(min(timer.when(), loop.time() + interval / 4), beat, context=context)

    timer = loop.call_later(interval, beat)
    if rarely:
        _RARE[beat_often] = info.workflow_run_id
    try:
        yield
    finally:
        _RARE.pop(beat_often, None)
        timer.cancel()


def expect_cancel(execution: str) -> None:
    """Make this execution's activities heartbeat often from now on. Call it on the thread of the worker's loop."""
    for beat_often in [each for each, its in list(_RARE.items()) if its == execution]:
        beat_often()


async def interruptible(work: Awaitable[T], seconds: float) -> T:
    """Await work that is safe to abandon. Raises TimeoutError after `seconds`, or a retryable error on shutdown."""
    task = asyncio.ensure_future(work)
    stopping = asyncio.ensure_future(activity.wait_for_worker_shutdown())
    try:
        await asyncio.wait([task, stopping], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        if task.done():
            return task.result()
        if stopping.done():
            # Raise a retryable error and not a cancel, so that another worker runs the activity again.
            raise retryable(failure(WORKER_STOPPED, "The worker stopped.", retry_after=0))
        raise TimeoutError
    finally:
        task.cancel()
        stopping.cancel()


def in_thread(function: Callable[[], T]) -> asyncio.Future[T]:
    """Run on a new daemon thread, so that a function which hangs cannot exhaust a pool or block the worker's exit."""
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
            outcome = future.set_exception, as_ordinary_error(error)
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(deliver, *outcome)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return future


def as_ordinary_error(error: BaseException) -> Exception:
    """Convert SystemExit and the like, so that a tool which calls `sys.exit()` fails and the worker keeps running."""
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
