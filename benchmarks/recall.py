"""How often recall finds the memory that answers a paraphrased question, and how long it takes among many memories.

Hit rates are measured on the questions' own memories and a little filler, all embedded by the real model. Many English
and Chinese memories say the same thing, so the store holds one language's memories at a time.

The owner's memory is then filled up, and recall is timed. That later filler has random vectors, since embedding it
would take many minutes. A search reads every sketch whatever it holds, so they cost it the same. Queries always go
through the model.
"""

import argparse
import itertools
import os
import platform
import random
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy
from sqlalchemy import select

from surefoot.core.memory import Memory, Owner
from surefoot.memory import rows, vectors
from surefoot.memory.embedders import Embedder, named_embedder
from surefoot.memory.semantic import PROBES, calibrate
from surefoot.memory.store import SqlMemory
from surefoot.memory.terms import CJK
from surefoot.storage.database.engine import Database
from surefoot.storage.database.tables import memories
from tests import postgres

OWNER = Owner(agent="benchmark", user="one")
LIMIT = 5
EMBEDDED_FILLER = 1000
_FOUND = ("first", f"in top {LIMIT}")
COLUMNS = [f"{group}: {each}" for group in ("English", "Chinese") for each in (*_FOUND, "nothing for unrelated")]
COLUMNS += [f"Across: {each}" for each in _FOUND]

_THINGS = "order invoice refund parcel ticket payment booking report backup deploy contract quote shipment licence"
_EVENTS = "approved delayed cancelled reopened checked escalated archived corrected merged split signed disputed"
_TEAMS = "finance support warehouse legal sales platform security billing travel research"
_PLACES = "Leeds Porto Osaka Denver Lagos Tallinn Quito Perth Pune Lyon Gdansk Tunis Cork Bergen Austin Hanoi"
_CAUSES = (
    "the customer asked for a change|the address was incomplete|the total did not match|a server was restarted|"
    "the supplier sent a new price|the manager was away|a meeting ran late|the card was declined|stock ran out"
)


class Question(NamedTuple):
    text: str
    key: str | None = None
    answer: str = ""


def language(text: str) -> str:
    return "Chinese" if CJK.search(text) else "English"


def read_questions() -> list[Question]:
    def fields(file: str) -> list[list[str]]:
        lines = Path(__file__).with_name(file).read_text(encoding="utf-8").splitlines()
        return [line.split(" | ") for line in lines if not line.startswith("#")]

    questions = [Question(text, *memory) for *memory, text in fields("recall_questions.txt")]
    answers = {question.key: question.answer for question in questions}
    return questions + [Question(text, key, answers[key]) for key, text in fields("recall_across.txt")]


def filler(seed: int) -> Iterator[tuple[str, str]]:
    """Keys and texts from a small vocabulary, so that thousands of memories share each word. A tenth are Chinese."""
    pick = random.Random(seed).choice
    for number in itertools.count(100_000):
        if number % 10:
            thing, event, team, place = (pick(words.split()) for words in (_THINGS, _EVENTS, _TEAMS, _PLACES))
            yield f"{thing} {number}", f"Was {event} by {team} in {place} because {pick(_CAUSES.split('|'))}."
        else:
            team, event = pick(["财务部", "客服", "仓库", "供应商"]), pick(["取消", "批准", "推迟", "核对"])
            yield (
                f"{pick(['订单', '发票', '合同', '包裹'])} {number}",
                f"{team}在{pick(['上海', '成都'])}{event}了申请。",
            )


def load(database: Database, texts: list[tuple[str, str]], model: Embedder, *, real_vectors: bool) -> None:
    """Writes the rows that `remember` would, but thousands to a transaction."""
    calibration = calibrate(model.name, [vectors.unit(probe) for probe in model.embed(PROBES)])
    noise = numpy.random.default_rng(0)
    common = {"kind": "fact", "source": "filler", "writer": "benchmark", "written_at": datetime.now(UTC), "version": 1}
    for start in range(0, len(texts), 5000):
        batch = texts[start : start + 5000]
        if real_vectors:
            embedded = numpy.array(model.embed([rows.wording(*pair) for pair in batch]))
        else:
            embedded = noise.standard_normal((len(batch), calibration.dimensions))
        embedded = embedded / numpy.linalg.norm(embedded, axis=1, keepdims=True)
        new = [Memory.model_validate(common | dict(OWNER, id=key, key=key, text=text)) for key, text in batch]
        with database.writing() as connection:
            owner = rows.enrol(connection, OWNER)
            through = vectors.embedded_through(connection, owner, calibration.model)
            rows.add(connection, owner, new)
            added = select(memories.c.key, memories.c.number).where(memories.c.number > through)
            numbers = dict(connection.execute(added).all())
            entries = [
                vectors.Entry(numbers[memory.key], vector, None)
                for memory, vector in zip(new, embedded.tolist(), strict=True)
            ]
            vectors.add(connection, owner, calibration.model, entries)


