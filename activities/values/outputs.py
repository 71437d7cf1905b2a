"""Validates an agent's answer against its `output` type."""

import contextlib
from typing import Any

from pydantic import TypeAdapter

from surefoot.activities.values.field_paths import ABSENT, unset, walk
from surefoot.activities.values.parsing import lax_coercions, parse, parse_new
from surefoot.core.base import Json, json_problem


def accept_answer(adapter: TypeAdapter[Any], schema: dict[str, Json], value: Json) -> Json:
    """The answer with its defaults, as JSON that validates to the same object. Raises ValidationError."""
    given, parsed = parse_new(adapter, schema, value)
    with contextlib.suppress(Exception):
        complete = adapter.dump_python(parsed, mode="json", by_alias=True, round_trip=True, warnings=False)
        # The caller validates the answer again. Use the dump only if that gives the same object, which a
        # validator that scales a number, or a serializer that masks a field, would prevent.
        for candidate in (complete, _overlaid(complete, given)):
            with contextlib.suppress(Exception):
                if (
                    not json_problem(candidate)
                    and not lax_coercions(adapter, candidate)
                    and parse(adapter, candidate) == parsed
                ):
                    return candidate
    return given


def typed_answer(adapter: TypeAdapter[Any], accepted: Json, written: Json) -> Any:
    """The object that the agent's validators get. Fields that the model did not write are unset."""
    answer = parse(adapter, accepted)
    for part in list(walk(answer, written)):
        if part.given is ABSENT and part.field and (part.field.has_factory or part.value == part.field.default):
            unset(part)
    return answer


def _overlaid(complete: Json, given: Json) -> Json:
    """`given` unchanged, plus the fields that only `complete` has, which are the defaults."""
    if isinstance(complete, dict) and isinstance(given, dict):
        return complete | {key: _overlaid(complete.get(key), item) for key, item in given.items()}
    if isinstance(complete, list) and isinstance(given, list) and len(complete) == len(given):
        return list(map(_overlaid, complete, given))
    return given
