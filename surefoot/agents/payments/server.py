"""The service's HTTP API, on loopback. docs/agents/refund.md lists it."""

import contextlib
import inspect
import json
import re
import socketserver
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from surefoot.agents.payments.books import Books, Refusal
from surefoot.agents.payments.database import transaction
from surefoot.agents.payments.faults import Fault, Faults

# Each names its operation, which is a method of `Books`.
_ROUTES = {
    "GET /orders/(?P<id>[^/]+)": "order",
    "GET /accounts": "accounts",
    "GET /refunds": "refunds",
    "GET /invoices": "invoices",
    "GET /notices": "notices",
    "GET /ledger": "ledger",
    "POST /refunds": "refund",
    "POST /refunds/(?P<id>[^/]+)/reverse": "reverse",
    "POST /invoices": "invoice",
    "POST /invoices/(?P<id>[^/]+)/void": "void",
    "POST /notices": "notice",
}
_MAX_BODY = 1_000_000


# Not http.server's own class: that looks up the host's name as it binds, which can take many seconds.
class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, database: Path, port: int) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.database = database
        self.faults = Faults()


class _Handler(BaseHTTPRequestHandler):
    server: Server

    def do_GET(self) -> None:
        try:
            url = urlsplit(self.path)
            fields = self._body() if self.command == "POST" else dict(parse_qsl(url.query, keep_blank_values=True))
            if url.path == "/faults":
                self._set_faults(fields)
            else:
                self._operate(f"{self.command} {url.path}", fields)
        except Refusal as refusal:
            self._reply(refusal.status, {"message": str(refusal)})

    do_POST = do_DELETE = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """The ledger is the record."""

    def _operate(self, request: str, fields: dict[str, Any]) -> None:
        operation, named = _route(request)
        method, fields = getattr(Books, operation), fields | named
        try:
            inspect.signature(method).bind(None, **fields)
        except TypeError as error:
            raise Refusal(422, f"The request does not fit {operation}: {error}.") from None
        if not all(isinstance(value, str) for value in fields.values()):
            raise Refusal(422, "Every field is a string, amounts too.")
        fault = self.server.faults.take(operation)
        if fault and fault.kind == "fail":
            raise Refusal(503, "The service is failing, as it was told to.")
        if fault and fault.kind == "delay_before":
            fault.lifted.wait(fault.seconds)
        with transaction(self.server.database) as db:
            result = method(Books(db), **fields)
        if fault and fault.kind == "delay_after":
            fault.lifted.wait(fault.seconds)
        if not (fault and fault.kind == "drop_reply"):
            self._reply(200, result)

    def _set_faults(self, fields: dict[str, Any]) -> None:
        if self.command == "DELETE":
            self.server.faults.lift()
        elif self.command == "POST" and fields.get("operation") in _ROUTES.values():
            try:
                self.server.faults.add(Fault(**fields))
            except (TypeError, ValueError) as error:
                raise Refusal(422, str(error)) from None
        else:
            raise Refusal(422, f"POST a fault for one of these operations: {', '.join(_ROUTES.values())}.")
        self._reply(200, {})

    def _body(self) -> dict[str, Any]:
        with contextlib.suppress(ValueError):
            raw = self.rfile.read(min(max(int(self.headers.get("Content-Length", "0")), 0), _MAX_BODY))
            # Any web page can post a form to loopback. It cannot post JSON under its own type.
            if self.headers.get_content_type() == "application/json" and isinstance(body := json.loads(raw), dict):
                return body
        raise Refusal(400, "Send one JSON object, as application/json.")

    def _reply(self, status: int, body: object) -> None:
        data = json.dumps(body).encode()
        with contextlib.suppress(ConnectionError):  # The caller has given up, or died.
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)


def _route(request: str) -> tuple[str, dict[str, str]]:
    for pattern, operation in _ROUTES.items():
        if match := re.fullmatch(pattern, request):
            return operation, {name: unquote(value) for name, value in match.groupdict().items()}
    raise Refusal(404, f"There is no {request}.")
