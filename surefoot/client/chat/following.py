"""Follows one turn: it joins the journal's entries and the model's drafts into one stream of events."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator
from typing import Self

from surefoot.client.chain import describe
from surefoot.client.chat.events import ChatEvent, not_an_event
from surefoot.client.chat.feed import Feed, placed_entries
from surefoot.client.chat.transcript import PlacedEntry, Transcript
from surefoot.client.chat.turns import TurnRequest
from surefoot.client.reader import RunHistory
from surefoot.client.workers import lacks_worker
from surefoot.core.errors import SurefootError
from surefoot.storage.draft_reader import watching_drafts
from surefoot.storage.payloads import namespace_of, store_of

_WORKER_CHECK_SECONDS = 5.0


class OpenTurn:
    """A turn whose message has been sent. A bad request has raised its error by now, before any event."""

    def __init__(self, request: TurnRequest, history: RunHistory, transcript: Transcript) -> None:
        self._request, self._history, self._transcript = request, history, transcript
        self.ready = [event for placed in placed_entries(history) for event in transcript.read(placed)]
        """The events that have happened already. `events` begins with them."""
        self.ready += transcript.caught_up()

    @classmethod
    async def of(cls, request: TurnRequest) -> Self:
        with request.internals.rpc_errors():
            return cls(request, *await request.open())

    @property
    def is_empty(self) -> bool:
        """Whether the run has closed, and has no event after the one that the request named."""
        return self._transcript.started and not (self.ready or self._history.open)

    async def events(self) -> AsyncGenerator[ChatEvent]:
        request, transcript, events = self._request, self._transcript, self.ready
        if not transcript.ended:
            for event in events:
                yield event
            events = []
            feed = Feed(request.internals.temporal, self._history)
            with request.internals.rpc_errors():
                async with contextlib.aclosing(_live(request, transcript, feed)) as batches:
                    async for events in batches:
                        while events and not transcript.ended:
                            yield events.pop(0)
        # The last events come after the clean-up, because a caller often stops at the last one and closes nothing.
        for event in events:
            yield event


async def _live(request: TurnRequest, transcript: Transcript, feed: Feed) -> AsyncGenerator[list[ChatEvent]]:
    temporal, woken = request.internals.temporal, asyncio.Event()
    unread: list[PlacedEntry] = []

    async def read_journal() -> None:
        async with contextlib.aclosing(feed.batches()) as batches:
            async for batch in batches:
                unread.extend(batch)
                woken.set()

    store, namespace = store_of(temporal), await namespace_of(temporal)
    reading = asyncio.create_task(read_journal())
    reading.add_done_callback(lambda _: woken.set())
    try:
        with watching_drafts(store, namespace, request.run, woken) as watch:
            while not transcript.ended:
                watch.is_active = not transcript.is_parked
                try:
                    async with asyncio.timeout(None if transcript.has_worker else _WORKER_CHECK_SECONDS):
                        await woken.wait()
                except TimeoutError:
                    await _require_worker(request, feed.workflow)
                woken.clear()
                is_over, entries, unread[:] = reading.done(), list(unread), []
                events = [event for placed in entries for event in transcript.read(placed)]
                if draft := watch.draft:
                    events += transcript.read_draft(draft)
                    if transcript.is_ahead(draft):
                        feed.hurry()
                yield [*events, *transcript.caught_up()]
                if is_over and not transcript.ended:
                    reading.result()
                    if transcript.started:
                        return
                    stopped = SurefootError(f"The run {request.run!r} ended before it read the message. Send it again.")
                    raise not_an_event(request.after) if request.after else stopped
    finally:
        reading.cancel()
        await asyncio.gather(reading, return_exceptions=True)


async def _require_worker(request: TurnRequest, workflow: str) -> None:
    """A worker that was killed stays listed for minutes, so only a task that nobody takes shows that it is gone."""
    temporal = request.internals.temporal
    if (described := await describe(temporal, workflow)) and await lacks_worker(temporal, described):
        raise SurefootError(
            f"No worker serves {request.name!r}. The message is kept, and the run goes on once a worker does. "
            "Start one with `surefoot worker`, and follow the turn again."
        )
