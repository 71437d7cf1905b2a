"""The base class of stored records, and the functions for JSON and text that every layer uses."""

import hashlib
import json
import math
import re
from collections.abc import Iterable
from typing import Any, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, ValidationError

Json: TypeAlias = Any
Arguments: TypeAlias = dict[str, Json]
Risk: TypeAlias = Literal["low", "medium", "high"]
RISKS: tuple[Risk, ...] = ("low", "medium", "high")
HIDDEN = "[hidden]"
"""The text that is shown in place of a secret."""
_COMPACT = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))
_SORTED = json.JSONEncoder(sort_keys=True, separators=(",", ":"))
_SURROGATE = re.compile("[\ud800-\udfff]")


class Record(BaseModel):
    """An immutable value that may be stored in a history. It ignores unknown fields, which a newer release may add."""

    model_config = ConfigDict(frozen=True, defer_build=True, validate_by_name=True, serialize_by_alias=True)


def stored_as(key: str) -> Any:
    """Annotates a field that was renamed. Histories and checkpoints keep the key that they have always had."""
    return Field(alias=key)


def build_schemas(base: type[BaseModel]) -> None:
    """Build the validators of all subclasses now. Otherwise pydantic builds them on first use, in a workflow task."""
    for record in base.__subclasses__():
        record.model_rebuild(raise_errors=False)
        build_schemas(record)


def as_object(value: Json) -> dict[str, Json]:
    return value if isinstance(value, dict) else {}


def value_at(value: Json, keys: Iterable[str], default: object = None) -> Json:
    """The part of a JSON value that these keys lead to, or `default`. The key of a list item is its index as text."""
    for key in keys:
        if isinstance(value, list) and key.isdecimal() and len(key) < 10 and int(key) < len(value):
            value = value[int(key)]
        elif isinstance(value, dict) and key in value:
            value = value[key]
        else:
            return default
    return value


def compact_json(value: Json) -> str:
    return _COMPACT.encode(value)


def digest(*parts: Json) -> str:
    """A hash of JSON values. The order of an object's keys does not affect it."""
    return hashlib.sha256(_SORTED.encode(parts).encode()).hexdigest()[:32]


def truncate(text: str, size: int) -> str:
    """At most `size` bytes of the text. Text that was cut ends in an ellipsis."""
    encoded = text[: size + 1].encode(errors="replace")
    return encoded.decode() if len(encoded) <= size else encoded[: size - 3].decode(errors="ignore") + "…"


def explain_errors(error: ValidationError) -> str:
    """A validation error on one line: each field, what is wrong with it, and the value that it had."""
    problems = []
    for item in error.errors(include_url=False)[:8]:
        problem = item["msg"].removeprefix("Value error, ")
        if item["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
            problem = "there is no such field"
        elif item["type"] not in ("missing", "value_error"):
            problem += f", not {truncate(repr(item['input']), 80)}"
        where = ".".join(map(str, item["loc"]))
        problems.append(f"{truncate(where, 120)}: {problem}" if where else problem)
    return truncate("; ".join(problems), 2000)


MAX_DEPTH = 64


def json_problem(value: Json, depth: int = 0) -> str | None:
    """Why the value is not JSON that every database and model API accepts, or None if it is."""
    if isinstance(value, str):
        if "\0" in value or (not value.isascii() and _SURROGATE.search(value)):
            return "holds a NUL or broken Unicode"
    elif isinstance(value, float) and not math.isfinite(value):
        return "holds a number that is not finite"
    elif isinstance(value, dict | list):
        if depth >= MAX_DEPTH:
            return f"is nested more than {MAX_DEPTH} levels deep"
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            if found := json_problem(item, depth + 1):
                return found
    return None


def sanitize_text(text: str) -> str:
    """Replace each NUL and lone surrogate with U+FFFD, because databases and model APIs refuse them."""
    if not text.isascii() and _SURROGATE.search(text):
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text.replace("\0", "\ufffd")


def name_key(name: str | None) -> str:
    """The form in which two people's names are compared."""
    return (name or "").strip().casefold()


def format_call(tool: str, arguments: Arguments, size: int = 200) -> str:
    """A call as a person would write it: `refund(order_id="7", amount="40")`."""
    listed = ", ".join(f"{name}={truncate(compact_json(value), 80)}" for name, value in arguments.items())
    return truncate(f"{tool}({listed})", size)
