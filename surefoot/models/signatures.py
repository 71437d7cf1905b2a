"""Describes each tool on one line, for JSON mode. This takes far fewer tokens than the JSON Schema."""

from surefoot.core.base import as_object, compact_json
from surefoot.core.model import DECISION_FIELD, ToolSpec
from surefoot.core.schema_refs import resolve_ref
from surefoot.core.schemas import Schema
from surefoot.models.decoding import as_text
from surefoot.models.schemas import branches_of, required_of, types_of

_HINTS = {
    "minimum": ">=",
    "exclusiveMinimum": ">",
    "maximum": "<=",
    "exclusiveMaximum": "<",
    "format": "",
    "pattern": "matching ",
}


def tool_line(tool: ToolSpec) -> str:
    """Like `- refund {order_id: string, note?: string = ""}: Send money back.`"""
    properties = {name: schema for name, schema in tool.parameters["properties"].items() if name != DECISION_FIELD}
    arguments = _SignatureWriter(tool.parameters).object(tool.parameters | {"properties": properties})
    return f"- {tool.name} {arguments}: {_one_line(tool.description)}".removesuffix(": ")


def _one_line(text: str) -> str:
    return " ".join(text.split())


class _SignatureWriter:
    def __init__(self, root: Schema) -> None:
        self._root = root
        self._written: set[str] = set()

    def object(self, schema: Schema) -> str:
        required = required_of(schema)
        fields = [
            self._field(name if name in required else f"{name}?", as_object(item))
            for name, item in as_object(schema.get("properties")).items()
        ]
        if others := schema.get("additionalProperties", "properties" not in schema):
            fields.append(f"[key]: {self._type(as_object(others))}")
        return "{" + ", ".join(fields) + "}"

    def _field(self, name: str, schema: Schema) -> str:
        text = f"{name}: {self._type(schema)}"
        if schema.get("default") is not None:
            text += f" = {compact_json(schema['default'])}"
        description = _one_line(as_text(schema.get("description")))
        return f"{text} ({description})" if description else text

    def _type(self, schema: Schema) -> str:
        if reference := as_text(schema.get("$ref")):
            name = reference.rpartition("/")[2]
            if reference in self._written:
                return name
            self._written.add(reference)
            return f"{name} {self._type(as_object(resolve_ref(self._root, reference)))}"
        if "const" in schema:
            return compact_json(schema["const"])
        if isinstance(schema.get("enum"), list):
            return "|".join(map(compact_json, schema["enum"]))
        if "properties" not in schema and (branches := branches_of(schema)):
            return "|".join(map(self._type, branches))
        return "|".join(self._plain(schema, name) for name in types_of(schema)) or "any"

    def _plain(self, schema: Schema, name: str) -> str:
        if name == "object":
            return self.object(schema)
        if name == "array" and isinstance(places := schema.get("prefixItems"), list):
            return "[" + ", ".join(self._type(as_object(place)) for place in places) + "]"
        if name == "array":
            return f"[{self._type(as_object(schema.get('items')))}, ...]"
        return " ".join([name, *(f"{sign}{schema[keyword]}" for keyword, sign in _HINTS.items() if keyword in schema)])
