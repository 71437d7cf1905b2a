"""A model server on loopback that records requests and gives scripted responses.

with MockServer() as server:
    server.script(Say(calls=[Call("lookup", {"id": 7})]), Raw({"error": "busy"}, 503), Say("Done."))
    ...  # a worker with `server.env`, or a model with `base_url=server.url`
    assert server.requests[0].body["model"] == "m"
"""

import json
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socket import SHUT_RDWR
from typing import Any, Self

from tests.models.events import encoded, events_of


@dataclass
class Request:
    method: str
    path: str
    """With its query."""
    headers: dict[str, str]
    """Names are in lower case."""
    body: Any
    port: int
    """The client's, which tells one connection from another."""

    @property
    def api(self) -> str | None:
        """The provider whose API this path belongs to."""
        endings = {
            "/responses": "openai",
            "/chat/completions": "openai-chat",
            "/v1/messages": "anthropic",
            "/api/chat": "ollama",
        }
        return next((api for ending, api in endings.items() if self.path.partition("?")[0].endswith(ending)), None)


@dataclass
class Raw:
    """Exactly this response. Bytes are sent as they are, and anything else as JSON."""

    body: Any = b""
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)


@dataclass
class Drip:
    """A response that starts and never ends. `started` is set when it has, and `dropped` when the client leaves."""

    started: threading.Event = field(default_factory=threading.Event)
    dropped: threading.Event = field(default_factory=threading.Event)


@dataclass
class Stream:
    """These events, in the framing of whichever API was asked. Bytes are sent as they are.

    At a `threading.Event`, the server waits until it is set.
    """

    events: list[Any]
    chunk: int = 2**20
    """The most bytes in one HTTP chunk."""
    headers: dict[str, str] = field(default_factory=dict)
    hang_up: bool = False
    """The connection closes without the last chunk."""


@dataclass
class Hangup:
    """The connection closes with no response."""


@dataclass
class Call:
    tool: Any
    arguments: Any = field(default_factory=dict)
    """A dict is spelled as the API spells arguments. Anything else is sent as it is."""
    id: Any = "call_1"

    @property
    def as_string(self) -> Any:
        return json.dumps(self.arguments) if isinstance(self.arguments, dict) else self.arguments


