"""The signature of a tool that is described by a JSON Schema, such as an MCP server's tool."""

import contextlib
import copy
import re
from collections.abc import Collection, Iterator
from typing import Any

from surefoot.core.base import Arguments, Json, json_problem, truncate
from surefoot.core.errors import DefinitionError
from surefoot.core.model import DECISION_FIELD
from surefoot.core.schema_dialects import DATA_KEYWORDS, as_draft_2020
from surefoot.core.schema_refs import resolve_ref

_EXTRA_FIELD_KEYWORDS = ("additionalProperties", "patternProperties", "unevaluatedProperties")


class InvalidArguments(ValueError):
    """Arguments that do not fit a schema."""


class SchemaSignature:
    """The tool's function takes `arguments`, a dict, and `ctx`. Its hooks may also take each argument by name."""

    returns: Any = Any
    adapter = None
    result = None
    takes = ["arguments", "ctx"]

    def __init__(self, owner: str, description: str, schema: dict[str, Json]) -> None:
        if problem := json_problem(schema):
            raise DefinitionError(f"{owner} has a schema that {problem}.")
        written, schema = schema, as_draft_2020(schema)
        if problem := _broken_reference(schema, schema):
            raise DefinitionError(f"{owner} has a schema that {problem}.")
        self._schema = schema
        self._validator = _validator(owner, schema)
        self.description = description
        self.output: dict[str, Json] = {}
        self.returned = self.output
        parts = list(self._parts(schema, None))
        self.names = list(dict.fromkeys(name for part in parts for name in part.get("properties", ())))
        self.required = list(schema.get("required", ()))
        self.offered = ["arguments", *(name for name in self.names if name not in ("arguments", "ctx", "result"))]
        if DECISION_FIELD in self.names:
            raise DefinitionError(f"{owner} has a parameter named {DECISION_FIELD!r}, which is reserved.")
        # A valid schema is kept as it was written, so that the digest of the tool's definition does not change.
        source = written if _is_valid(written) else schema
        shown = {key: value for key, value in source.items() if key not in ("$schema", "title")}
        closed = {"additionalProperties": False} if len(parts) == 1 else {}
        self.parameters: dict[str, Json] = {"type": "object", "properties": {}} | closed | shown

    def complete(self, value: Json) -> Arguments:
        """The arguments with their top-level defaults filled in, for people to see. Raises InvalidArguments."""
        if not isinstance(value, dict):
            raise InvalidArguments("The arguments must be an object")
        unknown = list(self._unknown(value, [self._schema], ()))
        problems = [f"{truncate(path, 120)}: there is no such field" for path in unknown]
        for error in self._validator.iter_errors(value):
            where = ".".join(map(str, error.absolute_path))
            if not (unknown and error.validator == "additionalProperties"):
                problems.append(truncate(f"{where}: {error.message}" if where else error.message, 300))
        if problems:
            raise InvalidArguments("; ".join(problems[:8]))
        filled = value | {name: default for name, default in self._defaults(value).items() if name not in value}
        # Adding a default can break a rule over several fields, such as `oneOf`. Then no default is added.
        return filled if self._validator.is_valid(filled) else value

    def without_defaults(self, arguments: Arguments, omitted: Collection[str]) -> Arguments:
        """Remove the defaults that `complete` added. To a server, a missing field can mean "do not change it"."""
        defaults = {name: default for name, default in self._defaults(arguments).items() if name in omitted}
        return {name: value for name, value in arguments.items() if name not in defaults or value != defaults[name]}

    def values(self, arguments: Arguments) -> Arguments:
        return {name: arguments.get(name) for name in self.offered} | {"arguments": arguments}

    def _defaults(self, value: Arguments) -> Arguments:
        fields = [each for part in self._parts(self._schema, value) for each in part.get("properties", {}).items()]
        defaults: Arguments = {}
        for name, field in fields:
            # Many schemas give null as the default of a string.
            if isinstance(field, dict) and "default" in field and self._fits(field["default"], field):
                defaults.setdefault(name, copy.deepcopy(field["default"]))
        return defaults

    def _unknown(self, value: Json, schemas: list[Json], path: tuple[object, ...]) -> Iterator[str]:
        if not isinstance(value, dict | list):
            return
        parts = [part for schema in schemas for part in self._parts(schema, value)]
        if isinstance(value, list):
            for index, item in enumerate(value):
                items = [part.get("items") for part in parts if index >= len(part.get("prefixItems", ()))]
                yield from self._unknown(item, items, (*path, index))
            return
        fields = [(name, field) for part in parts for name, field in part.get("properties", {}).items()]
        known = {name for name, _ in fields} | {name for part in parts for name in part.get("required", ())}
        free = any(part.get(key, False) is not False for part in parts for key in _EXTRA_FIELD_KEYWORDS) or (
            path and not fields
        )
        yield from (".".join(map(str, (*path, name))) for name in value if name not in known and not free)
        for name, item in value.items():
            yield from self._unknown(item, [field for named, field in fields if named == name], (*path, name))

    def _parts(self, schema: Json, value: Json, seen: tuple[int, ...] = ()) -> Iterator[dict[str, Json]]:
        """The schema and each schema that it includes. Of `anyOf` and `oneOf`, only the choices that the value fits."""
        if not isinstance(schema, dict) or id(schema) in seen:
            return
        yield schema
        choices = [*schema.get("anyOf", ()), *schema.get("oneOf", ())]
        choices = [choice for choice in choices if value is None or self._fits(value, choice)] or choices
        referred = resolve_ref(self._schema, schema["$ref"]) if "$ref" in schema else None
        for part in (referred, *schema.get("allOf", ()), *choices, schema.get("then"), schema.get("else")):
            yield from self._parts(part, value, (*seen, id(schema)))

    def _fits(self, value: Json, schema: Json) -> bool:
        return bool(self._validator.evolve(schema=schema).is_valid(value))


