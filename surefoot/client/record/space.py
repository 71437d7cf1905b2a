"""The part of the database that records one scope of one Temporal namespace."""

import hashlib
from collections import OrderedDict
from collections.abc import Callable
from typing import TYPE_CHECKING, Self, TypeVar

from sqlalchemy import Connection, select
from temporalio.client import Client as Temporal

from surefoot.storage.database.engine import upsert
from surefoot.storage.database.record_tables import records
from surefoot.storage.payloads import namespace_of, store_of
from surefoot.storage.store import Store

if TYPE_CHECKING:
    from surefoot.client.record.derived import Derived

T = TypeVar("T")

_READ_SECONDS = 30.0
_WRITE_SECONDS = 120.0


class Space:
    def __init__(self, store: Store, namespace: str, scope: str) -> None:
        self.database, self.keys = store.database, store.keys
        self.namespace, self.scope = namespace, scope
        self.number = int.from_bytes(hashlib.sha256(f"{namespace}/{scope}".encode()).digest()[:8], signed=True)
        self.derived: OrderedDict[int, Derived] = OrderedDict()
        """What was derived for the open runs that were written last, so that a write folds only its new entries."""

    @classmethod
    async def of(cls, temporal: Temporal, scope: str, store: Store | None = None) -> Self:
        return cls(store or store_of(temporal), await namespace_of(temporal), scope)

    async def read(self, query: Callable[[Connection], T]) -> T:
        return await self.database.read(query, _READ_SECONDS)

    async def write(self, change: Callable[[Connection], T]) -> T:
        def work() -> T:
            try:
                with self.database.writing() as connection:
                    return change(connection)
            except BaseException:
                self.derived.clear()  # It may be ahead of the database now.
                raise

        return await self.database.in_thread(work, _WRITE_SECONDS)

    async def register(self) -> None:
        """Say that this database holds the record. A client whose database lacks this row does not write to it."""
        row = {"space": self.number, "namespace": self.namespace, "scope": self.scope}
        if not await self.is_registered():
            await self.write(lambda db: db.execute(upsert(db, records).values(row).on_conflict_do_nothing()))

    async def is_registered(self) -> bool:
        return await self.read(lambda db: db.scalar(select(records.c.space).filter_by(space=self.number)) is not None)

    def digest(self, text: str) -> int:
        """What stands for the text in a column that is searched. With a key, it gives nothing away."""
        return self.digests(text)[0]

    def digests(self, text: str) -> list[int]:
        """The digest under each key, the present one first, and under none."""
        data = f"{self.namespace} {text}".encode(errors="replace")
        return [int.from_bytes(each[:8], signed=True) for each in self.keys.digests(data)]
