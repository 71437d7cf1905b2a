"""Chooses the embedded server's ports, and remembers them."""

import json
import os
import secrets
import socket
import time
from pathlib import Path
from typing import NamedTuple

HOST = "127.0.0.1"


class Ports(NamedTuple):
    grpc: int
    ui: int


USUAL = Ports(7233, 8233)

# Below the range of ephemeral ports, where an outgoing connection could take the server's port during a restart.
_SPARE = range(20_000, 32_768)
_RELEASE_SECONDS = 2.0


def choose(*preferred: Ports) -> Ports:
    """For gRPC and for the UI, the first preferred port that is free, or else a random one."""
    grpc = _first_free([ports.grpc for ports in preferred], besides=[ports.ui for ports in preferred])
    return Ports(grpc, _first_free([ports.ui for ports in preferred], besides=[grpc]))


def await_release(ports: Ports) -> None:
    """Wait briefly for the ports to become free. A killed server holds them for a moment after its process is gone."""
    deadline = time.monotonic() + _RELEASE_SECONDS
    while not all(map(_is_free, ports)) and time.monotonic() < deadline:
        time.sleep(0.05)


def recall(file: Path) -> Ports | None:
    """The ports last remembered. The file is only a preference, so a damaged one counts as none."""
    try:
        ports = Ports(**json.loads(file.read_bytes()))
    except (OSError, ValueError, TypeError):
        return None
    valid = all(type(port) is int and 1024 <= port <= 65535 for port in ports) and ports.grpc != ports.ui
    return ports if valid else None


def remember(file: Path, ports: Ports) -> None:
    if recall(file) != ports:
        draft = file.with_suffix(".new")
        draft.write_text(json.dumps(ports._asdict()) + "\n")
        draft.replace(file)


def _first_free(preferred: list[int], besides: list[int]) -> int:
    spares = (secrets.choice(_SPARE) for _ in range(200))
    for candidates in (preferred, spares):
        for port in candidates:
            if port not in besides and _is_free(port):
                return port
    raise OSError(f"no port on {HOST} can be opened")


def _is_free(port: int) -> bool:
    # macOS lets a loopback socket shadow one that listens on every interface, so both are tried. Neither listens.
    for host in (HOST, ""):
        with socket.socket() as probe:
            if os.name == "posix":  # Like the server. Otherwise connections in TIME_WAIT would block the port.
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            try:
                probe.bind((host, port))
            except OSError:
                return False
    return True
