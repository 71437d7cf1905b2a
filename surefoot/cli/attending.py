"""Staying with a run: telling its steps as they happen, and getting its asks answered."""

import asyncio
import contextlib
import time
from collections import deque

from surefoot.cli.asks import approves_a_call, show_ask
from surefoot.cli.keyboard import at_terminal
from surefoot.cli.prompts import Choice, Prompts
from surefoot.cli.screen import Screen
from surefoot.cli.steps import Event, Steps
from surefoot.cli.stopping import finishes
from surefoot.client.client import Client
from surefoot.client.views import Ask
from surefoot.core.errors import SurefootError

_LULL = 5.0
_GLANCE = 0.5


class Attendant:
    """With `approve_as`, it approves calls by itself, under that name. Every other ask needs a person.

    It tells the events that follow the first `after`.
    """

    def __init__(
        self, client: Client, run: str, screen: Screen, *, approve_as: str | None = None, after: int = 0
    ) -> None:
        self._after = after
        self._client = client
        self._run = run
        self._screen = screen
        self._approve_as = approve_as
        self._steps = Steps(screen)
        self._prompts = Prompts(client, screen)
        self._feed = _Feed(client, run)
        self._open: set[str] = set()
        """The open asks that have been told of, and to which no answer of ours is on its way."""
        self._left: set[str] = set()
        """Those that nobody here will answer."""
        self._relayed: set[str] = set()
        self._heard_at = time.monotonic()

    async def attend(self) -> None:
        """Return when the run has closed, or can get no further without somebody who is not here, or sleeps long."""
        try:
            while not await self._turn():
                pass
        finally:
            await self._feed.close()

    async def _turn(self) -> bool:
        # A sub-agent comes to rest with no event in this run, so a run that may be stuck is looked at often.
        lull = not await self._feed.news(_GLANCE if self._open or self._feed.asleep else _LULL)
        if lull := lull and time.monotonic() - self._heard_at >= _LULL:
            self._heard_at = time.monotonic()
            self._steps.lull(await self._client.show(self._run))
        closed = self._feed.ended
        self._tell()
        if not (self._approve_as or at_terminal()):
            self._left |= self._open
        if self._open - self._left and await self._answer():
            self._feed.nudge()
            return False
        if closed or not (self._open or self._feed.asleep or lull):
            return closed
        if not await self._client._idle(self._run):
            return False
        pending = {ask.id for ask in (await self._client.show(self._run)).pending}
        if self._feed.events:
            return False
        # An idle run has no answer on its way, so whatever is still open has to be put again.
        self._open |= pending & self._feed.open
        return pending == self._open <= self._left

    async def _answer(self) -> bool:
        """Whether any ask was dealt with."""
        waiting = self._open - self._left
        asks = [ask for ask in (await self._client.show(self._run)).pending if ask.id in waiting and not ask.queued]
        if self._approve_as and (calls := [ask for ask in asks if approves_a_call(ask) and not ask.not_by]):
            for ask in calls:
                self._present(ask)
                await self._client.approve(ask.run, ask, by=self._approve_as)
                self._open.discard(ask.id)
                self._screen.verbatim()
        elif asks and at_terminal():
            await self._put(asks[0])
        else:
            self._left |= {ask.id for ask in asks}
            return False
        return True

    def _tell(self) -> None:
        while self._feed.events:
            event, self._heard_at = self._feed.events.popleft(), time.monotonic()
            if event["seq"] > self._after:
                self._steps.tell(event)
            if event["event"] in ("asked", "ignored"):
                self._open.add(event["ask"])
            elif event["event"] == "relayed":
                # Each relay lists all that is open in the child, so it may list one that we have just answered.
                new = {ask["ask"] for ask in event["asks"]} - self._relayed
                self._relayed |= new
                self._open |= new
        self._open &= self._feed.open

    def _present(self, ask: Ask) -> None:
        self._screen.verbatim()
        show_ask(self._screen, ask, self._run)

    async def _put(self, ask: Ask) -> None:
        self._present(ask)
        prompt: asyncio.Task[Choice | None] = asyncio.create_task(self._prompts.put(ask))
        if not await finishes(prompt, before=self._feed.closing_of(ask.id)):
            self._screen.say(("This ask no longer waits for you.", "yellow"), indent=2)
        elif (choice := prompt.result()) is None:
            self._left.add(ask.id)
        else:
            await self._send(ask, choice)
        self._screen.verbatim()

    async def _send(self, ask: Ask, choice: Choice) -> None:
        try:
            receipt = await choice()
        except SurefootError as error:
            self._screen.say((str(error), "red"), indent=2)
            return
        if receipt.status == "ignored" and ask.run != self._run:
            # A sub-agent's refusal is not in this feed.
            self._screen.say((receipt.reason, "red"), indent=2)
            return
        # If the run refuses it, the feed says so, and the ask is put again.
        self._open.discard(ask.id)
        if receipt.status == "accepted" and receipt.reason:
            self._screen.say(receipt.reason, indent=2)
        self._feed.resume()


class _Feed:
    """A run's events, gathered in the background so that they can be held back while a prompt is up."""

    def __init__(self, client: Client, run: str) -> None:
        self._client = client
        self._run = run
        self._seen = 0
        self._moved = asyncio.Event()
        self._task = asyncio.create_task(self._gather())
        self.events: deque[Event] = deque()
        self._asks: dict[str, set[str]] = {run: set()}
        """The open ones: of the run, and of each sub-agent."""
        self._sleeper: str | None = None

    @property
    def open(self) -> set[str]:
        return set().union(*self._asks.values())

    @property
    def asleep(self) -> bool:
        return self._sleeper is not None

    @property
    def ended(self) -> bool:
        if self._task.done():
            self._task.result()
        return self._task.done()

    def resume(self) -> None:
        """Resolving an ask of a closed run reopens it."""
        if self.ended:
            self._task = asyncio.create_task(self._gather())

    def nudge(self) -> None:
        self._moved.set()

    async def news(self, seconds: float) -> bool:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(0 if self.events else seconds):
                await self._moved.wait()
        moved = self._moved.is_set() or bool(self.events)
        self._moved.clear()
        return moved

    async def closing_of(self, ask: str) -> None:
        while ask in self.open:
            await self._moved.wait()
            self._moved.clear()
            if self._task.done():
                self._task.result()

    async def close(self) -> None:
        self._task.cancel()
        await asyncio.gather(self._task, return_exceptions=True)

    async def _gather(self) -> None:
        try:
            async with contextlib.aclosing(self._client.watch(self._run)) as events:
                async for event in events:
                    if event["seq"] > self._seen:
                        self._add(event)
        finally:
            self._moved.set()

    def _add(self, event: Event) -> None:
        self._seen = event["seq"]
        self.events.append(event)
        match event["event"]:
            case "asked":
                self._asks[self._run].add(event["ask"])
            case "answered":
                self._asks[self._run].discard(event["ask"])
            case "relayed":
                self._asks[event["child"]] = {ask["ask"] for ask in event["asks"]}
            case "joined":
                self._asks.pop(event["child"], None)
            case "closed":
                self._asks, self._sleeper = {self._run: self._asks[self._run]}, None
            case "slept":
                self._sleeper = event["call"]
            case "returned" if event["call"] == self._sleeper:
                self._sleeper = None
        self._moved.set()
