"""Arguments must mean one thing. What has only one reading is converted; a guess goes back to whoever made it."""

import contextlib
import re
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import PydanticSerializationError, from_json

from surefoot.authoring.schema_signatures import SchemaSignature, pointed_at
from surefoot.authoring.signatures import Signature
from surefoot.contracts.base import Arguments, Json, compact, flaw

_NUMBER = re.compile(r"-?(0|[1-9]\d{0,17})(\.\d{1,15})?")


def accept(signature: Signature | SchemaSignature, value: Json) -> Json:
    """A call's arguments as they will be shown, approved and used. Raises ValidationError or InvalidArguments."""
    if isinstance(signature, SchemaSignature):
        return signature.complete(_convert(value, [signature.parameters], signature.parameters))
    return normalise(signature.adapter, signature.parameters, value)


def by_name(signature: Signature | SchemaSignature, accepted: Arguments) -> Arguments:
    """Accepted arguments as a tool's functions take them."""
    if isinstance(signature, SchemaSignature):
        return signature.values(accepted)
    return signature.values(parse(signature.adapter, accepted))


def parse(adapter: TypeAdapter[Any], value: Json) -> Any:
    """Strictly: true is not 1, "yes" is not true, 1700000000 is not a date, and unknown fields are errors."""
    return adapter.validate_json(compact(value), strict=True, extra="forbid")


def normalise(adapter: TypeAdapter[Any], schema: dict[str, Json], value: Json) -> Json:
    """The value as it will be shown, approved and used, with defaults filled in. Raises ValidationError."""
    value = _convert(value, [schema], schema)
    parsed = parse(adapter, value)
    with contextlib.suppress(ValidationError, PydanticSerializationError):
        complete = adapter.dump_python(parsed, mode="json", by_alias=True, round_trip=True, warnings=False)
        # It is parsed again for the call. A validator that scales or a field that masks must not change it twice.
        for candidate in (complete, _overlaid(complete, value)):
            with contextlib.suppress(ValidationError):
                if not flaw(candidate) and parse(adapter, candidate) == parsed:
                    return candidate
    return value


def _overlaid(complete: Json, given: Json) -> Json:
    """What was given as it was given, with only the defaults taken from `complete`."""
    if isinstance(complete, dict) and isinstance(given, dict):
        return complete | {key: _overlaid(complete.get(key), item) for key, item in given.items()}
    if isinstance(complete, list) and isinstance(given, list) and len(complete) == len(given):
        return list(map(_overlaid, complete, given))
    return given


def _convert(value: Json, schemas: list[Json], root: dict[str, Json]) -> Json:
    options = [option for schema in schemas for option in _options(schema, root)]
    wanted = {option.get("type") for option in options}
    if not options or None in wanted:
        return value
    if isinstance(value, str) and "string" not in wanted:
        value = _from_text(value, wanted)
    if isinstance(value, dict):
        objects = [option for option in options if option["type"] == "object"]
        return {key: _convert(item, _of_field(objects, key), root) for key, item in value.items()}
    if isinstance(value, list):
        arrays = [option for option in options if option["type"] == "array"]
        return [_convert(item, _of_item(arrays, index), root) for index, item in enumerate(value)]
    if isinstance(value, float) and "integer" in wanted and "number" not in wanted:
        return int(value) if value.is_integer() and abs(value) < 2**53 else value
    if type(value) is int and wanted <= {"string", "null"} and not any("format" in option for option in options):
        return str(value)
    return value


def _from_text(text: str, wanted: set[str | None]) -> Json:
    try:
        value = from_json(text, allow_inf_nan=False)
    except ValueError:
        return text
    if isinstance(value, bool):
        fits = "boolean" in wanted
    elif isinstance(value, int | float):
        exact = _NUMBER.fullmatch(text) and (isinstance(value, int) or len(text) <= 16)
        fits = bool(wanted & {"integer", "number"} and exact)
    else:
        fits = {list: "array", dict: "object", type(None): "null"}.get(type(value), "") in wanted
    return value if fits and not flaw(value) else text


def _options(schema: Json, root: dict[str, Json], depth: int = 0) -> list[dict[str, Json]]:
    if not isinstance(schema, dict) or depth > 16:
        return [{}]
    if "$ref" in schema:
        return _options(pointed_at(schema["$ref"], root), root, depth + 1)
    if len(schema.get("allOf", ())) == 1 and "type" not in schema:
        return _options(schema["allOf"][0], root, depth + 1)
    if "properties" not in schema and (choices := schema.get("anyOf") or schema.get("oneOf")):
        return [option for choice in choices for option in _options(choice, root, depth + 1)]
    if isinstance(schema.get("type"), list):
        return [schema | {"type": kind} for kind in schema["type"]]
    return [schema]


def _of_field(objects: list[dict[str, Json]], key: str) -> list[Json]:
    found = [option.get("properties", {}).get(key, option.get("additionalProperties")) for option in objects]
    return [schema for schema in found if schema]


def _of_item(arrays: list[dict[str, Json]], index: int) -> list[Json]:
    return [
        option["prefixItems"][index] if index < len(option.get("prefixItems", ())) else option.get("items")
        for option in arrays
    ]
