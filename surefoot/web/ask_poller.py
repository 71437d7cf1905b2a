"""Polls the open asks once for all event streams, and only while a stream is open."""

import asyncio
import time
from collections.abc import AsyncGenerator

import structlog

from surefoot.client.client import Client, internals
from surefoot.core.errors import SurefootError
from surefoot.core.restriction import Restriction, RunOwner

POLL_SECONDS = 1.0

log = structlog.get_logger("surefoot")


class AskPoller:
    def __init__(self, client: Client) -> None:
        self._client = internals(client)
        self._listeners: set[asyncio.Event] = set()
        self._asks: set[tuple[str, str, RunOwner]] | None = None
        self._problem: str | None = None
        self._task: asyncio.Task[None] | None = None

    async def counts(self, restriction: Restriction) -> AsyncGenerator[int]:
        """How many of the admitted asks are open: now, and whenever the set of them changes. Raises on a failure."""
        changed = asyncio.Event()
        changed.set()
        last = None
        self._listeners.add(changed)
        self._task = self._task or asyncio.create_task(self._poll())
        try:
            while await changed.wait():
                changed.clear()
                if self._problem:
                    raise SurefootError(self._problem)
                if self._asks is not None and last != (
                    admitted := {(workflow, ask) for workflow, ask, owner in self._asks if restriction.admits(owner)}
                ):
                    last = admitted
                    yield len(admitted)
        finally:
            self._listeners.remove(changed)
            if not self._listeners:
                self._task.cancel()
                self._task = self._asks = self._problem = None

    def _wake(self) -> None:
        for listener in self._listeners:
            listener.set()

    async def _poll(self) -> None:
        while True:
            began = time.monotonic()
            try:
                with self._client.rpc_errors():
                    asks = await self._client.listing.ask_ids()
            except Exception as error:  # Every open inbox depends on this task, so it must survive any error.
                log.warning("asks not read", problem=str(error), exc_info=not isinstance(error, SurefootError))
                self._problem = str(error) if isinstance(error, SurefootError) else "The asks cannot be read."
                self._wake()
                await asyncio.sleep(5 * POLL_SECONDS)
                continue
            if asks != self._asks or self._problem:
                self._asks, self._problem = asks, None
                self._wake()
            # Sleep longer after a slow poll, so that polling takes at most a fifth of the time.
            await asyncio.sleep(max(POLL_SECONDS, 4 * (time.monotonic() - began)))
