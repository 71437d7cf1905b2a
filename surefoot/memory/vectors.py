"""Stores vectors, and finds those nearest to a query.

Each vector has a sketch: one bit for the sign of each dimension. A search scans the owner's sketches to make a
shortlist, and ranks the shortlist by the full vectors. A graph index such as HNSW would be shared by all owners, and
would lose matches when filtered down to one owner.
"""

import functools
import heapq
import itertools
import math
import operator
import struct
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple, TypeAlias

from sqlalchemy import Connection, Float, LargeBinary, Select, cast, delete, func, insert, select

from surefoot.storage.database.columns import BITS, VECTOR
from surefoot.storage.database.engine import is_sqlite
from surefoot.storage.database.tables import memories, sketches, unexpired, vectors

Vector: TypeAlias = Sequence[float]

_SHORTLIST = 500
# On SQLite a sketch ends with its memory's number, so that a search reads one column alone.
_NUMBER = struct.Struct("<q")


class Entry(NamedTuple):
    memory: int
    vector: Vector
    expires_at: datetime | None


def unit(vector: Vector) -> Vector:
    length = math.hypot(*vector) or 1
    return [value / length for value in vector]


def similarity(one: Vector, other: Vector) -> float:
    """The dot product, where `one` has length 1. It is computed from distances, which is much faster in Python."""
    return (1 + math.hypot(*other) ** 2 - math.dist(one, other) ** 2) / 2


def embedded_through(connection: Connection, owner: int, model: int) -> int:
    """The number of the owner's newest embedded memory. Memories are embedded in order, so all older ones are too."""
    newest = select(sketches.c.memory).filter_by(owner=owner, model=model).order_by(sketches.c.memory.desc()).limit(1)
    return connection.scalar(newest) or 0


def add(connection: Connection, owner: int, model: int, entries: Sequence[Entry]) -> None:
    if not entries:
        return
    connection.execute(
        insert(vectors).values(model=model),
        [{"memory": entry.memory, "vector": _stored(connection, entry.vector)} for entry in entries],
    )
    connection.execute(
        insert(sketches).values(owner=owner, model=model),
        [
            {"memory": memory, "expires_at": expires_at, "sketch": _stored_sketch(connection, memory, vector)}
            for memory, vector, expires_at in entries
        ],
    )


def remove(connection: Connection, owner: int, numbers: Sequence[int]) -> None:
    gone = delete(vectors).where(vectors.c.memory.in_(numbers)).returning(vectors.c.model)
    for model in set(connection.scalars(gone)):
        connection.execute(delete(sketches).filter_by(owner=owner, model=model).where(sketches.c.memory.in_(numbers)))


def remove_all(connection: Connection, owner: int) -> None:
    connection.execute(delete(vectors).where(vectors.c.memory.in_(select(memories.c.number).filter_by(owner=owner))))
    connection.execute(delete(sketches).filter_by(owner=owner))


def search(connection: Connection, owner: int, model: int, query: Vector, floor: float, limit: int) -> list[int]:
    """The numbers of the memories whose similarity to the query is above the floor, nearest first."""
    live = select(sketches.c.memory).filter_by(owner=owner, model=model).where(unexpired(sketches))
    score = _score_here if is_sqlite(connection) else _score_with_pgvector
    scored = sorted(score(connection, live, model, query, max(limit, _SHORTLIST)), reverse=True)
    return [number for closeness, number in scored[:limit] if closeness > floor]


def _score_with_pgvector(
    connection: Connection, live: Select[int], model: int, query: Vector, size: int
) -> list[tuple[float, int]]:
    distance = sketches.c.sketch.op("<~>")(cast(_signs(query), BITS))
    shortlist = connection.scalars(live.order_by(distance, sketches.c.memory.desc()).limit(size)).all()
    opposite = vectors.c.vector.op("<#>", return_type=Float)(cast(_stored(connection, query), VECTOR))
    found = select(opposite, vectors.c.memory).where(vectors.c.model == model, vectors.c.memory.in_(shortlist))
    return [(-product, number) for product, number in connection.execute(found)]


def _score_here(
    connection: Connection, live: Select[int], model: int, query: Vector, size: int
) -> list[tuple[float, int]]:
    # Fetch everything as one row. The driver releases the GIL for each row, and a busy worker is slow to return it.
    end_to_end = cast(func.group_concat(sketches.c.sketch, ""), LargeBinary)
    held = connection.scalar(live.with_only_columns(end_to_end))
    if not held:
        return []
    sketch = _sketch(query)
    distances, width = _distances(sketch, held), len(sketch) + _NUMBER.size
    newest_first = reversed(range(len(distances)))
    nearest = heapq.nsmallest(size, newest_first, key=distances.__getitem__)
    shortlist = [_NUMBER.unpack_from(held, at * width + len(sketch))[0] for at in nearest]
    found = select(vectors.c.vector, vectors.c.memory).where(vectors.c.model == model, vectors.c.memory.in_(shortlist))
    layout = struct.Struct(f"<{len(query)}f")
    return [(similarity(query, layout.unpack(packed)), number) for packed, number in connection.execute(found)]


def _distances(sketch: bytes, held: bytes) -> list[int]:
    """The Hamming distance from this sketch to each of the stored sketches, which `held` concatenates.

    A loop over 100,000 sketches is too slow, so this loops over their byte positions. The bit counts at one position
    are read as one huge integer, and adding two such integers adds every pair of counts at once.
    """
    width = len(sketch) + _NUMBER.size
    count = len(held) // width
    columns = (held[at::width].translate(_differing_bits(byte)) for at, byte in enumerate(sketch))
    distances = [0] * count
    # More than 31 counts of up to 8 could overflow their byte, into the next sketch's.
    while group := [int.from_bytes(column) for column in itertools.islice(columns, 31)]:
        distances = list(map(operator.add, distances, sum(group).to_bytes(count)))
    return distances


@functools.cache
def _differing_bits(byte: int) -> bytes:
    return bytes((byte ^ other).bit_count() for other in range(256))


def _stored(connection: Connection, vector: Vector) -> bytes | str:
    if is_sqlite(connection):
        return struct.pack(f"<{len(vector)}f", *vector)
    return f"[{','.join(['%.7f'] * len(vector))}]" % tuple(vector)


def _stored_sketch(connection: Connection, memory: int, vector: Vector) -> bytes | str:
    return _sketch(vector) + _NUMBER.pack(memory) if is_sqlite(connection) else _signs(vector)


def _sketch(vector: Vector) -> bytes:
    return int(_signs(vector), 2).to_bytes(math.ceil(len(vector) / 8))


def _signs(vector: Vector) -> str:
    return "".join(["1" if value > 0 else "0" for value in vector])
