"""Reads from the terminal without blocking the event loop, which a local worker may share."""

import asyncio
import contextlib
import os
import sys

from surefoot.cli.screen import Screen
from surefoot.environment import blocking


def at_terminal() -> bool:
    """Whether a person can see a prompt and answer it."""
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    # A background job that reads the terminal is suspended, and its worker with it.
    with contextlib.suppress(OSError, AttributeError):
        return os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    return True


class Keyboard:
    def __init__(self, screen: Screen, hint: str = "") -> None:
        """`hint` is shown when the person types something that is not one of the choices."""
        self._screen, self._hint = screen, hint

    async def line(self, prompt: str, *, keep_typed: bool = False) -> str:
        """Raises EOFError at Ctrl-D. It can be cancelled."""
        # Discard earlier input, so that text typed for a previous prompt cannot answer this one.
        if sys.platform != "win32" and not keep_typed:
            import termios

            with contextlib.suppress(termios.error):
                termios.tcflush(sys.stdin, termios.TCIFLUSH)
        self._screen.verbatim((prompt, "bold"), " ", indent=2, end="")
        typed = b""
        try:
            typed = await _next_line()
        finally:
            if not typed.endswith(b"\n"):
                self._screen.verbatim()
        if not typed.endswith(b"\n"):
            raise EOFError
        return typed.decode(sys.stdin.encoding, errors="replace").strip()

    async def choose(self, *choices: str, **aliases: str) -> str:
        """Prompt until the person types a choice, its first letter or an alias. There is no default."""
        known = {spelling: choice for choice in choices for spelling in (choice, choice[0])} | aliases
        prompt = ", ".join(f"[{choice[0]}]{choice[1:]}" for choice in choices) + "?"
        while (typed := (await self.line(prompt)).lower()) not in known:
            if typed:
                self._screen.say((f"That is not one of the choices. {self._hint}".strip(), "yellow"), indent=2)
        return known[typed]

    async def confirm(self, question: str) -> bool:
        try:
            return (await self.line(f"{question} [y/N]")).lower() in ("y", "yes")
        except EOFError:
            return False


async def _next_line() -> bytes:
    # Prefer the event loop to a thread, which would keep reading after a cancel and swallow the next line.
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    try:
        loop.add_reader(sys.stdin.fileno(), ready.set)
    except (NotImplementedError, OSError):
        return await asyncio.wrap_future(blocking.in_thread(_read))
    try:
        await ready.wait()
    finally:
        loop.remove_reader(sys.stdin.fileno())
    return _read()


def _read() -> bytes:
    try:
        return os.read(sys.stdin.fileno(), 1 << 16)
    except OSError:  # The terminal was closed.
        return b""


def read_key(screen: Screen, prompt: str) -> str:
    screen.verbatim()
    if sys.platform == "win32":
        import msvcrt

        screen.verbatim((prompt, "bold"))
        return msvcrt.getwch().lower()
    import termios
    import tty

    before = termios.tcgetattr(sys.stdin)
    try:
        tty.setcbreak(sys.stdin)
        screen.verbatim((prompt, "bold"))
        # Read several bytes, so that an arrow key counts as one key.
        return os.read(sys.stdin.fileno(), 16).decode(errors="replace")[:1].lower()
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSANOW, before)
