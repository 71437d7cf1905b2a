"""Calls a user's function until its body has finished. Its sync code never runs on the event loop."""

import asyncio
import concurrent.futures
import contextlib
import inspect
import sqlite3
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from itertools import islice
from typing import Any

from surefoot.activities.supervision import as_ordinary_error, in_thread, is_async
from surefoot.activities.values.rows import fetch_all, is_query_result
from surefoot.activities.values.to_json import MAX_ITEMS


class UserCall:
    """A call may return a coroutine, a future or a generator before its body has run. This finishes each of those."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._on_loop = is_async(function)
        self.cancellable = self._on_loop
        """Whether cancelling the task now would stop the work. Work on a thread cannot be stopped."""

    async def run(self, begin: Callable[[], object]) -> object:
        """`begin` calls the function with its arguments."""
        # A cursor may only be readable on the thread that made it.
        value = begin() if self._on_loop else await in_thread(lambda: _read(begin()))
        return await self._finish(value)

    async def _finish(self, value: Any) -> object:
        while True:
            # A future that is not a task, such as one from `run_in_executor`, may be running on a thread.
            self.cancellable = not isinstance(value, asyncio.Future) or isinstance(value, asyncio.Task)
            if isinstance(value, concurrent.futures.Future):
                self.cancellable = False
                value = await _guarded(asyncio.wrap_future(value))
            elif inspect.isawaitable(value):
                value = await _guarded(value)
            elif isinstance(value, AsyncIterator):
                value = await _guarded(_collect(value))
            elif isinstance(value, sqlite3.Cursor):  # SQLite lets only the thread that made it read it.
                value = fetch_all(value)
            elif _is_lazy(value):
                self.cancellable = False
                value = await in_thread(lambda lazy=value: _read(lazy))  # type: ignore[misc]
            elif type(value) in (list, tuple) and any(map(_is_pending, value)):
                return [await self._finish(item) for item in value]
            elif isinstance(value, contextlib.ContextDecorator | contextlib.AsyncContextDecorator):
                raise TypeError("The function returned a context manager, so its body has not run. Return a value.")
            else:
                return value


async def call(function: Callable[..., Any], *args: object, **kwargs: object) -> Any:
    return await UserCall(function).run(lambda: function(*args, **kwargs))


def _is_pending(value: object) -> bool:
    return inspect.iscoroutine(value) or isinstance(value, asyncio.Future | concurrent.futures.Future)


def _is_lazy(value: object) -> bool:
    if isinstance(value, AsyncIterator) or inspect.isawaitable(value) or hasattr(type(value), "read_next_batch"):
        return False
    return isinstance(value, Iterator) or is_query_result(value)


def _read(value: Any) -> object:
    if not _is_lazy(value):
        return value
    if is_query_result(value):
        return fetch_all(value)
    returned = []

    def items() -> Iterator[object]:
        returned.append((yield from value))

    read = _within_limit(list(islice(items(), MAX_ITEMS + 1)))
    # A generator that yields nothing can still return a value.
    return read if read or returned[0] is None else returned[0]


async def _collect(items: AsyncIterator[object]) -> list[object]:
    read: list[object] = []
    async for item in items:
        read.append(item)
        if len(_within_limit(read)) % 1000 == 0:
            await asyncio.sleep(0)
    return read


def _within_limit(items: list[object]) -> list[object]:
    if len(items) > MAX_ITEMS:
        raise OverflowError(f"The function yielded more than {MAX_ITEMS:,} items. Return fewer.")
    return items


async def _guarded(work: Awaitable[object]) -> object:
    try:
        return await work
    except (SystemExit, KeyboardInterrupt) as error:
        raise as_ordinary_error(error) from None
    except asyncio.CancelledError as error:
        task = asyncio.current_task()
        if task and task.cancelling():
            raise
        raise as_ordinary_error(error) from None
