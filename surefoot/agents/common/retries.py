"""Retries inside a tool that reads many sources, where the engine's own retry would read all of them again."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from surefoot import ToolError

T = TypeVar("T")
TEMPORARY = ("unavailable", "timeout")
_PAUSES = (0.5, 2)
_LONGEST_PAUSE = 30


async def with_retries(read: Callable[[str], Awaitable[T]], location: str) -> T:
    for pause in _PAUSES:
        try:
            return await read(location)
        except ToolError as error:
            if error.kind not in TEMPORARY:
                raise
            await asyncio.sleep(min(max(error.retry_after or 0, pause), _LONGEST_PAUSE))
    return await read(location)
