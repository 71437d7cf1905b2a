"""One poll of the open asks, shared by every stream, and run only while there is one."""

import asyncio
import time
from collections.abc import AsyncGenerator

import structlog

from surefoot.client.client import Client
from surefoot.core.errors import SurefootError

POLL_SECONDS = 1.0

log = structlog.get_logger("surefoot")


class Lookout:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._listeners: set[asyncio.Event] = set()
        self._asks: set[tuple[str, str]] | None = None
        self._task: asyncio.Task[None] | None = None

    async def counts(self) -> AsyncGenerator[int]:
        """How many asks are open: now, and whenever the set of them changes."""
        changed = asyncio.Event()
        changed.set()
        self._listeners.add(changed)
        self._task = self._task or asyncio.create_task(self._poll())
        try:
            while await changed.wait():
                changed.clear()
                if self._asks is not None:
                    yield len(self._asks)
        finally:
            self._listeners.remove(changed)
            if not self._listeners:
                self._task.cancel()
                self._task = self._asks = None

    async def _poll(self) -> None:
        while True:
            began = time.monotonic()
            try:
                with self._client._talking():
                    asks = await self._client._listing.ask_ids()
            except Exception as error:  # Every open inbox depends on this task.
                log.warning("asks not read", problem=str(error), exc_info=not isinstance(error, SurefootError))
                await asyncio.sleep(5 * POLL_SECONDS)
                continue
            if asks != self._asks:
                self._asks = asks
                for listener in self._listeners:
                    listener.set()
            # With very many open runs, polling takes a fifth of the time at most.
            await asyncio.sleep(max(POLL_SECONDS, 4 * (time.monotonic() - began)))
