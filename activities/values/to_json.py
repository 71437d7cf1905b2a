"""Converts any return value to JSON. It never raises, because the tool has already run and must not run again."""

import base64
import contextlib
import dataclasses
import json
import math
from collections.abc import Iterable, Mapping, Sequence, Set
from enum import Enum
from itertools import islice
from typing import Any

from pydantic_core import to_jsonable_python

from surefoot.activities.values import rows
from surefoot.core.base import MAX_DEPTH, Json, compact_json, sanitize_text
from surefoot.core.calls import Fidelity
from surefoot.core.file_formats import media_type_of
from surefoot.core.files import BASE64, as_text
from surefoot.core.model_inputs import fields_of
from surefoot.environment.redaction import hide, known_secrets

MAX_ITEMS = 10_000_000


def jsonable(value: object, *, hide_secrets: bool = True, row_names: bool = True) -> Json:
    # Skip short secrets, because a value such as PGPASSWORD=postgres is often an ordinary word.
    return _Converter(known_secrets(shortest=16) if hide_secrets else [], row_names).convert(value)


def jsonable_for_hooks(value: object) -> tuple[Json, Fidelity]:
    """The value as JSON with no secret hidden, and whether the value can be rebuilt from that JSON."""
    converter = _Converter([], row_names=True)
    plain = converter.convert(value)
    is_ambiguous = converter.has_binary and converter.has_prefixed_text
    return plain, "lossy" if converter.is_lossy or is_ambiguous else "base64" if converter.has_binary else "exact"


def decode_binary(value: Any) -> Any:
    """Turn each `base64:` text in a rebuilt result back into the bytes that the tool returned."""
    if isinstance(value, str | bytes):
        data = value.encode() if isinstance(value, str) else value
        return base64.b64decode(data[len(BASE64) :]) if data.startswith(BASE64.encode()) else value
    if isinstance(value, dict):
        return {decode_binary(key): decode_binary(item) for key, item in value.items()}
    if type(value) in (list, tuple, set, frozenset):
        return type(value)(map(decode_binary, value))
    if isinstance(value, tuple):
        return type(value)(*map(decode_binary, value))
    for field in fields_of(value) or ():
        object.__setattr__(value, field.name, decode_binary(getattr(value, field.name)))
    return value


class _Converter:
    def __init__(self, secrets: list[str], row_names: bool) -> None:
        self._row_names = row_names
        self._secrets = secrets
        self._path: list[int] = []
        self.is_lossy = self.has_binary = self.has_prefixed_text = False

    def convert(self, value: object) -> Json:
        if isinstance(value, Enum):
            return self.convert(value.value)
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, str):
            text = sanitize_text(str(value))
            self.is_lossy |= text != str(value)
            self.has_prefixed_text |= text.startswith(BASE64)
            return hide(text, self._secrets)
        if isinstance(value, int):
            return int(value) if value.bit_length() < 4000 else hex(value)
        if isinstance(value, float):
            return float(value) if math.isfinite(value) else json.dumps(value)
        if isinstance(value, bytes | bytearray | memoryview):
            return self._bytes(bytes(value))
        if id(value) in self._path or len(self._path) >= MAX_DEPTH - 1:
            self.is_lossy = True
            return "[nested too deeply, or in a circle]"
        self._path.append(id(value))
        try:
            return self._container(value)
        except _NoJsonForm:
            self.is_lossy = True
            return f"[{type(value).__name__} has no JSON form]"
        except Exception:
            self.is_lossy = True
            return f"[a {type(value).__name__} that could not be read]"
        finally:
            self._path.pop()

    def _container(self, value: Any) -> Json:
        if type(value) not in (dict, list):
            value = self._unwrap(value)
        if isinstance(value, Mapping):
            return {self._key(key): self.convert(item) for key, item in value.items()}
        if isinstance(value, Set):
            return sorted((self.convert(item) for item in value), key=compact_json)
        if isinstance(value, list):
            return [self.convert(item) for item in value]
        return self.convert(value)

    def _unwrap(self, value: Any) -> object:
        """Convert only the outer layer. The caller converts the items inside."""
        if serializer := getattr(type(value), "__pydantic_serializer__", None):
            try:
                return serializer.to_python(value, mode="json", by_alias=True, warnings=False)
            except ValueError:
                return serializer.to_python(value, by_alias=True, warnings=False)
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        if isinstance(value, Mapping | Set):
            return value
        if is_http_response(value):
            return {"status": value.status_code, "body": _body_of(value)}
        if rows.is_query_result(value):
            return rows.fetch_all(value)
        if names := rows.column_names(value):
            return rows.named(names, value) if self._row_names else list(value)
        if (table := rows.table_rows(value)) is not NotImplemented:
            return table
        if isinstance(value, Sequence) or hasattr(type(value), "__next__"):
            return list(islice(value, MAX_ITEMS))
        try:
            return to_jsonable_python(value)
        except ValueError:
            return _unknown_object(value)

    def _key(self, key: object) -> str:
        plain = self.convert(key)
        return plain if isinstance(plain, str) else compact_json(plain)

    def _bytes(self, data: bytes) -> Json:
        with contextlib.suppress(UnicodeDecodeError):
            if b"\0" not in data and not media_type_of(data):
                return self.convert(data.decode())
        self.has_binary = True
        return as_text(data)


class _NoJsonForm(Exception):
    pass


def _unknown_object(value: Any) -> object:
    """For a type that pydantic does not know, use its declared fields, or its text, items or public attributes."""
    kind: Any = type(value)
    if (fields := getattr(kind, "__attrs_attrs__", None)) is not None:
        return {field.name: getattr(value, field.name) for field in fields if field.repr}
    if mapper := getattr(kind, "__mapper__", None):  # SQLAlchemy: the loaded columns, or all if a commit expired them.
        names = [column.key for column in mapper.column_attrs]
        return {name: getattr(value, name) for name in [name for name in names if name in vars(value)] or names}
    for method in ("to_dict", "_asdict"):
        if callable(getattr(kind, method, None)):
            return getattr(value, method)()
    if hasattr(kind, "keys") and hasattr(kind, "__getitem__"):
        return dict(value)
    if kind.__str__ is not object.__str__ and kind.__str__ is not kind.__repr__:
        return str(value)
    if isinstance(value, Iterable):
        return list(islice(value, MAX_ITEMS))
    slots = [name for base in kind.__mro__ for name in getattr(base, "__slots__", ())]
    public = [name for name in (*getattr(value, "__dict__", ()), *slots) if not name.startswith("_")]
    attributes = {name: getattr(value, name) for name in public if hasattr(value, name)}
    attributes = {name: item for name, item in attributes.items() if not callable(item)}
    if not attributes:
        raise _NoJsonForm
    return attributes


def is_http_response(value: object) -> bool:
    """Whether it is a response of httpx or requests."""
    return hasattr(value, "raise_for_status") and isinstance(getattr(value, "status_code", None), int)


def _body_of(response: Any) -> object:
    try:
        return response.json()
    except ValueError:
        return response.text
