"""The keyword index: BM25 over each owner's postings. A posting records that one memory contains one term.

The full-text indexes of SQLite and PostgreSQL are not used. They split words differently from each other, rank by the
memories of all owners, and keep the words of deleted rows.
"""

import hashlib
import math
import struct
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import ARRAY, Connection, bindparam, case, cast, delete, func, insert, select, union_all

from surefoot.memory import terms
from surefoot.storage.database.engine import is_sqlite, upsert
from surefoot.storage.database.tables import memories, postings, unexpired, vocabulary

MAX_QUERY_CHARACTERS = 20_000
_MAX_QUERY_TERMS = 4_000
# These four bound a search's work, however many memories share its words.
_MOST_POSTINGS = 20_000
_MOST_RARE_TERMS = 200
_MOST_COMMON_TERMS = 4
_CANDIDATES = 200
_SHARE_OF_BEST = 0.2
_K1, _B = 1.2, 0.75


class Entry(NamedTuple):
    memory: int
    terms: bytes
    expires_at: datetime | None


def pack(text: str) -> bytes:
    """The hashes of a text's terms, packed for the `terms` column."""
    codes = _codes(terms.of_memory(text))
    return struct.pack(f"<{len(codes)}q", *codes)


def add(connection: Connection, owner: int, entries: Sequence[Entry]) -> None:
    if rows := _postings(owner, entries):
        if is_sqlite(connection):
            connection.execute(insert(postings), rows)
        else:
            # Insert all rows in one statement, because a memory can have thousands of terms and each statement is slow.
            arrays = [cast([row[column.name] for row in rows], ARRAY(column.type)) for column in postings.c]
            connection.execute(insert(postings).from_select(postings.c.keys(), select(*map(func.unnest, arrays))))
        _count(connection, owner, Counter(term for entry in entries for term in _unpack(entry.terms)))


def remove(connection: Connection, owner: int, entries: Sequence[Entry]) -> None:
    if rows := _postings(owner, entries):
        connection.execute(
            delete(postings).where(*(part == bindparam(part.name) for part in postings.primary_key)), rows
        )
        uses = Counter(term for entry in entries for term in _unpack(entry.terms))
        _count(connection, owner, {term: -count for term, count in uses.items()})
        unused = delete(vocabulary).filter_by(owner=owner, term=bindparam("code"), uses=0)
        connection.execute(unused, [{"code": term} for term in uses])


def remove_all(connection: Connection, owner: int) -> None:
    for table in (postings, vocabulary):
        connection.execute(delete(table).filter_by(owner=owner))


def search(connection: Connection, owner: int, size: int, query: str, limit: int) -> list[int]:
    """The numbers of the memories that share terms with the query, best first. `size` is how many the owner has."""
    words = terms.of_query(query[:MAX_QUERY_CHARACTERS])[:_MAX_QUERY_TERMS]
    asked = dict(zip(_codes(words), map(terms.strength, words), strict=True))
    known = (
        select(vocabulary.c.term, vocabulary.c.uses).filter_by(owner=owner).where(vocabulary.c.term.in_(list(asked)))
    )
    counted = dict(connection.execute(known).all())
    uses = {term: counted[term] for term in asked if term in counted}
    if not uses:
        return []
    weights = {
        term: asked[term] * math.log1p((max(size - count, 0) + 0.5) / (count + 0.5)) for term, count in uses.items()
    }
    numbers = _candidates(connection, owner, uses, weights, max(limit, _CANDIDATES))
    found = connection.execute(select(memories.c.number, memories.c.terms).where(memories.c.number.in_(numbers)))
    return _ranked({number: _unpack(packed) for number, packed in found}, weights)[:limit]


def _candidates(
    connection: Connection, owner: int, uses: dict[int, int], weights: dict[int, float], limit: int
) -> Sequence[int]:
    """Reads all postings of the rarest terms. The rest of the budget goes to the newest postings of a few more."""
    by_rarity = sorted(uses, key=uses.__getitem__)
    rare, room = [], _MOST_POSTINGS
    for term in by_rarity[:_MOST_RARE_TERMS]:
        if uses[term] <= room:
            rare.append(term)
            room -= uses[term]
    common = by_rarity[len(rare) :][:_MOST_COMMON_TERMS]
    live = select(postings.c.memory, postings.c.term).filter_by(owner=owner).where(unexpired(postings))
    newest = live.order_by(postings.c.memory.desc()).limit(max(room // _MOST_COMMON_TERMS, limit))
    read = union_all(
        live.where(postings.c.term.in_(rare)), *(select(newest.filter_by(term=term).subquery()) for term in common)
    ).subquery()
    # Integer sums do not depend on order, so equal matches tie exactly and the newer memory comes first.
    score = func.sum(case({term: math.ceil(weights[term] * 1000) for term in rare + common}, value=read.c.term))
    best = select(read.c.memory).group_by(read.c.memory).order_by(score.desc(), read.c.memory.desc()).limit(limit)
    return connection.scalars(best).all()


def _ranked(candidates: dict[int, tuple[int, ...]], weights: dict[int, float]) -> list[int]:
    if not candidates:
        return []
    usual_length = sum(map(len, candidates.values())) / len(candidates)
    matched = {number: math.fsum(weights.get(term, 0) for term in held) for number, held in candidates.items()}
    least = _SHARE_OF_BEST * max(matched.values())

    def score(number: int) -> tuple[float, int]:
        return matched[number] / (1 + _K1 * (1 - _B + _B * len(candidates[number]) / usual_length)), number

    return sorted((number for number in candidates if matched[number] >= least), key=score, reverse=True)


def _postings(owner: int, entries: Sequence[Entry]) -> list[dict[str, object]]:
    return [
        {"owner": owner, "term": term, "memory": entry.memory, "expires_at": entry.expires_at}
        for entry in entries
        for term in _unpack(entry.terms)
    ]


def _count(connection: Connection, owner: int, changes: dict[int, int]) -> None:
    new = upsert(connection, vocabulary)
    connection.execute(
        new.on_conflict_do_update(
            index_elements=["owner", "term"], set_={"uses": vocabulary.c.uses + new.excluded.uses}
        ),
        [{"owner": owner, "term": term, "uses": change} for term, change in changes.items()],
    )


def _codes(found: Iterable[str]) -> list[int]:
    return [int.from_bytes(hashlib.blake2b(term.encode(), digest_size=8).digest(), signed=True) for term in found]


def _unpack(packed: bytes) -> tuple[int, ...]:
    return struct.unpack(f"<{len(packed) // 8}q", packed)
