"""Runs asyncio code and blocking code in other threads."""

import asyncio
import functools
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")


def run(coroutine: Coroutine[Any, Any, T]) -> T:
    """Wait for a coroutine from blocking code, whether or not this thread has an event loop."""
    return in_thread(lambda: asyncio.run(coroutine)).result()


async def uncancelled(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that must never be cancelled. A cancelled caller waits for the coroutine to finish.

    `asyncio.shield` is not enough, because `asyncio.run` ends by cancelling every task. So this uses another loop.
    """
    future = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(coroutine, _other_loop(os.getpid())))
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        await asyncio.wait([future])
        raise


@functools.cache
def _other_loop(pid: int) -> asyncio.AbstractEventLoop:
    """Each process needs its own loop, because a thread does not survive a fork."""
    return loop_in_thread()


def loop_in_thread() -> asyncio.AbstractEventLoop:
    """A new event loop, which runs in a daemon thread until the process exits."""
    loop = asyncio.new_event_loop()
    in_thread(loop.run_forever)
    return loop


def in_thread(function: Callable[[], T]) -> Future[T]:
    """Call a function in a daemon thread. An executor's thread would block the exit until the function returns."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def call() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    return future
