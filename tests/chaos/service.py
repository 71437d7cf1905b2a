"""The ledger over loopback HTTP. Each request passes points at which a fault can hold, refuse or cut it."""

import contextlib
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.chaos.ledger import Request
from tests.chaos.plans import TIMEOUT


class Cut(Exception):
    """Close the connection with no reply."""


class ErrorStatus(Exception):
    """Reply with this HTTP status."""

    def __init__(self, status):
        self.status = status


class _Listener(ThreadingHTTPServer):
    request_queue_size = 256


@contextlib.contextmanager
def serving(ledger, reach):
    """Yields the service's address. `reach(request, point)` holds the request for as long as it takes to return."""

    def answer(path, body):
        if path == "/notice":
            top, ask = body["data"]["run"].partition("/")[0], (body["data"]["ask"] or {}).get("id")
            ledger.announced.setdefault(ask, False)
            reach(Request("notice", top, "", top, 0, deadline=time.time() + TIMEOUT), "during")
            ledger.announced[ask] = True
            return None
        request = Request(**body)
        if path in ("/begin", "/finish"):
            reach(request, "before" if path == "/begin" else "finishing")
            return None
        reach(request, "during")
        if path == "/pass":
            return True
        if path == "/preview":
            return ledger.preview(request)
        if path == "/find":
            found = ledger.find(key=request.key)
            return found and found.receipt
        made = ledger.execute(request)
        if made is None:
            raise Cut
        reach(request, "after")
        return made.receipt

    class Handler(BaseHTTPRequestHandler):
        def handle(self):
            with contextlib.suppress(Cut, ConnectionError):
                super().handle()

        def do_POST(self):
            size = int(self.headers.get("Content-Length", 0))
            body = self.rfile.read(size)
            if not body or len(body) < size:  # The sender was killed half way.
                raise Cut
            try:
                status, reply = 200, json.dumps(answer(self.path, json.loads(body))).encode()
            except ErrorStatus as error:
                status, reply = error.status, b""
            self.send_response(status)
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

        def log_message(self, *_):
            pass

    with _Listener(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{listener.server_port}"
        finally:
            listener.shutdown()
