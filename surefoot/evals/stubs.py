"""Results for stubbed writes that fit their tools' return types."""

from collections.abc import Sequence

from pydantic import ValidationError

from surefoot.authoring.agent import Agent
from surefoot.authoring.family import tools_of
from surefoot.core.base import Json, compact_json
from surefoot.core.schema_refs import resolve_ref

_FORMATS = {
    "date": "2000-01-01",
    "date-time": "2000-01-01T00:00:00Z",
    "time": "00:00:00",
    "duration": "PT1S",
    "uuid": "00000000-0000-4000-8000-000000000000",
    "uri": "https://stub.invalid/",
    "email": "stub@example.com",
}


def stubs_for(family: Sequence[Agent]) -> dict[str, Json]:
    """A sample result for each write. If no sample fits its type, the engine reports the result as not known."""
    stubs = {}
    for name, tool in (item for agent in family for item in tools_of([agent]).items()):
        signature = tool.signature
        for text in ("stub", "1") if tool.policy.writes else ():
            value = _sample(signature.output, signature.output, text, 0) if signature.output else None
            try:
                if signature.result:
                    signature.result.validate_json(compact_json(value), by_name=True)
            except ValidationError:
                continue
            stubs[name] = value
            break
    return stubs


def _sample(schema: Json, root: Json, text: str, depth: int) -> Json:
    if not isinstance(schema, dict) or depth > 12:
        return None
    if "$ref" in schema:
        return _sample(resolve_ref(root, schema["$ref"]), root, text, depth + 1)
    if "const" in schema or "enum" in schema:
        return schema["const"] if "const" in schema else schema["enum"][0]
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return _sample(options[0], root, text, depth + 1)
    match schema.get("type"):
        case "object":
            fields = schema.get("properties", {})
            return {
                name: field["default"] if "default" in field else _sample(field, root, text, depth + 1)
                for name, field in fields.items()
            }
        case "array":
            items = schema.get("prefixItems") or [schema.get("items")] * schema.get("minItems", 0)
            return [_sample(item, root, text, depth + 1) for item in items]
        case "string":
            return _FORMATS.get(schema.get("format", ""), text.ljust(schema.get("minLength", 0), "0"))
        case "integer" | "number":
            return schema.get("minimum", schema.get("exclusiveMinimum", 0) + 1)
        case "boolean":
            return True
    return None
