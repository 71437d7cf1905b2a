"""The two ways to reach a server: a child process, and streamable HTTP."""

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
