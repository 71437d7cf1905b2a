"""Staying with a run: telling its steps as they happen, and getting its asks answered."""

import asyncio
import contextlib
from collections import deque

from surefoot.cli.asks import approves_a_call, show_ask
from surefoot.cli.keyboard import at_terminal
from surefoot.cli.prompts import Choice, Prompts
from surefoot.cli.screen import Screen
from surefoot.cli.steps import Event, Steps
from surefoot.cli.stopping import finishes
from surefoot.client.client import Client
from surefoot.client.views import Ask, Run
from surefoot.errors import SurefootError

_LULL = 5.0


class Attendant:
    """With `approve_as`, it approves calls by itself, under that name. Every other ask needs a person."""

    def __init__(self, client: Client, run: str, screen: Screen, *, approve_as: str | None = None) -> None:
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

    async def attend(self) -> None:
        """Return when the run has closed, or can get no further without somebody who is not here."""
        try:
            while not await self._turn():
                pass
        finally:
            await self._feed.close()

    async def _turn(self) -> bool:
        if not await self._feed.news(_LULL):
            self._steps.lull(await self._client.show(self._run))
        closed = self._feed.ended
        self._tell()
        if not self._open:
            return closed
        run = await self._client.show(self._run)
        asks = [ask for ask in run.pending if ask.id in self._open and not ask.queued]
        if self._approve_as and (ask := next(filter(approves_a_call, asks), None)):
            self._present(ask)
            await self._client.approve(run, ask, by=self._approve_as)
            self._open.discard(ask.id)
            self._screen.verbatim()
        elif at_terminal() and (ask := next((ask for ask in asks if ask.id not in self._left), None)):
            await self._put(ask)
        else:
            return closed or (bool(asks) and len(asks) == len(run.pending) and not _can_go_on(run))
        return False

    def _tell(self) -> None:
        while self._feed.events:
            event = self._feed.events.popleft()
            self._steps.tell(event)
            if event["event"] in ("asked", "ignored") and event["ask"] in self._feed.open:
                self._open.add(event["ask"])
        self._open &= self._feed.open

    def _present(self, ask: Ask) -> None:
        self._screen.verbatim()
        show_ask(self._screen, ask)

    async def _put(self, ask: Ask) -> None:
        self._present(ask)
        prompt: asyncio.Task[Choice | None] = asyncio.create_task(self._prompts.put(ask))
        if not await finishes(prompt, before=self._feed.closing_of(ask.id)):
            self._screen.say(("This ask no longer waits for you.", "yellow"), indent=2)
        elif (choice := prompt.result()) is None:
            self._left.add(ask.id)
            self._feed.nudge()
        else:
            await self._send(ask, choice)
        self._screen.verbatim()

    async def _send(self, ask: Ask, choice: Choice) -> None:
        try:
            receipt = await choice()
        except SurefootError as error:
            self._screen.say((str(error), "red"), indent=2)
            self._feed.nudge()
            return
        # If the run refuses it, the feed says so, and the ask is put again.
        self._open.discard(ask.id)
        if receipt.status == "accepted" and receipt.reason:
            self._screen.say(receipt.reason, indent=2)
        self._feed.resume()


def _can_go_on(run: Run) -> bool:
    """Whether a call that waits for nobody is running, or is next in line."""
    asked = {ask.call for ask in run.pending}
    unfinished = [call for call in run.calls if call.state in ("waiting", "running")]
    return any(call.id not in asked and (call.state == "running" or call is unfinished[0]) for call in unfinished)


class _Feed:
    """A run's events, gathered in the background so that they can be held back while a prompt is up."""

    def __init__(self, client: Client, run: str) -> None:
        self._client = client
        self._run = run
        self._seen = 0
        self._moved = asyncio.Event()
        self._task = asyncio.create_task(self._gather())
        self.events: deque[Event] = deque()
        self.open: set[str] = set()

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
        if event["event"] == "asked":
            self.open.add(event["ask"])
        elif event["event"] == "answered":
            self.open.discard(event["ask"])
        self._moved.set()
