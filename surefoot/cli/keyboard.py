"""Lines from the terminal, read without holding up the worker that shares the event loop."""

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
    def __init__(self, screen: Screen) -> None:
        self._screen = screen

    async def line(self, prompt: str) -> str:
        """Raises EOFError at Ctrl-D. It can be cancelled."""
        # What was typed before the prompt, or for one that has gone, must not answer this one.
        if sys.platform != "win32":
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
        """One of the words, each of which its first letter also picks. Enter alone picks nothing."""
        known = {spelling: choice for choice in choices for spelling in (choice, choice[0])} | aliases
        prompt = ", ".join(f"[{choice[0]}]{choice[1:]}" for choice in choices) + "?"
        while (typed := (await self.line(prompt)).lower()) not in known:
            pass
        return known[typed]

    async def confirm(self, question: str) -> bool:
        try:
            return (await self.line(f"{question} [y/N]")).lower() in ("y", "yes")
        except EOFError:
            return False


async def _next_line() -> bytes:
    # A thread goes on reading after its prompt has gone, and eats a line. It is for loops that cannot watch a terminal.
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
    except OSError:  # The terminal has gone.
        return b""
