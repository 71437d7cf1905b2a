"""One MCP session: it starts the server or connects to it over streamable HTTP, lists the tools, and closes."""

import asyncio
import contextlib
import os
import shutil
import sys
import sysconfig
import threading
from collections import deque
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import httpx2
import structlog
from mcp import Client, types
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from surefoot.authoring.outcomes import Kind
from surefoot.core.base import truncate
from surefoot.environment.proxies import proxy_for
from surefoot.environment.retry_after import retry_after
from surefoot.mcp.hiding import Secrets
from surefoot.mcp.settings import ServerSettings

log = structlog.get_logger("surefoot")

_REJECTIONS: dict[int, Kind] = {401: "permission", 403: "permission", 429: "unavailable"}
_SUPERVISOR = Path(__file__).with_name("supervisor.py")
_LONGEST_LINE = 65_536
_LARGEST_EVENT = 64 * 2**20
_MAX_TOOLS = 5000
_MAX_PAGES = 1000
_CLOSE_SECONDS = 10
_PROBE_SECONDS = 5


class RequestRejected(httpx2.RequestError):
    """An HTTP status that proves that the server did not act. The `mcp` package's own error would lose the status."""

    def __init__(self, response: httpx2.Response) -> None:
        super().__init__(f"HTTP {response.status_code} {response.reason_phrase}", request=response.request)
        self.kind = _REJECTIONS[response.status_code]
        wait = retry_after(response.headers)
        self.retry_after = wait and min(wait, 3600)


class Stderr:
    """Reads and logs a server's standard error. If nothing read it, the server would block once the pipe was full."""

    def __init__(self, server: str, secrets: Secrets) -> None:
        self._server = server
        self._secrets = secrets
        self._lines: deque[str] = deque(maxlen=12)
        self.ended = threading.Event()

    def follow(self, descriptor: int) -> None:
        with os.fdopen(descriptor, "rb") as pipe:
            while raw := pipe.readline(_LONGEST_LINE):
                if line := truncate(self._secrets.message(raw.decode(errors="replace").rstrip()), 500):
                    self._lines.append(line)
                    log.info("stderr", server=self._server, line=line)
        self.ended.set()

    def tail(self) -> str:
        text = "\n".join(self._lines.copy())[-1400:]
        return text and f" Its standard error ends:\n{text}"


@contextlib.asynccontextmanager
async def child(settings: ServerSettings, stderr: Stderr) -> AsyncIterator[Any]:
    assert settings.command and settings.cwd
    command = [_program(settings.command[0], Path(settings.cwd), settings.env), *settings.command[1:]]
    if os.name == "posix":
        command = [sys.executable, "-I", "-S", str(_SUPERVISOR), str(os.getpid()), *command]
    parameters = StdioServerParameters(command=command[0], args=command[1:], env=settings.env, cwd=settings.cwd)
    reading, writing = os.pipe()
    threading.Thread(target=stderr.follow, args=(reading,), daemon=True).start()
    with os.fdopen(writing, "w") as errlog:
        async with stdio_client(parameters, errlog) as streams:
            # Close our copy of the write end, so that the reader gets end-of-file when the server exits.
            errlog.close()
            yield streams


@contextlib.asynccontextmanager
async def remote(settings: ServerSettings) -> AsyncIterator[Any]:
    assert settings.url

    async def raise_if_rejected(response: httpx2.Response) -> None:
        if response.request.method == "POST" and response.status_code in _REJECTIONS:
            raise RequestRejected(response)

    async with (
        httpx2.AsyncClient(
            headers={name: value.strip() for name, value in settings.headers.items()},
            # Each call has a total deadline of its own.
            timeout=httpx2.Timeout(None, connect=10),
            # No keep-alive: a write sent on a connection that the server has just closed would have an unknown outcome.
            transport=httpx2.AsyncHTTPTransport(
                limits=httpx2.Limits(max_keepalive_connections=0), proxy=proxy_for(settings.url)
            ),
            event_hooks={"response": [raise_if_rejected]},
        ) as http,
        streamable_http_client(
            settings.url, http_client=http, max_sse_event_size=_LARGEST_EVENT, keep_open_on_network_error=True
        ) as streams,
    ):
        yield streams


def _program(name: str, folder: Path, env: dict[str, str]) -> str:
    if not folder.is_dir():
        raise FileNotFoundError(f"Its cwd, {folder}, is not a folder")
    if name in ("python", "python3"):
        return sys.executable
    path = Path(name).expanduser()
    places = [env.get("PATH", os.environ.get("PATH", os.defpath)), sysconfig.get_path("scripts")]
    if found := shutil.which(name if path.name == name else str(folder / path), path=os.pathsep.join(places)):
        return str(Path(found).absolute())
    remedy = "Give each word as an item of the list" if " " in name else "Install it, or give its path"
    raise FileNotFoundError(f"There is no program {name!r} that can be run. {remedy}")


class Session:
    """Many tasks share a session. It runs in a task of its own, because one task must open and close the client."""

    client: Client

    def __init__(self, name: str, settings: ServerSettings, secrets: Secrets) -> None:
        self._settings = settings
        self.stderr = Stderr(name, secrets)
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
        transport = child(settings, self.stderr) if settings.command else remote(settings)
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
