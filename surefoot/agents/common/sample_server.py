"""Serves a sample's pages on loopback, from a thread of the worker."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextlib.contextmanager
def serving(respond: Callable[[BaseHTTPRequestHandler], tuple[int, str, dict[str, str]]]) -> Iterator[str]:
    """Yield the server's URL. `respond` takes a request, and returns the status, the HTML and any other headers."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            status, html, headers = respond(self)
            self.send_response(status)
            for name, value in {"Content-Type": "text/html", **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(html.encode())

        do_POST = do_GET

        def log_message(self, format: str, *args: object) -> None:
            """Log nothing, because the lines would appear in the worker's terminal."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
