"""A real HTTP server on loopback that takes webhooks."""

import base64
import contextlib
import json
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

SECRET = "whsec_" + base64.b64encode(bytes(range(32))).decode()
HANG = "hang"


class Post(NamedTuple):
    headers: dict[str, str]
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Receiver(ThreadingHTTPServer):
    """`replies` maps a path to its next statuses, in place of 200. HANG says nothing until `release` is set."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.posts: dict[str, list[Post]] = defaultdict(list)
        self.replies: dict[str, list[int | str]] = defaultdict(list)
        self.retry_after: str | None = None
        self.release = threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.release.set()
        self.shutdown()
        self.server_close()

    @property
    def events(self):
        return [post.json for post in self.posts["/hook"]]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        reply = server.replies[self.path].pop(0) if server.replies[self.path] else 200
        server.posts[self.path].append(Post(dict(self.headers), body))
        if reply == HANG:
            server.release.wait()
        with contextlib.suppress(OSError):
            self.send_response(200 if reply == HANG else reply)
            self.send_header("Location", "/elsewhere")
            if server.retry_after:
                self.send_header("Retry-After", server.retry_after)
            self.end_headers()

    def log_message(self, *_):
        pass
