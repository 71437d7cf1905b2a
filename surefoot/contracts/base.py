"""What every stored record builds on: one base class, one spelling of JSON, one digest."""

import hashlib
import json
from typing import Any, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, ValidationError

Json: TypeAlias = Any
Arguments: TypeAlias = dict[str, Json]
Risk: TypeAlias = Literal["low", "medium", "high"]
RISKS: tuple[Risk, ...] = ("low", "medium", "high")


class Record(BaseModel):
    """An immutable value that may be stored in a history. Unknown fields are skipped, so newer records still open."""

    model_config = ConfigDict(frozen=True, defer_build=True)


def compact(value: Json) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def digest(*parts: Json) -> str:
    """The same for equal values, whatever the order of their keys."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, separators=(",", ":")).encode()).hexdigest()[:32]


def clip(text: str, size: int) -> str:
    """At most `size` bytes of the text, ending in an ellipsis where it was cut."""
    encoded = text[: size + 1].encode(errors="replace")
    return encoded.decode() if len(encoded) <= size else encoded[: size - 3].decode(errors="ignore") + "…"


def explain(error: ValidationError) -> str:
    """A validation error on one line: each field, what is wrong with it, and the value that it had."""
    problems = []
    for item in error.errors(include_url=False)[:8]:
        problem = item["msg"].removeprefix("Value error, ")
        if item["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
            problem = "there is no such field"
        elif item["type"] not in ("missing", "value_error"):
            problem += f", not {clip(repr(item['input']), 80)}"
        where = ".".join(map(str, item["loc"]))
        problems.append(f"{clip(where, 120)}: {problem}" if where else problem)
    return clip("; ".join(problems), 2000)
