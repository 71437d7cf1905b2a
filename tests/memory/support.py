import contextlib
import json
import re
import threading
import zlib
from datetime import UTC, datetime, timedelta
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from random import Random

from sqlalchemy import func, select

from surefoot.core.memory import Lesson, Owner
from surefoot.storage.database.engine import Database
from surefoot.storage.database.tables import metadata

BUYER = Owner(agent="shop", user="buyer")
SELLER = Owner(agent="shop", user="seller")
MODEL = "Xenova/all-MiniLM-L6-v2"
MOCK = "openai:mock"

_SYNONYMS = {"dog": "puppy", "hound": "puppy", "car": "automobile"}


def lesson(key, text, **fields):
    return Lesson(**{"kind": "fact", "source": "a test", "writer": "run-1"} | fields, key=key, text=text)


def in_days(days):
    return datetime.now(UTC) + timedelta(days=days)


def recalled(store, query, owner=BUYER, limit=10):
    return [memory.key for memory in store.recall(owner, query, limit)]


def row_counts(url):
    with contextlib.closing(Database(url)) as database, database.reading() as connection:
        return {
            name: connection.scalar(select(func.count()).select_from(metadata.tables[f"surefoot_{name}"]))
            for name in ("owners", "memories", "vocabulary", "postings", "sketches", "vectors")
        }


class MockEmbeddings(ThreadingHTTPServer):
    """OpenAI's `/embeddings`. A text's vector is the sum of a random one for each word, and synonyms share theirs."""

    daemon_threads = False

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.dimensions = 250
        self.bias = 0.0
        self.requests = []
        self.intercept = lambda texts: None
        """May give a status and a body to send instead."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01]).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def vector(self, model, text):
        words = [_SYNONYMS.get(word, word) for word in re.findall(r"\w+", text.lower())] or [""]
        vectors = [_random_vector(f"{model} {word}", self.dimensions) for word in words]
        return [sum(values) / len(words) ** 0.5 + self.bias for values in zip(*vectors, strict=True)]


@cache
def _random_vector(seed, dimensions):
    random = Random(zlib.crc32(seed.encode()))
    return [random.gauss() for _ in range(dimensions)]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append({"path": self.path, "authorization": self.headers["authorization"], **asked})
        status, reply = self.server.intercept(asked["input"]) or (200, self._embedded(asked))
        body = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def _embedded(self, asked):
        vectors = [self.server.vector(asked["model"], text) for text in asked["input"]]
        return {"data": [{"index": at, "embedding": vector} for at, vector in enumerate(vectors)][::-1]}

    def log_message(self, *_):
        pass
