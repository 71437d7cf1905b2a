"""Deletes the stored results that no history, schedule or recorded run refers to, by mark and sweep."""

import asyncio
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial

from temporalio.service import RPCError

from surefoot.core.errors import SurefootError
from surefoot.server.connection import Connection
from surefoot.storage.files import StoredResult
from surefoot.storage.payloads import store_of
from surefoot.storage.references import References
from surefoot.storage.store import Store


@dataclass
class Pruned:
    histories: int = 0
    kept: int = 0
    deleted: int = 0
    bytes: int = 0
    notes: list[str] = field(default_factory=list)


async def prune(connection: Connection, grace: timedelta, *, dry_run: bool) -> Pruned:
    store, began, pruned = store_of(connection.temporal), datetime.now(UTC), Pruned()
    files = list(store.files.scan())
    if files and _is_shared_with_other_namespace(store, connection):
        pruned.notes.append(f"The files in {store.files.folder} were left alone: another namespace has used them.")
        files = []
    rows = await asyncio.to_thread(list, store.rows.scan(store.namespace)) if store.rows else []
    references = References(connection.temporal, store, {result.name for result in (*files, *rows)})
    try:
        await references.gather(began)
    except (SurefootError, RPCError) as error:
        raise SurefootError(f"Nothing was deleted, since {references.failed_on} could not be read. {error}") from None
    pruned.histories = references.histories
    await asyncio.to_thread(_sweep, store, files, rows, references.found, began - grace, dry_run, pruned)
    if store.has_database and not dry_run:
        await asyncio.to_thread(_remove_expired_drafts, store)
    return pruned


def _remove_expired_drafts(store: Store) -> None:
    from surefoot.storage import drafts  # It imports SQLAlchemy, which is slow.

    with store.database.writing() as connection:
        drafts.remove_expired(connection)


def _is_shared_with_other_namespace(store: Store, connection: Connection) -> bool:
    has_a_server = (store.files.folder.parent / "server" / "data").exists()
    return bool(store.files.namespaces() - {store.namespace}) or (has_a_server and not connection.embedded)


def _sweep(
    store: Store,
    files: list[StoredResult],
    rows: list[StoredResult],
    marked: set[str],
    before: datetime,
    dry_run: bool,
    pruned: Pruned,
) -> None:
    for in_rows, results in ((False, files), (True, rows)):
        delete = partial(store.rows.delete, namespace=store.namespace) if in_rows and store.rows else store.files.delete
        for result in results:
            if result.name not in marked and result.put_at < before and (dry_run or delete(result.name, before)):
                pruned.deleted += 1
                pruned.bytes += result.size
            else:
                pruned.kept += 1