@dataclass
class Say:
    """A model's reply, in the form of whichever API was asked. It is streamed if the request asks for that."""

    text: str = ""
    calls: list[Call] = field(default_factory=list)
    thinking: str = ""
    cut_off: bool = False
    tokens: tuple[int, int] | None = (100, 20)
    """Input and output; None for a server that gives no counts."""
    cached: int = 0
    headers: dict[str, str] = field(default_factory=dict)

    def body(self, api: str) -> dict[str, Any]:
        forms = {"openai": self._responses, "openai-chat": self._chat, "anthropic": self._anthropic}
        return (forms | {"ollama": self._ollama})[api]()

    def events(self, api: str) -> list[Any]:
        return events_of(api, self.body(api))

    def _chat(self) -> dict[str, Any]:
        message: dict[str, Any] = {"role": "assistant", "content": self.text or None}
        if self.thinking:
            message["reasoning_content"] = self.thinking
        if self.calls:
            message["tool_calls"] = [
                {"id": call.id, "type": "function", "function": {"name": call.tool, "arguments": call.as_string}}
                for call in self.calls
            ]
        finish = "length" if self.cut_off else "tool_calls" if self.calls else "stop"
        usage = self.tokens and {
            "prompt_tokens": self.tokens[0],
            "completion_tokens": self.tokens[1],
            "total_tokens": sum(self.tokens),
            "prompt_tokens_details": {"cached_tokens": self.cached},
        }
        choices = [{"index": 0, "message": message, "finish_reason": finish}]
        return {"id": "c", "object": "chat.completion", "created": 1, "model": "m", "choices": choices, "usage": usage}

    def _responses(self) -> dict[str, Any]:
        output: list[dict[str, Any]] = []
        if self.thinking:
            summary = [{"type": "summary_text", "text": self.thinking}]
            output.append({"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": "sealed"})
        if self.text:
            parts = [{"type": "output_text", "text": self.text, "annotations": []}]
            output.append(
                {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": parts}
            )
        output += [
            {"type": "function_call", "id": f"fc_{at}", "call_id": c.id, "name": c.tool, "arguments": c.as_string}
            for at, c in enumerate(self.calls)
        ]
        return {
            "id": "resp_1",
            "object": "response",
            "created_at": 1.0,
            "model": "m",
            "status": "incomplete" if self.cut_off else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if self.cut_off else None,
            "error": None,
            "output": output,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": self.tokens
            and {
                "input_tokens": self.tokens[0],
                "input_tokens_details": {"cached_tokens": self.cached, "cache_write_tokens": 0},
                "output_tokens": self.tokens[1],
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": sum(self.tokens),
            },
        }

    def _anthropic(self) -> dict[str, Any]:
        content: list[dict[str, Any]] = []
        if self.thinking:
            content.append({"type": "thinking", "thinking": self.thinking, "signature": "sealed"})
        if self.text:
            content.append({"type": "text", "text": self.text})
        content += [{"type": "tool_use", "id": c.id, "name": c.tool, "input": c.arguments} for c in self.calls]
        return {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "model": "m",
            "content": content,
            "stop_reason": "max_tokens" if self.cut_off else "tool_use" if self.calls else "end_turn",
            "usage": self.tokens
            and {
                "input_tokens": self.tokens[0] - self.cached,
                "cache_read_input_tokens": self.cached,
                "output_tokens": self.tokens[1],
            },
        }

    def _ollama(self) -> dict[str, Any]:
        message: dict[str, Any] = {"role": "assistant", "content": self.text}
        if self.thinking:
            message["thinking"] = self.thinking
        if self.calls:
            message["tool_calls"] = [{"function": {"name": c.tool, "arguments": c.arguments}} for c in self.calls]
        counts = {"prompt_eval_count": self.tokens[0], "eval_count": self.tokens[1]} if self.tokens else {}
        reason = "length" if self.cut_off else "stop"
        return {"model": "m", "message": message, "done": True, "done_reason": reason} | counts


Response = Say | Raw | Stream | Drip | Hangup


class MockServer:
    """Each request takes the next scripted response. Once they run out it gets `default`, which at first is a 400."""

    def __init__(self) -> None:
        self.requests: list[Request] = []
        self.default: Response | Callable[[Request], Response] = Raw({"error": "The script has run out."}, 400)
        self._script: deque[Response | Callable[[Request], Response]] = deque()
        self._lock = threading.Lock()
        self._server = _Server(self)
        self._thread = threading.Thread(target=self._server.serve_forever, args=(0.005,), daemon=True)

    @property
    def url(self) -> str:
        """A base URL that suits every adapter."""
        return f"http://127.0.0.1:{self._server.server_port}/v1"

    @property
    def env(self) -> dict[str, str]:
        """The variables that point every provider here."""
        return dict.fromkeys(("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "OLLAMA_HOST"), self.url)

    def script(self, *responses: Response | Callable[[Request], Response]) -> None:
        """Add responses, or functions from the request to a response."""
        self._script.extend(responses)

    def respond(self, request: Request) -> Response:
        with self._lock:
            self.requests.append(request)
            response = self._script.popleft() if self._script else self.default
        return response(request) if callable(response) else response

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._thread.join()
        for connection in list(self._server.connections):
            with suppress(OSError):
                connection.shutdown(SHUT_RDWR)
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, mock: MockServer) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.mock = mock
        self.connections: set[Any] = set()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        # Clients are cancelled and killed on purpose.
        with suppress(ConnectionError):
            super().handle()
        self.server.connections.discard(self.connection)

    def do_POST(self) -> None:
        content = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = json.loads(content.decode(), parse_constant=_refuse) if content else None
        request = Request(self.command, self.path, headers, body, self.client_address[1])
        response = self.server.mock.respond(request)
        if isinstance(response, Say) and body.get("stream"):
            response = Stream(response.events(request.api), headers=response.headers)
        if isinstance(response, Stream):
            self._stream(response, request.api)
            return
        if isinstance(response, Say):
            response = Raw(response.body(request.api), headers=response.headers)
        if isinstance(response, Raw):
            content = response.body if isinstance(response.body, bytes) else json.dumps(response.body).encode()
            self._start(response.status, {"content-length": str(len(content))} | response.headers)
            self.wfile.write(content)
            return
        self.close_connection = True
        if isinstance(response, Drip):
            self._start(200, {"content-length": "1000"})
            self.wfile.write(b" ")
            response.started.set()
            with suppress(ConnectionError):
                self.rfile.read(1)
            response.dropped.set()

    def do_GET(self) -> None:
        self.do_POST()

    def _stream(self, stream: Stream, api: str | None) -> None:
        kind = "application/x-ndjson" if api == "ollama" else "text/event-stream"
        self._start(200, {"content-type": kind, "transfer-encoding": "chunked"} | stream.headers)
        for event in stream.events:
            if isinstance(event, threading.Event):
                event.wait(60)
                continue
            data = encoded(api, event)
            for at in range(0, len(data), stream.chunk):
                chunk = data[at : at + stream.chunk]
                self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        if stream.hang_up:
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")

    def _start(self, status: int, headers: dict[str, str]) -> None:
        self.send_response_only(status)
        for name, value in ({"content-type": "application/json"} | headers).items():
            self.send_header(name, value)
        self.end_headers()


def _refuse(constant: str) -> None:
    raise ValueError(f"The request holds {constant}, which is not JSON.")
