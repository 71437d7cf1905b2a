"""Rewrites a tool's schema so that model APIs accept it. The engine still validates against the original schema."""

import re
from collections.abc import Callable

from surefoot.core.base import as_object
from surefoot.core.model import DECISION_FIELD
from surefoot.core.schema_dialects import as_draft_2020
from surefoot.core.schema_refs import resolve_ref
from surefoot.core.schemas import LIST_OF_SCHEMAS, ONE_SCHEMA, SCHEMAS_BY_NAME, Schema, without
from surefoot.models.decoding import as_objects, as_text

_LOOKAROUND = re.compile(r"\(\?<?[=!]")
_BEYOND_GRAMMARS = re.compile(r"\(\?(?!:)|\\[A-Za-z0-9]|[*+?}]\?")
_DEEPEST_INLINING = 5


def normalised(parameters: Schema) -> Schema:
    """A schema that every API accepts: draft 2020-12, an object at the top, `items` in arrays, and simple patterns."""
    root = _portable(_flat_root(as_draft_2020(parameters)))
    if DECISION_FIELD in as_object(parameters.get("properties")):
        root["properties"][DECISION_FIELD] = parameters["properties"][DECISION_FIELD]
    return root


def inlined(root: Schema) -> Schema:
    """Replace each `$ref` with its target, for a server that drops references. A recursive type is cut off."""

    def expand(schema: Schema, path: tuple[str, ...]) -> Schema:
        if reference := as_text(schema.get("$ref")):
            found = as_object(resolve_ref(root, reference))
            if reference in path or len(path) >= _DEEPEST_INLINING:
                found = {"type": found.get("type", "object")}
            return expand(found | without(schema, "$ref"), (*path, reference))
        return _each_child(without(schema, "$defs"), lambda child: expand(child, path))

    return expand(root, ())


def with_aliases(root: Schema, aliases: dict[str, str]) -> Schema:
    """Rename properties to their aliases. The description gives the real name, which results and errors use."""
    originals = {alias: name for name, alias in aliases.items()}

    def described(schema: Schema) -> Schema:
        schema = _each_child(schema, described)
        for alias, child in as_object(schema.get("properties")).items():
            if alias in originals:
                description = as_text(child.get("description"))
                child["description"] = f"Stands for `{originals[alias]}`. {description}".strip()
        return schema

    return described(as_draft_2020(root, aliases))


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
    """OpenAI and Anthropic refuse a `$ref` or a union at the top, so merge the properties of its parts."""
    properties: Schema = {}
    required: list[str] = []
    for keyword in ("$ref", "allOf", "anyOf", "oneOf"):
        for part in as_objects({"$ref": root.get(keyword)} if keyword == "$ref" else root.get(keyword)):
            part = as_object(resolve_ref(root, as_text(part.get("$ref")))) | part
            for name, schema in as_object(part.get("properties")).items():
                known = properties.setdefault(name, schema)
                if known != schema:
                    properties[name] = {"anyOf": [known, schema]}
            if keyword in ("$ref", "allOf"):
                required += required_of(part)
    flat = without(root, "$ref", "allOf", "anyOf", "oneOf", "not", "enum", "required")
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
        # Describe the pattern instead, unless it has a lookaround (as for a Decimal), which tells a model little.
        if not _LOOKAROUND.search(pattern):
            schema["description"] = f"{as_text(schema.get('description'))} Matches {pattern}".strip()
    return _each_child(schema, _portable)


def _each_child(schema: Schema, change: Callable[[Schema], Schema]) -> Schema:
    """Apply `change` to each direct subschema. Other objects, such as a `default`, are data and stay as they are."""
    changed = dict(schema)
    for keyword, value in schema.items():
        if keyword in ONE_SCHEMA and isinstance(value, dict):
            changed[keyword] = change(value)
        elif keyword in LIST_OF_SCHEMAS and isinstance(value, list):
            changed[keyword] = [change(as_object(child)) for child in value]
        elif keyword in SCHEMAS_BY_NAME and isinstance(value, dict):
            changed[keyword] = {name: change(as_object(child)) for name, child in value.items()}
    return changed
