"""Semantic search. Memories are embedded after they are written, and search is skipped while the embedder is down."""

import contextlib
import itertools
import math
import statistics
import threading
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import structlog
from sqlalchemy import select

from surefoot.core.base import digest
from surefoot.core.errors import SurefootError
from surefoot.core.memory import MAX_MEMORY_CHARACTERS
from surefoot.memory import rows, vectors
from surefoot.memory.embedders import Embedder, Refused
from surefoot.memory.terms import CJK
from surefoot.storage.database.engine import Database
from surefoot.storage.database.tables import memories, owners, unexpired

_ENGLISH = (
    "How deep should tulip bulbs be planted?",
    "The violin was restrung before the concert.",
    "Explain why glaciers look blue.",
    "chess: She opens with the queen's pawn.",
    "The printer on the second floor jams on thick paper.",
    "Find a recipe for lentil soup.",
)
_CHINESE = (
    "郁金香的球根应该种多深",
    "音乐会之前小提琴换了新的弦。",
    "请解释冰川为什么是蓝色的。",
    "象棋: 她开局的时候总是先走中间的兵。",
    "二楼的打印机一用厚纸就会卡住。",
    "帮我找一个做扁豆汤的方法。",
)
PROBES = _ENGLISH + _CHINESE
# The threshold is at this fraction of the distance from the similarity of unrelated texts to 1.
_MARGIN = 0.3
BATCH = 16
PAUSE_SECONDS = 30.0

log = structlog.get_logger("surefoot")


class Calibration(NamedTuple):
    """How similar a model rates unrelated texts. Recall ignores matches that are not well above that.

    No fixed threshold works. Some models rate unrelated sentences near 0 and others above 0.7, and a model that knows
    only English rates all Chinese texts as similar.
    """

    model: int
    """Identifies the model. Only vectors with the same value here can be compared."""
    dimensions: int
    usual_floor: float
    cjk_floor: float

    def floor(self, query: str) -> float:
        """The similarity that a memory must exceed to count as a match for this query."""
        # A Chinese, Japanese or Korean character carries about as much meaning as three letters.
        share = 3 * sum(map(len, CJK.findall(query))) / len(query)
        return self.cjk_floor if share >= 1 else self.usual_floor


def calibrate(name: str, probes: Sequence[vectors.Vector]) -> Calibration:
    """`probes` holds the model's vectors for the texts in `PROBES`."""
    dimensions = len(probes[0])
    english, chinese = probes[: len(_ENGLISH)], probes[len(_ENGLISH) :]
    return Calibration(int(digest(name, dimensions)[:15], 16), dimensions, _floor(english), _floor(chinese))


def _floor(unrelated_texts: Sequence[vectors.Vector]) -> float:
    unrelated = statistics.fmean(itertools.starmap(vectors.similarity, itertools.combinations(unrelated_texts, 2)))
    return unrelated + _MARGIN * (1 - unrelated)


