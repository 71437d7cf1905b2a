"""Reshapes a tool's schema for the wire. These copies only guide the model: the engine checks by the original."""

import re
from collections.abc import Callable
from typing import TypeAlias
from urllib.parse import unquote

from surefoot.core.base import Json
from surefoot.core.model import DECISION_FIELD
from surefoot.core.schema_dialects import as_draft_2020
from surefoot.models.decoding import as_object, as_objects, as_text

Schema: TypeAlias = dict[str, Json]

_ONE = ("items", "additionalProperties", "contains", "not", "if", "then", "else")
_MANY = ("anyOf", "oneOf", "allOf", "prefixItems")
_NAMED = ("properties", "patternProperties", "$defs", "dependentSchemas")
_LOOKAROUND = re.compile(r"\(\?<?[=!]")
_BEYOND_GRAMMARS = re.compile(r"\(\?(?!:)|\\[A-Za-z0-9]|[*+?}]\?")
_DEEPEST_INLINING = 5


def normalised(parameters: Schema) -> Schema:
    """What every API takes: draft 2020-12, an object with properties at the top, items in arrays, plain patterns."""
    root = _portable(_flat_root(as_draft_2020(parameters)))
    if DECISION_FIELD in as_object(parameters.get("properties")):
        root["properties"][DECISION_FIELD] = parameters["properties"][DECISION_FIELD]
    return root


def inlined(root: Schema) -> Schema:
    """With each reference replaced by its target, for a server that drops references. Recursion is cut short."""

    def expand(schema: Schema, path: tuple[str, ...]) -> Schema:
        if reference := as_text(schema.get("$ref")):
            found = target(root, reference)
            if reference in path or len(path) >= _DEEPEST_INLINING:
                found = {"type": found.get("type", "object")}
            return expand(found | _without(schema, "$ref"), (*path, reference))
        return _each_child(_without(schema, "$defs"), lambda child: expand(child, path))

    return expand(root, ())


def with_stand_ins(root: Schema, stand_ins: dict[str, str]) -> Schema:
    """With properties renamed. The description gives the real name, which results and error messages use."""
    originals = {stand_in: name for name, stand_in in stand_ins.items()}

    def described(schema: Schema) -> Schema:
        schema = _each_child(schema, described)
        for stand_in, child in as_object(schema.get("properties")).items():
            if stand_in in originals:
                child["description"] = (
                    f"Stands for `{originals[stand_in]}`. {as_text(child.get('description'))}".strip()
                )
        return schema

    return described(as_draft_2020(root, stand_ins))


def target(root: Schema, reference: str) -> Schema:
    """What a reference points to; a schema that allows anything, if that is not in this document."""
    start, *steps = unquote(reference).split("/")
    found: Json = root if start == "#" else {}
    for step in steps:
        holder = {str(at): item for at, item in enumerate(found)} if isinstance(found, list) else as_object(found)
        found = holder.get(step.replace("~1", "/").replace("~0", "~"))
    return as_object(found)


def types_of(schema: Schema) -> list[str]:
    declared = schema.get("type")
    types = [name for name in (declared if isinstance(declared, list) else [declared]) if isinstance(name, str)]
    return types or (["object"] if "properties" in schema else ["array"] if "items" in schema else [])


def required_of(schema: Schema) -> list[str]:
    names = schema.get("required")
    return [name for name in names if isinstance(name, str)] if isinstance(names, list) else []


def branches_of(schema: Schema) -> list[Schema]:
    """The alternatives of a schema. An `allOf` of one is how older generators annotate a reference."""
    branches = schema.get("anyOf") or schema.get("oneOf")
    if isinstance(branches, list):
        return [as_object(branch) for branch in branches]
    return parts if len(parts := as_objects(schema.get("allOf"))) == 1 else []


def _flat_root(root: Schema) -> Schema:
    """Both vendors refuse a top level that is a reference or a union, so its parts' properties are pooled."""
    properties: Schema = {}
    required: list[str] = []
    for keyword in ("$ref", "allOf", "anyOf", "oneOf"):
        for part in as_objects({"$ref": root.get(keyword)} if keyword == "$ref" else root.get(keyword)):
            part = target(root, as_text(part.get("$ref"))) | part
            for name, schema in as_object(part.get("properties")).items():
                known = properties.setdefault(name, schema)
                if known != schema:
                    properties[name] = {"anyOf": [known, schema]}
            if keyword in ("$ref", "allOf"):
                required += required_of(part)
    flat = _without(root, "$ref", "allOf", "anyOf", "oneOf", "not", "enum", "required")
    flat |= {"type": "object", "properties": properties | as_object(root.get("properties"))}
    if "properties" not in root and not properties:
        flat.setdefault("additionalProperties", True)
    if required := required + required_of(root):
        flat["required"] = list(dict.fromkeys(required))
    return flat


def _portable(schema: Schema) -> Schema:
    schema = dict(schema)
    if schema.get("items") is False:
        schema.setdefault("maxItems", len(as_objects(schema.get("prefixItems"))))
    if "array" in types_of(schema) and not isinstance(schema.get("items"), dict):
        schema["items"] = {}
    pattern = as_text(schema.get("pattern"))
    if pattern and (_BEYOND_GRAMMARS.search(pattern) or not (pattern.startswith("^") and pattern.endswith("$"))):
        # Servers that compile tools into a grammar fail the whole request on such a pattern.
        del schema["pattern"]
        # One with a lookaround, like pydantic's for a Decimal, would cost tokens and tell the model little.
        if not _LOOKAROUND.search(pattern):
            schema["description"] = f"{as_text(schema.get('description'))} Matches {pattern}".strip()
    return _each_child(schema, _portable)


def _each_child(schema: Schema, change: Callable[[Schema], Schema]) -> Schema:
    """Goes by keyword, because a property may itself be called `items` or `pattern`, and a default is not a schema."""
    changed = dict(schema)
    for keyword, value in schema.items():
        if keyword in _ONE and isinstance(value, dict):
            changed[keyword] = change(value)
        elif keyword in _MANY and isinstance(value, list):
            changed[keyword] = [change(as_object(child)) for child in value]
        elif keyword in _NAMED and isinstance(value, dict):
            changed[keyword] = {name: change(as_object(child)) for name, child in value.items()}
    return changed


def _without(schema: Schema, *keywords: str) -> Schema:
    return {keyword: value for keyword, value in schema.items() if keyword not in keywords}
