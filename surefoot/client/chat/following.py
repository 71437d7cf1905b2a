"""Follows one turn: it joins the journal's entries and the model's drafts into one stream of events."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator
from typing import Self

from surefoot.client.chat.earlier import EarlierMessages
from surefoot.client.chat.events import ChatEvent, not_an_event
from surefoot.client.chat.transcript import Transcript
from surefoot.client.chat.turns import TurnRequest
from surefoot.client.follower import Follower
from surefoot.client.reader import PlacedEntry, RunHistory
from surefoot.client.workers import no_worker_answers
from surefoot.core.errors import SurefootError
from surefoot.storage.draft_reader import watching_drafts
from surefoot.storage.payloads import namespace_of, store_of

_WORKER_CHECK_SECONDS = 1.5


class OpenTurn:
    """A turn whose message has been sent. A bad request has raised its error by now, before any event."""

    def __init__(self, request: TurnRequest, history: RunHistory, transcript: Transcript) -> None:
        self._request, self._history, self._transcript = request, history, transcript
        self.ready: list[ChatEvent] = []
        """The events that have happened already. `events` begins with them."""
        earlier, position = EarlierMessages(history.mask()) if request.wants_history else None, transcript.position
        for placed in history.placed_entries():
            is_earlier = not transcript.has_begun
            self.ready += transcript.read(placed)
            if earlier and is_earlier:
                earlier.read(placed)
                position = transcript.position
        self.ready += transcript.caught_up()
        if earlier:
            messages = earlier.finish(history.queued, self.ready)
            self.ready.insert(0, ChatEvent(type="history", id=position, messages=messages))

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
            follower = Follower(request.internals.temporal, self._history)
            with request.internals.rpc_errors():
                async with contextlib.aclosing(_new_events(request, transcript, follower)) as batches:
                    async for events in batches:
                        while events and not transcript.ended:
                            yield events.pop(0)
        # The last events come after the clean-up, because a caller often stops at the last one and closes nothing.
        for event in events:
            yield event


async def _new_events(
    request: TurnRequest, transcript: Transcript, follower: Follower
) -> AsyncGenerator[list[ChatEvent]]:
    temporal, woken = request.internals.temporal, asyncio.Event()
    unread: list[PlacedEntry] = []
    updates = 0

    async def read_journal() -> None:
        async with contextlib.aclosing(follower.batches()) as batches:
            async for batch in batches:
                unread.extend(batch)
                woken.set()

    async def wait_until_no_worker() -> None:
        while True:
            before = updates
            await asyncio.sleep(_WORKER_CHECK_SECONDS)
            is_idle = updates == before and not (transcript.is_still_waiting or transcript.waits_for_worker)
            if is_idle and await no_worker_answers(temporal, follower.workflow) and updates == before:
                return

    store, namespace = store_of(temporal), await namespace_of(temporal)
    reading, checking = asyncio.create_task(read_journal()), asyncio.create_task(wait_until_no_worker())
    for task in (reading, checking):
        task.add_done_callback(lambda _: woken.set())
    try:
        with watching_drafts(store, namespace, request.run, woken) as watch:
            while not transcript.ended:
                watch.is_active = not transcript.is_still_waiting
                await woken.wait()
                woken.clear()
                is_over, entries, unread[:] = reading.done(), list(unread), []
                events = [event for placed in entries for event in transcript.read(placed)]
                if draft := watch.draft:
                    events += transcript.read_draft(draft)
                    if transcript.is_ahead(draft):
                        follower.wake()
                events += transcript.caught_up()
                updates += bool(entries or events)
                if checking.done():
                    checking.result()
                    events += transcript.no_worker()
                yield events
                if is_over and not transcript.ended:
                    reading.result()
                    if transcript.started:
                        return
                    stopped = SurefootError(f"The run {request.run!r} ended before it read the message. Send it again.")
                    raise not_an_event(request.after) if request.after else stopped
    finally:
        reading.cancel()
        checking.cancel()
        await asyncio.gather(reading, checking, return_exceptions=True)