class SemanticIndex:
    """Owners and memories are identified by the `number` of their rows."""

    def __init__(self, database: Database, embedder: Embedder) -> None:
        self._database = database
        self._embedder = embedder
        self._calibration: Calibration | None = None
        self._failed_at = -math.inf
        self._lock = threading.Lock()
        self._waiting: dict[int, None] = {}
        self._thread: threading.Thread | None = None
        self._closed = False

    def search(self, owner: int, query: str, limit: int) -> list[int]:
        """The memories nearest in meaning, best first. Nothing, with a warning, if the embedder fails."""
        if self._paused():
            return []
        with self._tolerating_failure():
            calibration = self._calibrated()
            # Embed one batch now, so that a new memory is found at once and a short-lived process makes progress.
            if self._embed_batch(owner, calibration):
                self.embed_later(owner)
            query = query[:MAX_MEMORY_CHARACTERS]
            [vector] = self._embed([query], calibration)
            with self._database.reading() as connection:
                return vectors.search(connection, owner, calibration.model, vector, calibration.floor(query), limit)
        return []

    def embed_later(self, owner: int) -> None:
        """Embed the owner's new memories in a background thread. After a failure, the next call tries again."""
        with self._lock:
            self._waiting[owner] = None
            if self._thread is None and not self._closed:
                self._thread = threading.Thread(target=self._work, name="surefoot-embeddings")
                self._thread.start()

    def close(self) -> None:
        with self._lock:
            self._closed, thread = True, self._thread
        if thread:
            thread.join()
        self._embedder.close()

    def _work(self) -> None:
        while (owner := self._next()) is not None:
            with self._tolerating_failure():
                if self._embed_batch(owner, self._calibrated()):
                    self.embed_later(owner)

    def _next(self) -> int | None:
        with self._lock:
            # Stop when the process exits, even with work left. A daemon thread could crash if killed in native code.
            exiting = not threading.main_thread().is_alive()
            if exiting or self._closed or self._paused() or not self._waiting:
                self._thread = None
                return None
            owner = next(iter(self._waiting))
            del self._waiting[owner]
            return owner

    def _embed_batch(self, owner: int, calibration: Calibration) -> bool:
        """Embed the oldest memories that lack a vector. True if there may be more."""
        with self._database.reading() as connection:
            through = vectors.embedded_through(connection, owner, calibration.model)
            lacking = select(memories.c.number, memories.c.key, memories.c.text).filter_by(owner=owner)
            lacking = lacking.where(memories.c.number > through, unexpired(memories)).order_by(memories.c.number)
            texts = {row.number: rows.wording(row.key, row.text) for row in connection.execute(lacking.limit(BATCH))}
        if not texts:
            return False
        embedded = dict(zip(texts, self._embed_memories(list(texts.values()), calibration), strict=True))
        with self._database.writing() as connection:
            # Since the read above, some memories may have been deleted, or embedded by another thread or process.
            connection.execute(select(owners.c.number).filter_by(number=owner).with_for_update())
            through = vectors.embedded_through(connection, owner, calibration.model)
            left = select(memories.c.number, memories.c.expires_at).where(
                memories.c.number.in_([number for number in texts if number > through])
            )
            entries = [vectors.Entry(number, embedded[number], expiry) for number, expiry in connection.execute(left)]
            vectors.add(connection, owner, calibration.model, entries)
        return len(texts) == BATCH

    def _embed_memories(self, texts: list[str], calibration: Calibration) -> list[vectors.Vector]:
        try:
            return self._embed(texts, calibration)
        except Refused as error:
            if len(texts) > 1:
                return [vector for text in texts for vector in self._embed_memories([text], calibration)]
            # If a known good text is refused too, the embedder is at fault. This raises, and the memory is retried.
            self._embed(PROBES[:1], calibration)
            log.warning("One memory cannot be embedded, so only keywords will find it.", cause=str(error))
            # A zero vector matches no query. Without any vector, this memory would block all later ones.
            return [[0.0] * calibration.dimensions]

    def _embed(self, texts: Sequence[str], calibration: Calibration | None) -> list[vectors.Vector]:
        found = self._embedder.embed(texts)
        sizes = set(map(len, found)) | ({calibration.dimensions} if calibration else set())
        if len(found) != len(texts) or len(sizes) != 1 or not all(0 < math.hypot(*one) < math.inf for one in found):
            self._calibration = None
            raise SurefootError(f"{self._embedder.name} did not give one usable vector of one size for each text.")
        return [vectors.unit(vector) for vector in found]

    def _calibrated(self) -> Calibration:
        calibration = self._calibration or calibrate(self._embedder.name, self._embed(PROBES, None))
        self._calibration = calibration
        return calibration

    def _paused(self) -> bool:
        return time.monotonic() < self._failed_at + PAUSE_SECONDS

    @contextlib.contextmanager
    def _tolerating_failure(self) -> Iterator[None]:
        try:
            yield
        except SurefootError as error:
            log.warning("Embeddings failed, so recall uses keywords alone for now.", cause=str(error))
            # Pause, so that each recall need not wait for a timeout. One refused text is no reason to pause.
            if not (isinstance(error, Refused) and self._calibration):
                self._failed_at = time.monotonic()
