"""The gateway on standard input and output."""

import asyncio
import contextlib
import os
import threading
from collections.abc import AsyncIterator
from typing import Any, TextIO, cast

import anyio
from mcp.server import Server
from mcp.server.stdio import stdio_server


class ProtocolStreams:
    """Takes standard input and output for the protocol, until the process exits.

    Make it before any of the user's code is imported. Whatever that code or its child processes print then goes to
    standard error. The `mcp` package would protect the streams only while it serves.
    """

    def __init__(self) -> None:
        self._input: TextIO = os.fdopen(os.dup(0), encoding="utf-8", errors="replace")
        self._output: TextIO = os.fdopen(os.dup(1), "w", encoding="utf-8", newline="\n")
        with open(os.devnull) as nothing:  # noqa: PTH123
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)

    async def serve(self, server: Server[Any]) -> None:
        """Returns when the client has gone."""
        with contextlib.suppress(BrokenPipeError):
            async with stdio_server(cast(Any, self._lines()), anyio.wrap_file(self._output)) as (reading, writing):
                await server.run(reading, writing, server.create_initialization_options())

    async def _lines(self) -> AsyncIterator[str]:
        """Reads in a daemon thread. The `mcp` package's own reader cannot be cancelled, so SIGTERM would hang."""
        loop, lines = asyncio.get_running_loop(), asyncio.Queue[str]()

        def read() -> None:
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                for line in self._input:
                    loop.call_soon_threadsafe(lines.put_nowait, line)
                loop.call_soon_threadsafe(lines.put_nowait, "")

        threading.Thread(target=read, daemon=True).start()
        while line := await lines.get():
            yield line
