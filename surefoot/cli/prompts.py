"""The terminal prompts for each kind of ask."""

import functools
from collections.abc import Awaitable, Callable
from typing import TypeAlias

from surefoot.cli import values
from surefoot.cli.asks import approves_a_call, as_changes, editable_arguments
from surefoot.cli.inputs import read_edits, read_json
from surefoot.cli.keyboard import Keyboard
from surefoot.cli.options import UsageError, sender_name
from surefoot.cli.screen import Screen
from surefoot.cli.standing import prompt_for_terms
from surefoot.client.client import Client
from surefoot.client.views import Ask, Receipt

Choice: TypeAlias = Callable[[], Awaitable[Receipt]]
"""A function that sends the answer that the person chose."""


class Prompts:
    def __init__(self, client: Client, screen: Screen, hint: str = "") -> None:
        self._client = client
        self._screen = screen
        self._keyboard = Keyboard(screen, hint)

    async def prompt(self, ask: Ask) -> Choice | None:
        """None if the person leaves the ask for later."""
        kinds = {"question": self._question, "resolution": self._resolution}
        while True:
            try:
                return await kinds.get(ask.kind, self._approval)(ask)
            except UsageError as error:
                self._screen.say((str(error), "red"), indent=2)
            except EOFError:
                return None

    async def _approval(self, ask: Ask) -> Choice | None:
        arguments = editable_arguments(ask)
        edit = ["edit"] * bool(approves_a_call(ask) and arguments) + ["strike"] * bool(ask.calls)
        edit += ["don't ask again"] * ask.allows_standing
        approve = functools.partial(self._client.approve, ask.run, ask, by=sender_name(), seen=len(ask.messages))
        while True:
            match await self._keyboard.choose(
                "approve", *edit, "reject", "later", y="approve", yes="approve", n="reject", no="reject"
            ):
                case "approve":
                    return approve
                case "don't ask again":
                    if not (terms := await prompt_for_terms(self._keyboard, arguments)):
                        continue
                    return functools.partial(approve, standing=terms.model_dump(mode="json"))
                case "strike":
                    typed = await self._keyboard.line("Leave out which calls? (such as c2 c5)")
                    if not (struck := typed.replace(",", " ").split()):
                        continue
                    return functools.partial(approve, strike=struck)
                case "reject":
                    reason = await self._keyboard.line("Why? (Enter for no reason)")
                    return functools.partial(self._client.reject, ask.run, ask, reason=reason or None, by=sender_name())
                case "later":
                    return None
            self._screen.say("Type one KEY=VALUE a line, and an empty line to end.", indent=2)
            settings = []
            while setting := await self._keyboard.line("Set:"):
                settings.append(setting)
                edits = read_edits(settings, arguments)
            if settings:
                values.print_arguments(self._screen, arguments | edits, indent=4)
                if await self._keyboard.confirm("Approve it as edited?"):
                    return functools.partial(approve, **as_changes(ask, edits))
                self._screen.say("The edit is dropped. The call is as it was proposed.", indent=2)

    async def _question(self, ask: Ask) -> Choice | None:
        while not (text := await self._keyboard.line("Your answer:")):
            match await self._keyboard.choose("answer", "reject", "later"):
                case "reject":
                    return functools.partial(self._client.reject, ask.run, ask, by=sender_name())
                case "later":
                    return None
        return functools.partial(self._client.answer, ask.run, ask, text, by=sender_name())

    async def _resolution(self, ask: Ask) -> Choice | None:
        resolve = functools.partial(self._client.resolve, ask.run, ask, by=sender_name())
        if ask.subject != "result":
            match await self._keyboard.choose("happened", "not happened", "later", y="happened", yes="happened"):
                case "not happened":
                    return functools.partial(resolve, happened=False)
                case "later":
                    return None
        typed = "" if ask.subject == "undo" else await self._keyboard.line("Its result, as JSON (Enter for none):")
        return functools.partial(resolve, happened=True, result=read_json(typed or None, "The result"))
