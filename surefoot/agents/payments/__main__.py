"""`python -m surefoot.agents.payments --db FILE --port 0`: prints its URL, and serves until it is stopped."""

import argparse
import contextlib
import sqlite3
import sys
import threading
from pathlib import Path

from surefoot.agents.payments.database import prepare
from surefoot.agents.payments.server import Server


def main() -> None:
    parser = argparse.ArgumentParser("python -m surefoot.agents.payments", description="A sample payments service.")
    parser.add_argument("--db", type=Path, required=True, help="its SQLite file; a new one is given the sample data")
    parser.add_argument("--port", type=int, default=0, help="on 127.0.0.1; 0, the default, takes a free one")
    parser.add_argument("--attached", action="store_true", help="exit when standard input closes")
    options = parser.parse_args()
    try:
        prepare(options.db)
        server = Server(options.db, options.port)
    except (OSError, OverflowError, sqlite3.Error) as error:
        sys.exit(f"Cannot serve {options.db} on port {options.port}: {error}")
    with server, contextlib.suppress(KeyboardInterrupt):
        print(f"http://127.0.0.1:{server.server_address[1]}", flush=True)
        if options.attached:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            sys.stdin.buffer.read()
        else:
            server.serve_forever()


if __name__ == "__main__":
    main()
