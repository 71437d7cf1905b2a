"""Reads the drafts of the chats that this process follows. One thread asks the database for all of them at once."""

import asyncio
import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import structlog

from surefoot.core.chat import Draft
from surefoot.core.errors import SurefootError
from surefoot.storage.store import Store

_POLL_SECONDS = 0.02
_RETRY_SECONDS = 2.0

log = structlog.get_logger("surefoot")


@dataclass(eq=False)
class Watch:
    namespace: str
    run: str
    notify: Callable[[], object]
    is_active: bool = True
    """False while no draft can come, so that a chat which waits for a person costs no queries."""
    draft: Draft | None = None
    version: str = ""


_lock = threading.Lock()
_watches: WeakKeyDictionary[Store, set[Watch]] = WeakKeyDictionary()
"""A store is here for as long as its thread runs."""


@contextlib.contextmanager
def watching_drafts(store: Store, namespace: str, run: str, changed: asyncio.Event) -> Iterator[Watch]:
    """Keep `draft` up to date, and set `changed` after each change. With no database, `draft` stays None."""
    loop = asyncio.get_running_loop()
    watch = Watch(namespace, run, lambda: loop.call_soon_threadsafe(changed.set))
    with _lock:
        if store not in _watches:
            _watches[store] = set()
            threading.Thread(target=_poll, args=(store,), daemon=True).start()
        watches = _watches[store]
        watches.add(watch)
    try:
        yield watch
    finally:
        watches.discard(watch)


def _poll(store: Store) -> None:
    is_failing = False
    while True:
        with _lock:
            if not (watches := _watches[store].copy()):
                del _watches[store]
                return
        try:
            if (active := [each for each in watches if each.is_active]) and store.has_database:
                _read(store, active)
            is_failing = False
        except Exception as error:  # The thread serves every chat, so it must go on.
            cause = str(error) if isinstance(error, SurefootError) else type(error).__name__
            if not is_failing:
                log.warning("Replies arrive whole until their drafts can be read.", cause=cause)
            is_failing = True
        time.sleep(_RETRY_SECONDS if is_failing else _POLL_SECONDS)


def _read(store: Store, watches: list[Watch]) -> None:
    from surefoot.storage import drafts  # It imports SQLAlchemy, which is slow.

    names = {watch: drafts.name_of(watch.namespace, watch.run) for watch in watches}
    with store.database.reading() as connection:
        versions = drafts.versions(connection, set(names.values()))
        changed = {watch: name for watch, name in names.items() if versions.get(name, watch.version) != watch.version}
        found = drafts.load(connection, store.keys, set(changed.values())) if changed else {}
    for watch, name in changed.items():
        if name in found:
            watch.version, watch.draft = found[name]
            with contextlib.suppress(RuntimeError):  # The watcher's event loop has closed.
                watch.notify()
