"""Compares a JSON value with its schema. `convert` fixes what is unambiguous, such as "7" for an integer.

`mismatches` lists the rest, which only a guess could fix.
"""

import re
from collections.abc import Iterator

from pydantic_core import from_json

from surefoot.core.base import Json, json_problem
from surefoot.core.schema_refs import resolve_ref

_NUMBER = re.compile(r"-?(0|[1-9]\d{0,17})(\.\d{1,15})?")
_TYPES = {
    bool: {"boolean"},
    int: {"integer", "number"},
    float: {"number"},
    str: {"string"},
    list: {"array"},
    dict: {"object"},
    type(None): {"null"},
}
# Pydantic would read a number in quotes as a timestamp, and midnight as a date.
_FORMATS = {"date": re.compile(r"\d{4}-\d\d-\d\d"), "date-time": re.compile(r"\d{4}-\d\d-\d\d.+")}


def mismatches(value: Json, schemas: list[Json], root: dict[str, Json]) -> Iterator[tuple[str | None, Json]]:
    """Each unknown field as (its key, its value), and each value of the wrong type as (None, the value)."""
    options = [option for schema in schemas for option in _alternatives(schema, root)]
    if not options or any("type" not in option for option in options):
        return
    options = [option for option in options if _fits(value, option)]
    if not options:
        yield None, value
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from mismatches(item, _item_schemas(options, index), root)
    elif isinstance(value, dict):
        options = [option for option in options if _could_be(value, option)] or options
        unknown = min((_unknown_keys(value, option) for option in options), key=len)
        for key, item in value.items():
            yield from [(key, item)] if key in unknown else mismatches(item, _field_schemas(options, key), root)


def _fits(value: Json, option: dict[str, Json]) -> bool:
    pattern = _FORMATS.get(option.get("format", "")) if isinstance(value, str) else None
    return option["type"] in _TYPES[type(value)] and (pattern is None or bool(pattern.fullmatch(value)))


def _could_be(value: dict[str, Json], option: dict[str, Json]) -> bool:
    """Whether this member of a union has all its required fields, and the right tag."""
    fields = option.get("properties", {})
    tags = {key: field["const"] for key, field in fields.items() if isinstance(field, dict) and "const" in field}
    return value.keys() >= set(option.get("required", ())) and all(
        value.get(key, tags[key]) == tags[key] for key in tags
    )


def _unknown_keys(value: dict[str, Json], option: dict[str, Json]) -> list[str]:
    closed = "properties" in option and option.get("additionalProperties", False) is False
    return [key for key in value if closed and key not in option["properties"]]


def convert(value: Json, schemas: list[Json], root: dict[str, Json]) -> Json:
    options = [option for schema in schemas for option in _alternatives(schema, root)]
    wanted = {option.get("type") for option in options}
    if not options or None in wanted:
        return value
    if isinstance(value, str) and "string" not in wanted:
        value = _from_text(value, wanted)
    if isinstance(value, dict):
        objects = [option for option in options if option["type"] == "object"]
        return {key: convert(item, _field_schemas(objects, key), root) for key, item in value.items()}
    if isinstance(value, list):
        arrays = [option for option in options if option["type"] == "array"]
        return [convert(item, _item_schemas(arrays, index), root) for index, item in enumerate(value)]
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
    return value if fits and not json_problem(value) else text


def _alternatives(schema: Json, root: dict[str, Json], depth: int = 0) -> list[dict[str, Json]]:
    if not isinstance(schema, dict) or depth > 16:
        return [{}]
    if "$ref" in schema:
        return _alternatives(resolve_ref(root, schema["$ref"]), root, depth + 1)
    if len(schema.get("allOf", ())) == 1 and "type" not in schema:
        return _alternatives(schema["allOf"][0], root, depth + 1)
    if "properties" not in schema and (choices := schema.get("anyOf") or schema.get("oneOf")):
        return [option for choice in choices for option in _alternatives(choice, root, depth + 1)]
    if isinstance(schema.get("type"), list):
        return [schema | {"type": kind} for kind in schema["type"]]
    return [schema]


def _field_schemas(objects: list[dict[str, Json]], key: str) -> list[Json]:
    found = [option.get("properties", {}).get(key, option.get("additionalProperties")) for option in objects]
    return [schema for schema in found if schema]


def _item_schemas(arrays: list[dict[str, Json]], index: int) -> list[Json]:
    return [
        option["prefixItems"][index] if index < len(option.get("prefixItems", ())) else option.get("items")
        for option in arrays
    ]
