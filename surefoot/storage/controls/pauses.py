"""The table of pauses."""

from dataclasses import dataclass

from sqlalchemy import delete, select

from surefoot.core.base import digest
from surefoot.core.controls import Pause
from surefoot.storage.database.engine import Database, upsert
from surefoot.storage.database.tables import pauses


@dataclass(frozen=True)
class PauseTable:
    database: Database
    space: str

    def all(self) -> list[Pause]:
        with self.database.reading() as connection:
            rows = connection.scalars(select(pauses.c.pause).where(pauses.c.space == self.space))
            return sorted(map(Pause.model_validate_json, rows), key=lambda pause: pause.since)

    def add(self, pause: Pause) -> Pause:
        """If the same writes are paused already, that pause stays, and is returned."""
        with self.database.writing() as connection:
            row = {"space": self.space, "target": _key(pause), "pause": pause.model_dump_json()}
            new = upsert(connection, pauses).values(row)
            kept = new.on_conflict_do_update(index_elements=["space", "target"], set_={"pause": pauses.c.pause})
            return Pause.model_validate_json(connection.execute(kept.returning(pauses.c.pause)).scalar_one())

    def remove(self, target: Pause) -> Pause | None:
        with self.database.writing() as connection:
            row = delete(pauses).where(pauses.c.space == self.space, pauses.c.target == _key(target))
            removed = connection.scalar(row.returning(pauses.c.pause))
        return Pause.model_validate_json(removed) if removed else None


def _key(target: Pause) -> str:
    return digest(target.agent, target.tool, target.tenant)
