"""One MCP session: it starts or connects to the server, lists the tools, and closes."""

import asyncio
import contextlib

import httpx2
from mcp import Client, types

from surefoot.mcp import transports
from surefoot.mcp.hiding import Secrets
from surefoot.mcp.settings import ServerSettings

_MAX_TOOLS = 5000
_MAX_PAGES = 1000
_CLOSE_SECONDS = 10
_PROBE_SECONDS = 5


class Session:
    """Runs in its own task, because the `mcp` client must be opened and closed in one task, and has many callers."""

    client: Client

    def __init__(self, name: str, settings: ServerSettings, secrets: Secrets) -> None:
        self._settings = settings
        self.stderr = transports.Stderr(name, secrets)
        self._start_finished = asyncio.Event()
        self._retired = asyncio.Event()
        self._writes: set[asyncio.Event] = set()
        self._cause = "It was closed"
        self.tools: dict[str, types.Tool] = {}
        self.may_be_stuck = False  # A call timed out, so the server may be stuck.
        self.task = asyncio.create_task(self._run())

    @property
    def usable(self) -> bool:
        return not (self._retired.is_set() or self.stderr.ended.is_set())

    async def started(self) -> str | None:
        """Wait until the session has started. Returns the reason if it could not start."""
        await self._start_finished.wait()
        return None if self.usable else f"{self._cause}.{await self.final_stderr()}"

    async def probe(self) -> None:
        """After a call timed out, test whether the server still answers. If it does not, retire the session."""
        try:
            async with asyncio.timeout(_PROBE_SECONDS):
                await self.client.list_tools()
            self.may_be_stuck = False
        except Exception:
            self.retire()
        except asyncio.CancelledError:
            # The caller's deadline came first. Retire the session, or every later caller would wait for it too.
            self.retire()
            raise

    def writing(self) -> contextlib.ExitStack:
        """Marks a write in progress. A retired session waits for such writes before it closes."""
        stack, done = contextlib.ExitStack(), asyncio.Event()
        self._writes.add(done)
        stack.callback(self._writes.discard, done)
        stack.callback(done.set)
        return stack

    def retire(self) -> None:
        """Take no more calls, and close once the writes in progress have ended."""
        self._retired.set()

    async def close(self) -> None:
        self.retire()
        if not self._start_finished.is_set():
            self.task.cancel()
        await asyncio.wait([self.task])

    async def final_stderr(self) -> str:
        if self._settings.command:
            await asyncio.to_thread(self.stderr.ended.wait, 1)
        return self.stderr.tail()

    async def _run(self) -> None:
        settings, loop = self._settings, asyncio.get_running_loop()
        transport = transports.child(settings, self.stderr) if settings.command else transports.remote(settings)
        try:
            async with asyncio.timeout(settings.start_timeout) as limit, Client(transport, cache=None) as self.client:
                await self._list()
                limit.reschedule(None)
                self._start_finished.set()
                await self._retired.wait()
                for write in list(self._writes):
                    await write.wait()
                limit.reschedule(loop.time() + _CLOSE_SECONDS)
        except TimeoutError:
            self._cause = f"It did not answer within start_timeout, {settings.start_timeout:g} seconds"
        except Exception as error:
            self._cause = describe(error)
        finally:
            self._retired.set()
            self._start_finished.set()

    async def _list(self) -> None:
        cursors: list[str | None] = [None]
        while len(cursors) <= _MAX_PAGES and len(self.tools) <= _MAX_TOOLS:
            page = await self.client.list_tools(cursor=cursors[-1])
            self.tools |= {tool.name: tool for tool in page.tools}
            # Some servers return the same cursor for ever.
            if not page.next_cursor or page.next_cursor in cursors:
                return
            cursors.append(page.next_cursor)
        raise ValueError(f"Its list goes on past {_MAX_TOOLS} tools or {_MAX_PAGES} pages")


def describe(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error.__cause__, httpx2.RequestError):
        error = error.__cause__
    return str(error).partition("\n")[0].removesuffix(".") or type(error).__name__
