"""A sample outage: a real shop process in a temporary folder, brought down by real requests."""

import socket
import subprocess
import sys
import tempfile
import threading
from http.client import HTTPConnection
from pathlib import Path

_SHOP = Path(__file__).with_name("shop.py")
_TRAFFIC = ["/checkout"] * 3 + ["/export"] * 4 + ["/checkout"] * 6


class Sample:
    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="surefoot-incident-")
        self.log, self.database = Path(self._folder.name, "shop.log"), Path(self._folder.name, "shop.db")
        # The socket stays ours, so that the address outlasts a restart.
        self._socket = socket.create_server(("127.0.0.1", 0))
        self._lock = threading.Lock()
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        self._process = self._start()
        try:
            for path in _TRAFFIC:
                connection = HTTPConnection(self.url.removeprefix("http://"), timeout=60)
                connection.request("GET", path)
                connection.getresponse().read()
                connection.close()
        except BaseException:
            self.close()
            raise

    def restart(self) -> str:
        with self._lock:
            old = self._process.pid
            self._stop()
            self._process = self._start()
            return f"Process {old} was replaced by {self._process.pid}."

    def close(self) -> None:
        with self._lock:
            self._stop()
        self._socket.close()
        self._folder.cleanup()

    def _start(self) -> subprocess.Popen[bytes]:
        # The shop watches a pipe from us, so it ends even if we are killed.
        return subprocess.Popen(
            [sys.executable, "-I", "-S", _SHOP, str(self._socket.fileno()), self.log, self.database],
            stdin=subprocess.PIPE,
            pass_fds=[self._socket.fileno()],
            start_new_session=True,
        )

    def _stop(self) -> None:
        if self._process.returncode is None:
            self._process.kill()
            self._process.communicate()
