"""Which ask a signal is for, when the command line does not say."""

import contextlib
import sys
from typing import Any

from surefoot.cli import cards
from surefoot.cli.asks import show_ask, show_commands
from surefoot.cli.keyboard import Keyboard, at_terminal
from surefoot.cli.options import UsageError
from surefoot.cli.screen import Screen
from surefoot.client.client import Client
from surefoot.client.views import Ask
from surefoot.core.errors import SurefootError
from surefoot.core.signals import SIGNALS, AskResponse

_DECLINED = "Nothing was sent."


async def choose(client: Client, run: str, signal: str) -> Ask:
    """Show the open asks that the signal fits, and have the person pick one if there are several."""
    view, screen, kind = await client.show(run), Screen(sys.stderr), SIGNALS[signal]
    assert issubclass(kind, AskResponse)
    fitting = [ask for ask in view.pending if ask.kind in kind.fits]
    if not (fitting and at_terminal()):
        for ask in view.pending:
            show_ask(screen, ask, view.id)
            show_commands(screen, ask)
            screen.verbatim()
        if at_terminal():
            raise SurefootError(f"The run ({view.status}) has no open ask to {signal}.")
        listed = ", ".join(ask.id for ask in view.pending) or f"none (the run is {view.status})"
        raise UsageError(f"ASK is missing, and there is no terminal to confirm on. The open asks are: {listed}.")
    if len(fitting) == 1:
        show_ask(screen, fitting[0], view.id)
        return fitting[0]
    choices = {str(number): ask for number, ask in enumerate(fitting, 1)}
    for number, ask in choices.items():
        screen.verbatim((f"{number}. ", "bold"), end="")
        show_ask(screen, ask, view.id)
        screen.verbatim()
    while (number := await typed(f"Which one? [1-{len(fitting)}]")) not in choices:
        pass
    return choices[number]


async def confirm(ask: Ask, question: str, edits: dict[str, Any] | None = None) -> str:
    """The ask's id, if the person says yes."""
    screen = Screen(sys.stderr)
    if edits:
        screen.say(("With your edits:", "bold"), indent=2)
        cards.arguments(screen, ask.arguments | edits, indent=4)
    if not await Keyboard(screen).confirm(question):
        raise SurefootError(_DECLINED)
    return ask.id


async def typed(prompt: str) -> str:
    with contextlib.suppress(EOFError):
        if line := await Keyboard(Screen(sys.stderr)).line(prompt):
            return line
    raise SurefootError(_DECLINED)
