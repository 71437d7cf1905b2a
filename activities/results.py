"""A tool's result as history holds it: inline if it is short, and otherwise as a preview and a stored copy."""

import contextlib
import json

from surefoot.activities.values import jsonable
from surefoot.contracts.base import Json, compact
from surefoot.contracts.entries import Result
from surefoot.contracts.preview import preview
from surefoot.store import Store

INLINE_BYTES = 16_000
PREVIEW_BYTES = 4_000


class IncompleteResult(Exception):
    """The result is not available exactly as the tool returned it, so no hook may be given it."""


def pack(value: object, store: Store) -> Result:
    plain = jsonable(value)
    data = compact(plain).encode()
    if len(data) <= INLINE_BYTES:
        return Result(value=plain)
    stored = None
    # With a full disk, the preview is still better than losing the fact that the tool ran.
    with contextlib.suppress(OSError):
        stored = store.put(data)
    return Result(value=preview(plain, PREVIEW_BYTES), size=len(data), stored=stored)


def is_slight(value: object) -> bool:
    """Whether it is plain, and so small that `pack` runs none of the user's code and stores nothing."""
    unseen, room = [value], INLINE_BYTES // 6  # An escape can take six bytes.
    while unseen and room > 0:
        item = unseen.pop()
        if type(item) is str:
            room -= len(item) + 1
        elif type(item) in (dict, list) and isinstance(item, dict | list):
            room -= len(item) + 1
            unseen += [] if room < 0 else [*item, *item.values()] if isinstance(item, dict) else item
        elif item is None or type(item) in (bool, float) or (type(item) is int and abs(item) < 2**63):
            room -= 4
        else:
            return False
    return room > 0


def unpack(result: Result, store: Store) -> Json:
    return json.loads(store.get(result.stored)) if result.stored else result.value


def original_value(result: Result, store: Store) -> Json:
    """The result as the tool returned it, for a hook. It can block."""
    return unpack(result, store)
