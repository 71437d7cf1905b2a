"""One connection to a server, from its start to its end."""

import asyncio
import contextlib

import httpx2
from mcp import Client, types

from surefoot.mcp import transports
from surefoot.mcp.hiding import Secrets
from surefoot.mcp.settings import ServerSettings

_MOST_TOOLS = 5000
_MOST_PAGES = 1000
_CLOSING = 10
_PROBE = 5


class Session:
    """It lives in a task of its own: the `mcp` package must be entered and left in one, and callers come and go."""

    client: Client

    def __init__(self, name: str, settings: ServerSettings, secrets: Secrets) -> None:
        self._settings = settings
        self._stderr = transports.Stderr(name, secrets)
        self._settled = asyncio.Event()
        self._retired = asyncio.Event()
        self._writes: set[asyncio.Event] = set()
        self._cause = "It was closed"
        self.tools: dict[str, types.Tool] = {}
        self.suspect = False
        self.task = asyncio.create_task(self._live())

    @property
    def usable(self) -> bool:
        return not (self._retired.is_set() or self._stderr.ended.is_set())

    async def started(self) -> str | None:
        """Waits for the start. Gives the reason if it failed."""
        await self._settled.wait()
        return None if self.usable else f"{self._cause}.{await self.last_words()}"

    async def probe(self) -> None:
        """After a call that got no answer: a server that answers nothing else either is stuck."""
        try:
            async with asyncio.timeout(_PROBE):
                await self.client.list_tools()
            self.suspect = False
        except Exception:
            self.retire()
        except asyncio.CancelledError:
            # A caller with little time must not leave every later one to wait in vain too.
            self.retire()
            raise

    def writing(self) -> contextlib.ExitStack:
        """While this is open, a retired session is not closed."""
        stack, done = contextlib.ExitStack(), asyncio.Event()
        self._writes.add(done)
        stack.callback(self._writes.discard, done)
        stack.callback(done.set)
        return stack

    def retire(self) -> None:
        self._retired.set()

    async def close(self) -> None:
        self.retire()
        if not self._settled.is_set():
            self.task.cancel()
        await asyncio.wait([self.task])

    def stderr(self) -> str:
        return self._stderr.tail()

    async def last_words(self) -> str:
        if self._settings.command:
            await asyncio.to_thread(self._stderr.ended.wait, 1)
        return self.stderr()

    async def _live(self) -> None:
        settings, loop = self._settings, asyncio.get_running_loop()
        transport = transports.child(settings, self._stderr) if settings.command else transports.remote(settings)
        try:
            async with asyncio.timeout(settings.start_timeout) as limit, Client(transport, cache=None) as self.client:
                await self._list()
                limit.reschedule(None)
                self._settled.set()
                await self._retired.wait()
                for write in list(self._writes):
                    await write.wait()
                limit.reschedule(loop.time() + _CLOSING)
        except TimeoutError:
            self._cause = f"It did not answer within start_timeout, {settings.start_timeout:g} seconds"
        except Exception as error:
            self._cause = describe(error)
        finally:
            self._retired.set()
            self._settled.set()

    async def _list(self) -> None:
        cursors: list[str | None] = [None]
        while len(cursors) <= _MOST_PAGES and len(self.tools) <= _MOST_TOOLS:
            page = await self.client.list_tools(cursor=cursors[-1])
            self.tools |= {tool.name: tool for tool in page.tools}
            # Some servers give the same cursor for ever.
            if not page.next_cursor or page.next_cursor in cursors:
                return
            cursors.append(page.next_cursor)
        raise ValueError(f"Its list goes on past {_MOST_TOOLS} tools or {_MOST_PAGES} pages")


def describe(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error.__cause__, httpx2.RequestError):
        error = error.__cause__
    return str(error).partition("\n")[0].removesuffix(".") or type(error).__name__
