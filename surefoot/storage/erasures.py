"""The table of erasures: the plan of each that is not complete, and the audit lines that each leaves."""

from datetime import datetime
from typing import NamedTuple

from sqlalchemy import insert, select, update

from surefoot.core.messages import ERASED
from surefoot.storage.database.engine import Database
from surefoot.storage.database.tables import cap_shares, erasures

_BATCH = 1000


class Unfinished(NamedTuple):
    id: str
    at: datetime
    plan: bytes


class ErasureRows:
    def __init__(self, database: Database, space: str) -> None:
        self._database = database
        self._space = space

    def begin(self, subject: str, erasure: Unfinished, audit: bytes) -> None:
        with self._database.writing() as connection:
            row = erasure._asdict() | {"space": self._space, "subject": subject, "audit": audit}
            connection.execute(insert(erasures).values(row))

    def unfinished(self, subject: str) -> list[Unfinished]:
        query = select(erasures.c.id, erasures.c.at, erasures.c.plan).filter_by(space=self._space, subject=subject)
        with self._database.reading() as connection:
            return [Unfinished(*row) for row in connection.execute(query)]

    def finish(self, id: str, runs: list[str]) -> None:
        """Drop the plan and the subject. A share of a cap still counts, but no longer names its run."""
        with self._database.writing() as connection:
            for start in range(0, len(runs), _BATCH):
                theirs = cap_shares.c.run.in_(runs[start : start + _BATCH])
                connection.execute(update(cap_shares).where(theirs).values(run=ERASED))
            connection.execute(update(erasures).filter_by(id=id).values(subject=None, plan=None))

    def audits(self) -> list[bytes]:
        query = select(erasures.c.audit).filter_by(space=self._space).order_by(erasures.c.at)
        with self._database.reading() as connection:
            return list(connection.scalars(query))