def _validator(owner: str, schema: dict[str, Json]) -> Any:
    import jsonschema
    from referencing import Registry

    def pattern(validator: Any, wanted: str, value: Json, part: Json) -> Iterator[Any]:
        # Python cannot compile some JavaScript patterns, such as \p{L}. The tool itself must check those.
        with contextlib.suppress(re.error):
            yield from kind.VALIDATORS["pattern"](validator, wanted, value, part)

    try:
        kind: Any = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
        kind.check_schema(schema, format_checker=None)
    except (jsonschema.SchemaError, AttributeError, TypeError) as error:
        message = truncate(str(error).partition("\n")[0], 200)
        raise DefinitionError(f"{owner} has a schema that is not valid: {message}.") from None
    extend: Any = jsonschema.validators.extend
    formats = jsonschema.FormatChecker(["date", "uuid"])
    # Pass an empty registry. Without one, the validator would download any URL that a $ref names.
    return extend(kind, {"pattern": pattern})(schema, registry=Registry(), format_checker=formats)


def _is_valid(schema: dict[str, Json]) -> bool:
    try:
        _validator("", schema)
    except DefinitionError:
        return False
    return not _broken_reference(schema, schema)


def _broken_reference(part: Json, root: dict[str, Json], in_properties: bool = False) -> str | None:
    if isinstance(part, list):
        return next(filter(None, (_broken_reference(item, root) for item in part)), None)
    if not isinstance(part, dict):
        return None
    if isinstance(reference := part.get("$ref"), str) and resolve_ref(root, reference) is None:
        return f"refers to {truncate(reference, 200)!r}, which is not a part of it, and is never fetched"
    found = (
        _broken_reference(item, root, key == "properties" and not in_properties)
        for key, item in part.items()
        if in_properties or key not in DATA_KEYWORDS
    )
    return next(filter(None, found), None)