def outcomes(store: SqlMemory, questions: list[Question]) -> Iterator[tuple[str, bool]]:
    """Each column of the table that a question counts in, and whether recall got it right."""
    for question in questions:
        keys = [memory.key for memory in store.recall(OWNER, question.text, LIMIT)]
        asked_in = language(question.text)
        if question.key is None:
            yield f"{asked_in}: nothing for unrelated", not keys
        else:
            group = asked_in if asked_in == language(question.answer) else "Across"
            yield f"{group}: first", keys[:1] == [question.key]
            yield f"{group}: in top {LIMIT}", question.key in keys


def hit_rates(
    database: Database, stores: dict[str, SqlMemory], model: Embedder, questions: list[Question]
) -> dict[str, list[str]]:
    results: dict[tuple[str, str], list[bool]] = defaultdict(list)
    for held in ("English", "Chinese"):
        asked = [question for question in questions if language(question.answer or question.text) == held]
        texts = {question.key: question.answer for question in asked if question.key}
        load(database, list(texts.items()), model, real_vectors=True)
        for mode, store in stores.items():
            for column, right in outcomes(store, asked):
                results[mode, column].append(right)
        for key in texts:
            stores["keywords"].forget(OWNER, key)
    return {mode: [f"{sum(results[mode, each])}/{len(results[mode, each])}" for each in COLUMNS] for mode in stores}


def timings(store: SqlMemory, questions: list[Question]) -> list[str]:
    sentences = [text for _, text in itertools.islice(filler(seed=1), 20)]
    goals = [" ".join(sentences + [question.text for question in questions[start::2]]) for start in range(10)]
    cells = []
    for queries in ([question.text for question in questions], sentences, goals):
        taken = []
        for query in queries:
            started = time.perf_counter()
            store.recall(OWNER, query, LIMIT)
            taken.append((time.perf_counter() - started) * 1000)
        cells.append(f"{statistics.median(taken):.0f} / {max(taken):.0f}")
    return cells


def measure(name: str, url: str, size: int, embeddings: str) -> tuple[list[list[str]], list[list[str]]]:
    questions, model, more = read_questions(), named_embedder(embeddings), filler(seed=0)
    texts = list(itertools.islice(more, EMBEDDED_FILLER))
    with (
        closing(Database(url)) as database,
        closing(SqlMemory(Database(url), None)) as plain,
        closing(SqlMemory(Database(url), model)) as embedding,
    ):
        stores = {"keywords": plain, embeddings: embedding}
        load(database, texts, model, real_vectors=True)
        hits = [[name, mode, *cells] for mode, cells in hit_rates(database, stores, model, questions).items()]
        load(database, list(itertools.islice(more, max(size - len(texts), 0))), model, real_vectors=False)
        return hits, [[name, mode, *timings(store, questions)] for mode, store in stores.items()]


def print_table(title: str, headings: list[str], lines: list[list[str]]) -> None:
    print(f"\n{title}\n")
    for cells in (["Database", "Recall", *headings], ["---"] * (len(headings) + 2), *lines):
        print(f"| {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memories", type=int, default=100_000, help="how many to time recall among")
    parser.add_argument("--embeddings", default="local", help="the model, as in SUREFOOT_EMBEDDINGS")
    arguments = parser.parse_args()
    size, embeddings = arguments.memories, arguments.embeddings
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        hits, times = measure("SQLite", f"sqlite:///{folder}/recall.db", size, embeddings)
    with postgres.running() as server:
        more_hits, more_times = measure("PostgreSQL", server.create_database(), size, embeddings)
    print_table(f"Hits, among {EMBEDDED_FILLER:,} other memories", COLUMNS, hits + more_hits)
    headings = ["Questions", "Common words", "Long goals"]
    print_table(f"Milliseconds among {size:,} memories, median / slowest", headings, times + more_times)


if __name__ == "__main__":
    main()
