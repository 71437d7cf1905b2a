"""Converts a JSON Schema from an older draft, or from OpenAPI's or Gemini's dialect, to draft 2020-12.

Each rule looks at the value of a keyword and not at `$schema`, because few schemas declare their dialect correctly.
"""

import re
from collections.abc import Mapping
from typing import TypeAlias
from urllib.parse import unquote

from surefoot.core.base import Json, as_object
from surefoot.core.schema_refs import ref_to, resolve_ref
from surefoot.core.schemas import LIST_OF_SCHEMAS, ONE_SCHEMA, SCHEMAS_BY_NAME, Schema, without

_Path: TypeAlias = tuple[str, ...]

_ONE_SCHEMA = (*ONE_SCHEMA, "propertyNames", "unevaluatedItems", "unevaluatedProperties")
DATA_KEYWORDS = ("const", "default", "enum", "examples")
# Drafts before 2019 ignore every validation keyword that is next to a `$ref`.
_OLD_DRAFT = re.compile(r"draft-0[3-7]")
_BESIDE_OLD_REFERENCE = ("$ref", "definitions", "$defs", "title", "description", "default", "nullable", "writeOnly")
_DROPPED = ("$schema", "$id", "id", "$anchor", "$recursiveAnchor", "components", "nullable", "x-nullable")
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
_TYPES = {
    **{name: name for name in ("string", "integer", "number", "boolean", "array", "object", "null")},
    "str": "string",
    "file": "string",
    "int": "integer",
    "long": "integer",
    "float": "number",
    "double": "number",
    "bool": "boolean",
    "list": "array",
    "tuple": "array",
    "dict": "object",
    "none": "null",
}


def as_draft_2020(schema: Schema, renamed: Mapping[str, str] | None = None) -> Schema:
    """A copy with the same meaning. Properties that are in `renamed` get their new name, at any depth."""
    return _Converter(schema, renamed or {}).convert()


def with_keys_renamed(value: Json, renamed: Mapping[str, str]) -> Json:
    """Raises ValueError if two keys of one object would get the same name."""
    if isinstance(value, list):
        return [with_keys_renamed(item, renamed) for item in value]
    if not isinstance(value, dict):
        return value
    copy = {renamed.get(key, key): with_keys_renamed(item, renamed) for key, item in value.items()}
    if len(copy) < len(value):
        raise ValueError("two keys have the same name")
    return copy


def property_names(schema: Json) -> set[str]:
    """The names of the properties at any depth of a schema of draft 2020-12."""
    if not isinstance(schema, dict):
        return set()
    children = [schema.get(keyword) for keyword in _ONE_SCHEMA]
    children += [child for keyword in LIST_OF_SCHEMAS for child in _as_list(schema.get(keyword))]
    children += [child for keyword in SCHEMAS_BY_NAME for child in as_object(schema.get(keyword)).values()]
    return set(as_object(schema.get("properties"))).union(*map(property_names, children))


class _Converter:
    def __init__(self, root: Schema, renamed: Mapping[str, str]) -> None:
        self._root = root
        self._renamed = renamed
        self._is_old_draft = bool(_OLD_DRAFT.search(str(root.get("$schema"))))
        # Conversion moves subschemas, so references are corrected at the end. The key is the original's `id()`.
        self._new_paths: dict[int, _Path] = {}
        self._by_id: dict[str, Schema] = {}
        self._referring: list[Schema] = []

    def convert(self) -> Schema:
        root: Schema = self._subschema(self._root, ())
        for referring in self._referring:  # The list grows when a target is moved into `$defs`.
            target = self._target(referring["$ref"])
            if not isinstance(target, dict | bool):
                continue
            if id(target) not in self._new_paths:
                # The target is under a key that JSON Schema does not define, such as OpenAPI's `components`.
                definitions = root["$defs"] = as_object(root.get("$defs"))
                name = unquote(referring["$ref"]).rpartition("/")[2]
                while name in definitions:
                    name += "_"
                definitions[name] = self._subschema(target, ("$defs", name))
            referring["$ref"] = ref_to(self._new_paths[id(target)])
        return root

    def _target(self, reference: str) -> Json:
        if reference in self._by_id:
            return self._by_id[reference]
        document, _, pointer = reference.partition("#")
        return resolve_ref(self._by_id.get(unquote(document)) if document else self._root, f"#{pointer}")

    def _subschema(self, given: Json, path: _Path) -> Json:
        self._new_paths.setdefault(id(given), path)
        if not isinstance(given, dict):
            return given
        for keyword, prefix in (("$id", ""), ("id", ""), ("$anchor", "#")):
            if isinstance(given.get(keyword), str):
                self._by_id[prefix + given[keyword].removesuffix("#")] = given
        schema = given
        if self._is_old_draft and "$ref" in given and path:
            schema = {keyword: value for keyword, value in given.items() if keyword in _BESIDE_OLD_REFERENCE}
        schema = _current_keywords(schema)
        if path and (given.get("nullable") is True or given.get("x-nullable") is True):
            schema = _or_null(schema)
        converted = {keyword: self._value(keyword, value, (*path, keyword)) for keyword, value in schema.items()}
        if isinstance(converted.get("$ref"), str):
            self._referring.append(converted)
        return converted

    def _value(self, keyword: str, value: Json, path: _Path) -> Json:
        if keyword in _ONE_SCHEMA:
            return self._subschema(value, path)
        if keyword in LIST_OF_SCHEMAS and isinstance(value, list):
            return [self._subschema(child, (*path, str(at))) for at, child in enumerate(value)]
        if keyword in SCHEMAS_BY_NAME and isinstance(value, dict):
            renamed = self._renamed if keyword in ("properties", "dependentSchemas") else {}
            children = {renamed.get(name, name): child for name, child in value.items()}
            return {name: self._subschema(child, (*path, name)) for name, child in children.items()}
        if keyword == "required":
            return self._names(value)
        if keyword == "dependentRequired" and isinstance(value, dict):
            return {self._renamed.get(name, name): self._names(names) for name, names in value.items()}
        return with_keys_renamed(value, self._renamed) if keyword in DATA_KEYWORDS else value

    def _names(self, names: Json) -> Json:
        if isinstance(names, list) and all(isinstance(name, str) for name in names):
            return list(dict.fromkeys(self._renamed.get(name, name) for name in names))
        return names


