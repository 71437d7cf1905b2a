"""Ctrl-C and SIGTERM while a worker runs: the first asks for a graceful stop, and the second exits at once."""

import asyncio
import contextlib
import os
import signal
from collections.abc import Awaitable, Callable, Iterator
from types import FrameType

NOTICE = "Stopping once writes in flight have finished. Signal again, or press Ctrl-C again, to exit at once."


class Stop:
    def __init__(self) -> None:
        self.asked = asyncio.Event()
        self.code = 0
        """The exit code for the signal (128 plus its number), or 0 if none has arrived."""

    async def interrupts(self, work: Awaitable[object]) -> bool:
        """Wait for the work. If a stop is requested first, cancel the work and return True."""
        return not await finishes(work, before=self.asked.wait())


async def finishes(work: Awaitable[object], *, before: Awaitable[object]) -> bool:
    """Return whether `work` finishes first. The one that has not finished is cancelled."""
    tasks = [asyncio.ensure_future(work), asyncio.ensure_future(before)]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in done:
        task.result()
    return tasks[0] in done


@contextlib.contextmanager
def stoppable(announce: Callable[[str], object]) -> Iterator[Stop]:
    loop, stop = asyncio.get_running_loop(), Stop()

    def handle(number: int, _: FrameType | None) -> None:
        if stop.code:
            os._exit(128 + number)
        stop.code = 128 + number
        loop.call_soon_threadsafe(stop.asked.set)
        loop.call_soon_threadsafe(announce, NOTICE)

    with contextlib.ExitStack() as restore:
        for number in (signal.SIGINT, signal.SIGTERM):
            restore.callback(signal.signal, number, signal.getsignal(number))
            # The loop's handler wakes the loop from any thread. `handle` runs even while a tool blocks the loop.
            with contextlib.suppress(NotImplementedError):
                loop.add_signal_handler(number, lambda: None)
                restore.callback(loop.remove_signal_handler, number)
            signal.signal(number, handle)
        yield stop
