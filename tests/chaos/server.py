"""The suite's own Temporal server, with a database file and the settings that users get."""

import threading

import psutil

from surefoot.server import embedded, ports, process


class Server:
    def __init__(self, home):
        self._home = home
        self._lock = threading.Lock()
        self._closed = False
        self.current = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        # Under the lock, or a restart that is under way would leave a server behind.
        with self._lock:
            self._closed = True
            embedded.down(self._home)

    def start(self):
        # With ports remembered, it leaves the usual ones to the developer's own server.
        (self._home / "server").mkdir(parents=True)
        ports.remember(self._home / "server" / "ports.json", ports.choose())
        self.current = embedded.up(self._home)

    def crash(self, while_down):
        """kill -9, and then a restart. False if another crash is under way."""
        if not self._lock.acquire(blocking=False):
            return False
        try:
            if self._closed:
                return False
            before = self.current
            process.kill([psutil.Process(before.pid)])
            while_down()
            self.current = embedded.up(self._home)
            assert self.current.address == before.address, "Something took the server's port while it was down."
            return self.current.pid != before.pid
        finally:
            self._lock.release()
