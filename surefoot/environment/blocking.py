"""Calls asyncio code from blocking code, and the reverse."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")


def run(coroutine: Coroutine[Any, Any, T]) -> T:
    """Wait for a coroutine from blocking code, whether or not this thread has an event loop."""
    return in_thread(lambda: asyncio.run(coroutine)).result()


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
