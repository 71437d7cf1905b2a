"""What the server's tests share."""

import socket
import time
from collections.abc import Callable
from pathlib import Path

import psutil

from surefoot.server import process
from surefoot.server.embedded import EmbeddedServer
from surefoot.server.ports import Ports


def eventually(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "The condition never held."
        time.sleep(0.01)


def ports_of(server: EmbeddedServer) -> Ports:
    return Ports(*(int(address.rpartition(":")[2]) for address in (server.address, server.ui)))


def address_of(own: socket.socket) -> str:
    return f"127.0.0.1:{own.getsockname()[1]}"


def servers_in(home: Path) -> list[int]:
    return [found.pid for folder in ("data", "data.new") for found in process.find(home / "server" / folder)]


def crash(server: EmbeddedServer) -> None:
    process.kill([psutil.Process(server.pid)])


def script(path: Path, body: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path