def _current_keywords(given: Schema) -> Schema:
    """The schema with the keywords of draft 2020-12. Its subschemas are not converted."""
    # Generators in Go and Java write null for a keyword that is not set.
    schema = {
        keyword: value
        for keyword, value in given.items()
        if keyword not in _DROPPED and (value is not None or keyword in ("const", "default"))
    }
    for old, new in (("$recursiveRef", "$ref"), ("divisibleBy", "multipleOf")):
        if old in schema:
            schema.setdefault(new, schema.pop(old))
    if schema.get("properties") == []:  # PHP's spelling of an empty object.
        schema["properties"] = {}
    if isinstance(schema.get("definitions"), dict):
        schema["$defs"] = schema.pop("definitions") | as_object(schema.get("$defs"))
    if "extends" in schema:
        schema["allOf"] = [*_as_list(schema.get("allOf")), *_as_list(schema.pop("extends"))]
    further_items = schema.pop("additionalItems", None)
    if isinstance(schema.get("items"), list):
        schema["prefixItems"] = schema.pop("items")
        if further_items is not None:
            schema["items"] = further_items
    for name, needed in as_object(schema.pop("dependencies", None)).items():
        keyword = "dependentRequired" if isinstance(needed, list | str) else "dependentSchemas"
        schema[keyword] = as_object(schema.get(keyword)) | {name: [needed] if isinstance(needed, str) else needed}
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema.pop(bound)
    for keyword in _COUNTS:  # Gemini writes these as strings.
        if isinstance(schema.get(keyword), str) and schema[keyword].isdecimal() and len(schema[keyword]) < 20:
            schema[keyword] = int(schema[keyword])
    if "examples" in schema:
        schema["examples"] = _as_list(schema["examples"])
    return _with_required_list(_with_current_types(schema))


def _with_current_types(schema: Schema) -> Schema:
    declared = _as_list(schema.get("type"))
    if any(isinstance(each, dict) for each in declared):  # Draft 3 allows schemas among the types.
        choices = [each if isinstance(each, dict) else {"type": each} for each in declared]
        return without(schema, "type") | {"anyOf": choices}
    if not declared or not all(isinstance(name, str) for name in declared):
        return schema
    if "any" in map(str.lower, declared):
        return without(schema, "type")
    names = list(dict.fromkeys(_TYPES.get(name.lower(), name) for name in declared))
    return schema | {"type": names if isinstance(schema["type"], list) else names[0]}


def _with_required_list(schema: Schema) -> Schema:
    """Draft 3 writes `required: true` on the property itself."""
    if isinstance(schema.get("required"), bool):
        schema = without(schema, "required")
    properties = as_object(schema.get("properties"))
    marked = [name for name, child in properties.items() if as_object(child).get("required") is True]
    return schema | {"required": [*_as_list(schema.get("required")), *marked]} if marked else schema


def _or_null(schema: Schema) -> Schema:
    if "type" not in schema or schema.keys() & {"$ref", "const", "allOf", "anyOf", "oneOf"}:
        outer = {key: schema[key] for key in ("description", "default", "$defs") if key in schema}
        return outer | {"anyOf": [without(schema, *outer), {"type": "null"}]}
    widened = dict(schema)
    for keyword, null in (("type", "null"), ("enum", None)):
        if keyword in schema and null not in _as_list(schema[keyword]):
            widened[keyword] = [*_as_list(schema[keyword]), null]
    return widened


def _as_list(value: Json) -> list[Json]:
    return value if isinstance(value, list) else [] if value is None else [value]
