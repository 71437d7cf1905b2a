"""Runs the app on a socket, for the length of an `async with` block."""

import asyncio
import contextlib
import os
import socket
from collections.abc import AsyncIterator, Iterator

import uvicorn
from fastapi import FastAPI

from surefoot.core.errors import SurefootError

_GRACE_SECONDS = 8


def listen(host: str, port: int) -> socket.socket:
    try:
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
        family, *_, address = min(found, key=lambda each: each[0] != socket.AF_INET)
        listener = socket.create_server(address[:2], family=family)
        # asyncio does not set TCP_NODELAY on a socket that it is given, and each response would then wait 40 ms.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listener
    except (socket.gaierror, UnicodeError):
        raise SurefootError(f"{host!r} is not an address. Give --host one of this machine's, or 0.0.0.0.") from None
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise SurefootError(
            f"Cannot listen on {host}, port {port}: {reason}. Choose another --port or --host."
        ) from None


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Install no signal handlers: the caller of `running` handles signals."""
        yield


@contextlib.asynccontextmanager
async def running(app: FastAPI, listener: socket.socket) -> AsyncIterator[None]:
    config = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_config=None,
        server_header=False,
        # uvicorn's access log would record sign-in tokens. A proxy is trusted by its address, never by a header.
        access_log=False,
        proxy_headers=False,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    server = _Server(config)
    serving = asyncio.create_task(server.serve([listener]))
    try:
        while not server.started:
            if (await asyncio.wait([serving], timeout=0.01))[0]:
                serving.result()
        yield
    finally:
        app.state.streams.closing.set()
        server.should_exit = True
        await serving
