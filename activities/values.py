"""Whatever a tool returns, as JSON that can be stored. This never fails: the tool has run, and must not run again."""

import base64
import contextlib
import dataclasses
import json
import math
from collections.abc import Iterator, Mapping, Sequence, Set
from enum import Enum

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from surefoot.contracts.base import MAX_DEPTH, Json, compact, mend
from surefoot.redaction import hide, known_secrets

_MAX_ITEMS = 10_000_000


def jsonable(value: object, *, hide_secrets: bool = True) -> Json:
    # Short values, such as PGPASSWORD=postgres, are ordinary words as often as not.
    return _Converter(known_secrets(shortest=16) if hide_secrets else []).convert(value)


class _Converter:
    def __init__(self, secrets: list[str]) -> None:
        self._secrets = secrets
        self._path: list[int] = []

    def convert(self, value: object) -> Json:
        if isinstance(value, Enum):
            return self.convert(value.value)
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, str):
            return hide(mend(str(value)), self._secrets)
        if isinstance(value, int):
            return int(value) if value.bit_length() < 4000 else hex(value)
        if isinstance(value, float):
            return float(value) if math.isfinite(value) else json.dumps(value)
        if isinstance(value, bytes | bytearray | memoryview):
            return self.convert(_text(bytes(value)))
        if id(value) in self._path or len(self._path) >= MAX_DEPTH - 1:
            return "[nested too deeply, or in a circle]"
        self._path.append(id(value))
        try:
            return self._container(value)
        except Exception:
            return f"[a {type(value).__name__} that could not be read]"
        finally:
            self._path.pop()

    def _container(self, value: object) -> Json:
        if isinstance(value, BaseModel):
            model = value
            try:
                value = model.model_dump(mode="json", by_alias=True, round_trip=True, warnings=False)
            except ValueError:
                value = model.model_dump(by_alias=True, round_trip=True, warnings=False)
        elif dataclasses.is_dataclass(value) and not isinstance(value, type):
            value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        if isinstance(value, Mapping):
            return {self._key(key): self.convert(item) for key, item in value.items()}
        if isinstance(value, Set):
            return sorted((self.convert(item) for item in value), key=compact)
        if isinstance(value, Sequence | Iterator):
            return [self.convert(item) for item, _ in zip(value, range(_MAX_ITEMS), strict=False)]
        return self.convert(to_jsonable_python(value, fallback=_foreign))

    def _key(self, key: object) -> str:
        plain = self.convert(key)
        return plain if isinstance(plain, str) else compact(plain)


def _text(data: bytes) -> str:
    with contextlib.suppress(UnicodeDecodeError):
        if b"\0" not in data:
            return data.decode()
    return "base64:" + base64.b64encode(data).decode()


def _foreign(value: object) -> object:
    """Arrays and their scalars know how to become lists and numbers. Anything else is shown as its text."""
    to_list = getattr(value, "tolist", None)
    return to_list() if callable(to_list) else mend(str(value))
