"""A real web server on loopback, whose pages a test sets."""

import contextlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace


def page(body=b"", status=200, **headers):
    """Keywords are headers, as in content_type="text/html"."""

    def serve(handler):
        handler.send_response(status)
        for name, value in headers.items():
            handler.send_header(name.replace("_", "-"), value)
        handler.end_headers()
        handler.wfile.write(body.encode() if isinstance(body, str) else body)

    return serve


@contextlib.contextmanager
def serving(tls=None):
    """Yields `url`, `pages` (a path's function of the request handler), `requests`, and the event `closing`."""
    site = SimpleNamespace(pages={}, requests=[], closing=threading.Event())

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            site.requests.append(SimpleNamespace(method=self.command, path=self.path, headers=self.headers, body=body))
            with contextlib.suppress(OSError):
                site.pages.get(self.path, page(status=404))(self)

        do_POST = do_DELETE = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        site.url = f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield site
        finally:
            site.closing.set()
            server.shutdown()
