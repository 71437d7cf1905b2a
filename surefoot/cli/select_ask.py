"""Lets the person choose and confirm an ask, when the command line does not name one."""

import contextlib
from typing import Any

from surefoot.cli import values
from surefoot.cli.asks import editable_arguments, print_ask, print_commands
from surefoot.cli.keyboard import Keyboard, at_terminal
from surefoot.cli.options import UsageError
from surefoot.cli.screen import stderr
from surefoot.client.client import Client
from surefoot.client.views import Ask
from surefoot.core.errors import SurefootError
from surefoot.core.signals import SIGNALS, AskResponse


async def select_ask(client: Client, run: str, signal: str) -> Ask:
    """Print the open asks that the signal can answer. If there are several, the person picks one."""
    view, screen, kind = await client.show(run), stderr(), SIGNALS[signal]
    assert issubclass(kind, AskResponse)
    fitting = [ask for ask in view.pending if ask.kind in kind.fits]
    if not (fitting and at_terminal()):
        for ask in view.pending:
            print_ask(screen, ask, view.id)
            print_commands(screen, ask)
            screen.verbatim()
        if at_terminal():
            raise SurefootError(f"The run ({view.status}) has no open ask to {signal}.")
        listed = ", ".join(ask.id for ask in view.pending) or f"none (the run is {view.status})"
        raise UsageError(
            f"There is no terminal to confirm on, so add the ask's id to the command. Open asks: {listed}."
        )
    if len(fitting) == 1:
        print_ask(screen, fitting[0], view.id)
        return fitting[0]
    choices = {str(number): ask for number, ask in enumerate(fitting, 1)}
    for number, ask in choices.items():
        screen.verbatim((f"{number}. ", "bold"), end="")
        print_ask(screen, ask, view.id)
        screen.verbatim()
    while (number := await read_line(f"Which one? [1-{len(fitting)}]")) not in choices:
        pass
    return choices[number]


async def find_ask(client: Client, run: str, name: str) -> Ask | None:
    """A sub-agent's ask is read from its own run, which also has the messages that were sent straight to it."""
    view = await client.show(run)
    ask = next((each for each in view.pending if each.id == name), None)
    return await find_ask(client, ask.run, name) if ask and ask.run != view.id else ask


async def confirm_ask(ask: Ask, question: str, edits: dict[str, Any] | None = None) -> str:
    """Return the ask's id if the person confirms. Otherwise raise an error."""
    screen = stderr()
    if edits:
        screen.say(("With your edits:", "bold"), indent=2)
        values.print_arguments(screen, editable_arguments(ask) | edits, indent=4)
    if not await Keyboard(screen).confirm(question):
        raise SurefootError("Nothing was sent, because you did not answer y after the prompt.")
    return ask.id


async def read_line(prompt: str) -> str:
    with contextlib.suppress(EOFError):
        if line := await Keyboard(stderr()).line(prompt):
            return line
    raise SurefootError("Nothing was sent, because you typed nothing.")
