"""Follows a run in the terminal: prints its events as they happen, and prompts for its asks."""

import asyncio
import contextlib
import time
from collections import deque

from surefoot.cli.asks import approves_a_call, print_ask
from surefoot.cli.event_printer import Event, EventPrinter
from surefoot.cli.interrupts import finishes
from surefoot.cli.keyboard import at_terminal
from surefoot.cli.options import sender_name
from surefoot.cli.prompts import Choice, Prompts
from surefoot.cli.screen import Screen
from surefoot.cli.select_ask import find_ask
from surefoot.client.client import Client, internals
from surefoot.client.views import Ask
from surefoot.core.errors import SurefootError
from surefoot.core.late_messages import UNSEEN_MESSAGE

_QUIET_SECONDS = 5.0
_POLL_SECONDS = 0.5


class RunFollower:
    """With `approve_as`, calls are approved automatically under that name. Every other ask needs a person.

    The first `after` events are not printed.
    """

    def __init__(
        self, client: Client, run: str, screen: Screen, *, approve_as: str | None = None, after: int = 0
    ) -> None:
        self._after = after
        self._client = client
        self._run = run
        self._screen = screen
        self._approve_as = approve_as
        self._printer = EventPrinter(screen)
        self._prompts = Prompts(client, screen)
        self._buffer = _EventBuffer(client, run)
        self._open: set[str] = set()
        """The open asks that have been printed, and that this process has not answered."""
        self._skipped: set[str] = set()
        """The asks that this process will not answer: there is no terminal, or the person chose "later"."""
        self._left_to_a_person: set[str] = set()
        """The asks whose automatic approval was ignored."""
        self._child_asks: set[str] = set()
        self._last_output_at = time.monotonic()

    async def follow(self) -> None:
        """Return when the run closes, starts a long sleep, or waits only for asks that were skipped."""
        try:
            while not await self._step():
                pass
        finally:
            await self._buffer.close()

    async def _step(self) -> bool:
        # No event in this run shows that a sub-agent has become idle, so poll often while the run may be waiting.
        quiet = not await self._buffer.wait(_POLL_SECONDS if self._open or self._buffer.asleep else _QUIET_SECONDS)
        if quiet := quiet and time.monotonic() - self._last_output_at >= _QUIET_SECONDS:
            self._last_output_at = time.monotonic()
            self._printer.print_waiting(await self._client.show(self._run))
        closed = self._buffer.ended
        self._print_events()
        if not (self._approve_as or at_terminal()):
            self._skipped |= self._open
        if self._open - self._skipped and await self._answer():
            self._buffer.wake()
            return False
        if closed or not (self._open or self._buffer.asleep or quiet):
            return closed
        if not await internals(self._client).is_idle(self._run):
            return False
        pending = {ask.id for ask in (await self._client.show(self._run)).pending}
        if self._buffer.events:
            return False
        # An idle run has no answer queued, so prompt again for any ask that is still open.
        self._open |= pending & self._buffer.open
        return pending == self._open <= self._skipped

    async def _answer(self) -> bool:
        """Answer or prompt for the next asks, and return whether there were any."""
        waiting = self._open - self._skipped
        asks = [ask for ask in (await self._client.show(self._run)).pending if ask.id in waiting and not ask.queued]
        calls = [ask for ask in asks if approves_a_call(ask) and _needs_anyone(ask)]
        if self._approve_as and (calls := [ask for ask in calls if ask.id not in self._left_to_a_person]):
            for ask in calls:
                self._print_ask(ask)
                # Nobody has read the ask's messages, so pass only its id. A chat with a late message refuses that.
                receipt = await self._client.approve(ask.run, ask.id, by=self._approve_as)
                if receipt.status == "ignored":
                    self._screen.say((receipt.reason, "red"), indent=2)
                    self._left_to_a_person.add(ask.id)
                else:
                    self._open.discard(ask.id)
                self._screen.verbatim()
        elif asks and at_terminal():
            await self._prompt(asks[0])
        else:
            self._skipped |= {ask.id for ask in asks}
            return False
        return True

    def _print_events(self) -> None:
        while self._buffer.events:
            event, self._last_output_at = self._buffer.events.popleft(), time.monotonic()
            if event["seq"] > self._after:
                self._printer.print_event(event)
            if event["event"] in ("asked", "ignored"):
                self._open.add(event["ask"])
            elif event["event"] == "partly_approved" and event["by"] == sender_name():
                self._open.add(event["ask"])
                self._skipped.add(event["ask"])  # It now needs someone else.
            elif event["event"] == "relayed":
                # Each `relayed` event lists all open asks of the child, so it may repeat one that was just answered.
                new = {ask["ask"] for ask in event["asks"]} - self._child_asks
                self._child_asks |= new
                self._open |= new
        self._open &= self._buffer.open

    def _print_ask(self, ask: Ask) -> None:
        self._screen.verbatim()
        print_ask(self._screen, ask, self._run)

    async def _prompt(self, ask: Ask) -> None:
        if ask.run != self._run:
            ask = await find_ask(self._client, ask.run, ask.id) or ask
        self._print_ask(ask)
        prompt: asyncio.Task[Choice | None] = asyncio.create_task(self._prompts.prompt(ask))
        if not await finishes(prompt, before=self._buffer.wait_until_changed(ask.id)):
            is_open = ask.id in self._buffer.open
            news = "The user has sent a message." if is_open else "This ask no longer waits for you."
            self._screen.say((news, "yellow"), indent=2)
        elif (choice := prompt.result()) is None:
            self._skipped.add(ask.id)
        else:
            await self._send(ask, choice)
        self._screen.verbatim()

    async def _send(self, ask: Ask, choice: Choice) -> None:
        try:
            receipt = await choice()
        except SurefootError as error:
            self._screen.say((str(error), "red"), indent=2)
            return
        if receipt.status == "ignored" and (ask.run != self._run or receipt.reason == UNSEEN_MESSAGE):
            # This run has no `ignored` event for a sub-agent, or for an approval that the client did not send.
            self._screen.say((receipt.reason, "red"), indent=2)
            return
        # If the run refuses the answer, its `ignored` event adds the ask back, and it is prompted for again.
        self._open.discard(ask.id)
        if receipt.status == "accepted" and receipt.reason:
            self._screen.say(receipt.reason, indent=2)
        self._buffer.resume()


