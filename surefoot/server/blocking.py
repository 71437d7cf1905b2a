"""Calls asyncio code from blocking code, and the reverse."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")


def run(coroutine: Coroutine[Any, Any, T]) -> T:
    """Wait for a coroutine from blocking code, whether or not this thread has an event loop."""

    def on_own_loop() -> T:
        # Without a factory, the runner would replace and then clear the caller's current loop.
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            return runner.run(coroutine)

    return in_thread(on_own_loop).result() if _loop_is_running() else on_own_loop()


def in_thread(function: Callable[[], T]) -> Future[T]:
    """Call a function in a daemon thread. An executor's thread would hold up Ctrl-C until a download had ended."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def call() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    return future


def _loop_is_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
