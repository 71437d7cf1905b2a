"""A chat in the terminal. The agent's words go to standard output, and everything else to standard error."""

import asyncio
import contextlib
import sys
from collections.abc import AsyncGenerator
from pathlib import Path
from typing import Any

from surefoot.authoring.agent import Agent
from surefoot.cli.asks import print_ask
from surefoot.cli.interrupts import finishes
from surefoot.cli.keyboard import Keyboard, at_terminal
from surefoot.cli.options import UsageError, sender_name
from surefoot.cli.prompts import Choice, Prompts
from surefoot.cli.report import print_receipt
from surefoot.cli.screen import Screen, stderr
from surefoot.cli.text import command
from surefoot.client.chat.events import ChatEvent
from surefoot.client.client import Client
from surefoot.client.uploads import checked_files
from surefoot.client.views import Ask
from surefoot.core.errors import RunNotFound, SurefootError
from surefoot.core.files import File
from surefoot.environment import blocking

_WAITS_FOR = {
    "approval": "a person's approval",
    "staff": "a person",
    "pause": "the end of a pause",
    "timer": "a timer",
    "model": "its model, which is down",
    "worker": "a worker. Your message is kept",
}
_HOW_TO_WRITE = "To write to the agent instead, type l for later, and then your message."


class Conversation:
    def __init__(self, client: Client, agent: str | Agent, run: str, request: dict[str, Any], out: Screen) -> None:
        self._client, self._agent, self._run, self._request = client, agent, run, request
        self._out, self._err = out, stderr()
        self._last: ChatEvent | None = None
        self._open_line: str | None = None
        """The message whose text ends the last line of output."""
        self._files: list[File] = []
        self._left_for_later: set[str] = set()

    @property
    def exit_code(self) -> int:
        last = self._last
        return 0 if last is None or last.status == "ok" else 1 if last.status else 3

    async def talk(self, *, is_new: bool) -> None:
        if not is_new:
            with contextlib.suppress(RunNotFound):
                await self._show(self._chat())
        with contextlib.suppress(EOFError):
            while True:
                await self._next()

    async def _next(self) -> None:
        """Take one answer or one line. A run that waits can also go on meanwhile, as when somebody else approves."""
        if not (self._last and self._last.type == "waiting" and at_terminal()):
            return await self._take(await self._read_line())
        if ask := await self._open_ask():
            print_ask(self._err, ask, self._run)
            prompt = asyncio.create_task(Prompts(self._client, self._err, _HOW_TO_WRITE).prompt(ask))
            if await finishes(prompt, before=self._goes_on(self._last)) and await self._stays(ask, prompt.result()):
                return None
        elif await finishes(line := asyncio.create_task(self._read_line()), before=self._goes_on(self._last)):
            return await self._take(line.result())
        return await self._show(self._chat(after=self._last.id))

    async def _open_ask(self) -> Ask | None:
        pending = (await self._client.show(self._run)).pending
        return next((ask for ask in pending if not ask.queued and ask.id not in self._left_for_later), None)

    async def _stays(self, ask: Ask, choice: Choice | None) -> bool:
        """Send the person's answer, and return whether the run may still wait as before."""
        if choice and (receipt := await choice()).status == "ignored":
            print_receipt(receipt, self._err)
            return True
        self._left_for_later.add(ask.id)
        return not choice or bool((await self._client.show(self._run)).pending)

    async def _goes_on(self, waiting: ChatEvent) -> None:
        async with contextlib.aclosing(self._chat(after=waiting.id)) as events:
            await anext(events, None)

    async def _read_line(self) -> str:
        if at_terminal():
            return await Keyboard(self._err).line("You:", keep_typed=True)
        if not (line := await asyncio.wrap_future(blocking.in_thread(sys.stdin.readline))):
            raise EOFError
        return line.strip()

    async def _take(self, line: str) -> None:
        try:
            if line.startswith("/file "):
                await self._attach(line.removeprefix("/file ").strip(" '\""))
            elif line:
                await self._show(self._chat(line, files=self._files))
                self._files = []
        except SurefootError as error:
            if not at_terminal():
                raise
            self._err.say((str(error), "red"), indent=2)

    async def _attach(self, path: str) -> None:
        try:
            self._files += await checked_files([Path(path).expanduser()])
        except SurefootError as error:
            raise UsageError(str(error)) from None

    def _chat(self, text: str | None = None, **more: Any) -> AsyncGenerator[ChatEvent]:
        return self._client.chat(self._agent, text, id=self._run, by=sender_name(), **self._request, **more)

    async def _show(self, events: AsyncGenerator[ChatEvent]) -> None:
        async with contextlib.aclosing(events):
            async for event in events:
                self._print(event)
                self._last = event

    def _print(self, event: ChatEvent) -> None:
        writing = event.message if event.type == "text" else None
        if self._open_line not in (None, writing):
            self._out.verbatim()
        self._open_line = writing
        if event.type in ("text", "question"):
            self._out.verbatim(event.text, end="" if writing else "\n")
        elif event.type == "done" and event.answer is not None:
            self._out.json(event.answer)
        elif event.type == "done" and event.status != "ok":
            self._err.suggest(f"The run {event.status}. To see why:", command("show", self._run))
        elif event.type == "reset":
            self._note("The agent takes that back.")
        elif event.type == "tool":
            self._note(f"{event.tool}: {event.state}")
        elif event.reason:
            self._note(
                f"The agent waits for {_WAITS_FOR[event.reason]}." + " It has not answered that." * event.unanswered
            )

    def _note(self, text: str) -> None:
        self._err.say((text, "dim"), indent=2)