class _EventBuffer:
    """Collects a run's events in the background, so that they can be held back while a prompt is shown."""

    def __init__(self, client: Client, run: str) -> None:
        self._client = client
        self._run = run
        self._seen = 0
        self._changed = asyncio.Event()
        self._task = asyncio.create_task(self._collect())
        self.events: deque[Event] = deque()
        self._asks: dict[str, set[str]] = {run: set()}
        """The ids of the open asks, by the run or sub-agent that has them."""
        self._sleeping_call: str | None = None

    @property
    def open(self) -> set[str]:
        return set().union(*self._asks.values())

    @property
    def asleep(self) -> bool:
        return self._sleeping_call is not None

    @property
    def ended(self) -> bool:
        if self._task.done():
            self._task.result()
        return self._task.done()

    def resume(self) -> None:
        """Watch again if the run had closed, because resolving an ask of a closed run reopens it."""
        if self.ended:
            self._task = asyncio.create_task(self._collect())

    def wake(self) -> None:
        self._changed.set()

    async def wait(self, seconds: float) -> bool:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(0 if self.events else seconds):
                await self._changed.wait()
        moved = self._changed.is_set() or bool(self.events)
        self._changed.clear()
        return moved

    async def wait_until_changed(self, ask: str) -> None:
        """Wait until the ask closes, or a message arrives that the ask must show."""
        while ask in self.open and not any(event["event"] == "messaged" for event in self.events):
            await self._changed.wait()
            self._changed.clear()
            if self._task.done():
                self._task.result()

    async def close(self) -> None:
        self._task.cancel()
        await asyncio.gather(self._task, return_exceptions=True)

    async def _collect(self) -> None:
        try:
            async with contextlib.aclosing(self._client.watch(self._run)) as events:
                async for event in events:
                    if event["seq"] > self._seen:
                        self._add(event)
        finally:
            self._changed.set()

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
                self._asks, self._sleeping_call = {self._run: self._asks[self._run]}, None
            case "slept":
                self._sleeping_call = event["call"]
            case "returned" if event["call"] == self._sleeping_call:
                self._sleeping_call = None
        self._changed.set()


def _needs_anyone(ask: Ask) -> bool:
    """Whether one approval is enough, whoever gives it. Only such an ask is approved with no prompt."""
    return not (ask.not_by or ask.over_cap) and len(ask.approvers) <= 1
