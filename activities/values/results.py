"""A tool's result as history holds it: inline if it is short, and otherwise as a preview and a stored copy."""

import hashlib
import itertools
import json
import re

import structlog

from surefoot.activities.values.files import FileExtractor
from surefoot.activities.values.to_json import jsonable, jsonable_for_hooks
from surefoot.authoring.outcomes import ToolError
from surefoot.core.base import HIDDEN, Json, compact_json
from surefoot.core.calls import ToolResult
from surefoot.core.files import BASE64, with_content
from surefoot.core.preview import preview
from surefoot.environment.redaction import secret_variables
from surefoot.storage import attachments
from surefoot.storage.store import Store

INLINE_BYTES = 16_000
PREVIEW_BYTES = 4_000
_UNSTORED_WRITE_BYTES = 400_000
_MAX_HIDDEN = 100

log = structlog.get_logger("surefoot")


class IncompleteResult(ToolError):
    """The result is not available exactly as the tool returned it, so no hook may be given it."""


def pack(value: object, store: Store, run: str = "", *, is_write: bool = False) -> ToolResult:
    plain, fidelity = jsonable_for_hooks(value)
    result, data = _hide_secrets(plain)
    if BASE64.encode() in data:
        extractor = FileExtractor(store, run, has_raw_bytes=fidelity == "base64")
        result, data = _hide_secrets(extractor.extract(plain))
        result = result.model_copy(update={"files": list(extractor.files.values())})
        fidelity = "lossy" if extractor.is_lossy else fidelity
    if is_write and fidelity != "exact":
        result = result.model_copy(update={"fidelity": fidelity})
    if len(data) <= INLINE_BYTES:
        return result
    short = {"value": preview(result.value, PREVIEW_BYTES), "size": len(data)}
    try:
        return result.model_copy(update=short | {"stored": store.put(data)})
    except OSError as error:
        # The tool has run, so do not raise. Keep a write's result in history, because its undo may need it.
        kept = is_write and len(data) <= _UNSTORED_WRITE_BYTES
        outcome = "History holds all of it." if kept else "Only a preview is kept."
        log.error("result not stored", folder=str(store.files.folder), cause=str(error), outcome=outcome)
        return result if kept else result.model_copy(update=short | {"checksum": result.checksum or _checksum(data)})


def _hide_secrets(original: Json) -> tuple[ToolResult, bytes]:
    """The result with the environment's secrets hidden, and its bytes. It names the variables that it hides."""
    text = compact_json(original)
    # Skip short secrets, because a value such as PGPASSWORD=postgres is often an ordinary word.
    names = {_escaped(value): name for name, value in secret_variables(shortest=16).items()} | {HIDDEN: ""}
    if not any(secret in text for secret in names):
        return ToolResult(value=original), text.encode()
    found = re.findall("|".join(map(re.escape, sorted(names, key=len, reverse=True))), text)
    hidden = [names[each] for each in (found if len(set(found)) > 1 else found[:1])][:_MAX_HIDDEN]
    result = ToolResult(value=jsonable(original), hidden=hidden, checksum=_checksum(text.encode()))
    return result, compact_json(result.value).encode()


def _escaped(secret: str) -> str:
    return compact_json(secret)[1:-1]


def _checksum(data: bytes) -> str:
    # The checksum is stored in history and covers secrets, so use a slow hash, as for a password.
    return hashlib.scrypt(data, salt=b"surefoot result", n=2**14, r=8, p=1, dklen=16).hex()


def is_small_and_plain(value: object) -> bool:
    """Whether `pack` cannot block on the value: it would run none of the user's code, and store nothing."""
    unseen, room = [value], INLINE_BYTES // 6  # An escape can take six bytes.
    while unseen and room > 0:
        item = unseen.pop()
        if type(item) is str:
            room -= INLINE_BYTES if item.startswith(BASE64) else len(item) + 1
        elif type(item) in (dict, list) and isinstance(item, dict | list):
            room -= len(item) + 1
            unseen += [] if room < 0 else [*item, *item.values()] if isinstance(item, dict) else item
        elif item is None or type(item) in (bool, float) or (type(item) is int and abs(item) < 2**63):
            room -= 4
        else:
            return False
    return room > 0


def unpack(result: ToolResult, store: Store) -> Json:
    return json.loads(store.get(result.stored)) if result.stored else result.value


def with_files(value: Json, result: ToolResult, store: Store) -> Json:
    return with_content(value, (attachments.load(store, file) for file in result.files))


def original_value(result: ToolResult, store: Store) -> Json:
    """The result as the tool returned it, with its files and this worker's secrets put back. It can block."""
    return with_files(_with_secrets(result, store), result, store)


def _with_secrets(result: ToolResult, store: Store) -> Json:
    if result.size and not result.stored:
        raise IncompleteResult("The result was too long for history and could not be stored, so only a preview exists.")
    if result.fidelity == "lossy":
        raise IncompleteResult("Part of the result had no JSON form, so history holds a note in its place.")
    value = unpack(result, store)
    first, *rest = compact_json(value).split(HIDDEN)
    if not rest:
        return value
    secrets = secret_variables(shortest=16) | {"": HIDDEN}
    names = itertools.cycle(result.hidden or [""])
    text = first + "".join(_escaped(secrets.get(next(names), "")) + part for part in rest)
    if result.checksum is None or _checksum(text.encode()) != result.checksum:
        variables = " and ".join(filter(None, dict.fromkeys(result.hidden)))
        cause = f"this worker has another value for {variables}" if variables else "its value is not known"
        raise IncompleteResult(f"Part of the result reads {HIDDEN}, and {cause}.")
    return json.loads(text)
