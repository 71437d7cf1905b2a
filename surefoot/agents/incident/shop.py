"""A script: a small shop whose newest release leaks a database connection on each export."""

import logging
import socket
import sqlite3
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

_POOL = 4
_TABLES = """
CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY, placed_at TEXT DEFAULT CURRENT_TIMESTAMP);
CREATE TABLE IF NOT EXISTS deploys (id INTEGER PRIMARY KEY, version TEXT, deployed_at TEXT, summary TEXT);
INSERT OR IGNORE INTO deploys VALUES
    (1, '2.3.0', datetime('now', '-6 days'), 'Faster search'),
    (2, '2.4.0', datetime('now', '-20 minutes'), 'Export of orders');
"""


class Shop(HTTPServer):
    def __init__(self, listening: socket.socket, database: str) -> None:
        super().__init__(listening.getsockname(), Handler, bind_and_activate=False)
        self.socket.close()
        self.socket = listening
        self.pool = [sqlite3.connect(database, isolation_level=None, check_same_thread=False) for _ in range(_POOL)]
        self.pool[0].executescript(_TABLES)
        self.failures = 0

    def answer(self, path: str) -> tuple[int, str]:
        if path == "/metrics":
            used = _POOL - len(self.pool)
            return 200, f"db_pool_in_use {used}\ndb_pool_max {_POOL}\nhttp_failures_total {self.failures}\n"
        if path not in ("/health", "/checkout", "/export"):
            return 404, "No such page"
        if not self.pool:
            self.failures += 1
            logging.error("%s failed: no free database connection, all %d are in use", path, _POOL)
            return 503, "No free database connection"
        connection = self.pool.pop()
        connection.execute("INSERT INTO orders DEFAULT VALUES" if path == "/checkout" else "SELECT * FROM orders")
        if path != "/export":
            self.pool.append(connection)
        logging.info("%s served, with %d connections free", path, len(self.pool))
        return 200, "OK"


class Handler(BaseHTTPRequestHandler):
    server: Shop
    timeout = 5

    def do_GET(self) -> None:
        status, text = self.server.answer(self.path)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, format: str, *args: object) -> None:
        """The shop keeps its own log, and standard error is the worker's."""


def main(descriptor: str, log: str, database: str) -> None:
    logging.basicConfig(filename=log, level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    shop = Shop(socket.socket(fileno=int(descriptor)), database)
    logging.info("started")
    threading.Thread(target=shop.serve_forever, daemon=True).start()
    sys.stdin.read()


if __name__ == "__main__":
    main(*sys.argv[1:])
