"""`python -m surefoot.agents.payments --db FILE --port 0`: prints its URL, and serves until it is stopped."""

import argparse
import contextlib
import os
import socket
import sqlite3
import sys
import threading
from pathlib import Path

import uvicorn

from surefoot.agents.payments.server import create_app
from surefoot.agents.payments.service import prepare


def main() -> None:
    parser = argparse.ArgumentParser("python -m surefoot.agents.payments", description="A sample payments service.")
    parser.add_argument("--db", type=Path, required=True, help="its SQLite file; a new one is given the sample data")
    parser.add_argument("--port", type=int, default=0, help="on 127.0.0.1; 0, the default, takes a free one")
    parser.add_argument("--attached", action="store_true", help="exit when standard input closes")
    options = parser.parse_args()
    try:
        prepare(options.db)
        listener = socket.create_server(("127.0.0.1", options.port))
    except (OSError, OverflowError, sqlite3.Error) as error:
        sys.exit(f"Cannot serve {options.db} on port {options.port}: {error}")
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    if options.attached:
        threading.Thread(target=_exit_when_input_closes, daemon=True).start()
    config = uvicorn.Config(
        create_app(options.db),
        log_level="critical",  # Otherwise each `drop_reply` fault prints a traceback.
        headers=[("connection", "close")],  # A write on an idle connection that is closing would look lost.
        timeout_graceful_shutdown=1,
    )
    with contextlib.suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])


def _exit_when_input_closes() -> None:
    while os.read(sys.stdin.fileno(), 4096):
        pass
    os._exit(0)


if __name__ == "__main__":
    main()
