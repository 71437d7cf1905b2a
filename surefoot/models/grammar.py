"""The schema of a reply in JSON mode. It uses only keywords that llama-server and Ollama can compile to a grammar."""

from surefoot.core.base import as_object
from surefoot.core.model import ToolSpec
from surefoot.core.schema_refs import resolve_ref
from surefoot.core.schemas import Schema
from surefoot.models.decoding import as_text
from surefoot.models.schemas import branches_of, required_of, types_of

_REASON = {"type": "string", "maxLength": 200}
# llama-server has read an empty schema as "any object", which would rule out every other value.
_ANYTHING = {"anyOf": [{"type": name} for name in ("string", "number", "boolean", "null", "object", "array")]}
_FORMATS = ("date", "time", "date-time", "uuid")
_SIZES = {"string": ("minLength", "maxLength"), "array": ("minItems", "maxItems")}
# A grammar expands a length limit into that many rules, and llama-server refuses a large grammar.
_LONGEST_REPETITION = 200


def decision_schema(tools: list[ToolSpec]) -> Schema:
    """The schema of one call or one answer. `reason` comes first, so that the model reasons before it chooses."""
    definitions: dict[str, Schema] = {}
    choices = [
        _record(reason=_REASON, tool={"const": tool.name}, arguments=_SchemaCopier(tool.parameters, definitions).root())
        for tool in tools
    ]
    choices.append(_record(reason=_REASON, answer={"type": "string"}))
    return {"anyOf": choices} | ({"$defs": definitions} if definitions else {})


def _record(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


class _SchemaCopier:
    """Copies one tool's schema into the combined schema, and moves the targets of its references to the top `$defs`."""

    def __init__(self, parameters: Schema, definitions: dict[str, Schema]) -> None:
        self._parameters = parameters
        self._definitions = definitions
        self._names: dict[str, str] = {}

    def root(self) -> Schema:
        return self._copy(self._parameters)

    def _copy(self, schema: Schema) -> Schema:
        if reference := as_text(schema.get("$ref")):
            return {"$ref": f"#/$defs/{self._move_to_defs(reference)}"}
        if "const" in schema:
            return {"const": schema["const"]}
        if schema.get("enum") and isinstance(schema["enum"], list):
            return {"enum": schema["enum"]}
        if "properties" not in schema and (branches := branches_of(schema)):
            return {"anyOf": [self._copy(branch) for branch in branches]}
        choices = [self._typed(schema, name) for name in types_of(schema)]
        return _ANYTHING if not choices else choices[0] if len(choices) == 1 else {"anyOf": choices}

    def _move_to_defs(self, reference: str) -> str:
        if reference not in self._names:
            # Reserve the name first, since the target may refer to itself. Names are numbered, since tools' may clash.
            name = self._names[reference] = f"d{len(self._definitions)}"
            self._definitions[name] = {}
            self._definitions[name] = self._copy(as_object(resolve_ref(self._parameters, reference)))
        return self._names[reference]

    def _typed(self, schema: Schema, name: str) -> Schema:
        if name == "object":
            return self._object(schema)
        if name not in ("string", "integer", "number", "boolean", "null", "array"):
            return _ANYTHING
        typed: Schema = {"type": name}
        for keyword in _SIZES.get(name, ()):
            if type(schema.get(keyword)) is int and schema[keyword] <= _LONGEST_REPETITION:
                typed[keyword] = schema[keyword]
        if name == "string" and schema.get("format") in _FORMATS:
            typed["format"] = schema["format"]
        if name == "array":
            # A grammar requires every item of `prefixItems`, so use it only if the tuple has a fixed length.
            places = schema.get("prefixItems")
            if isinstance(places, list) and schema.get("minItems") == schema.get("maxItems") == len(places):
                typed["prefixItems"] = [self._copy(as_object(place)) for place in places]
            else:
                typed["items"] = _ANYTHING if places else self._copy(as_object(schema.get("items")))
        return typed

    def _object(self, schema: Schema) -> Schema:
        properties = {name: self._copy(as_object(item)) for name, item in as_object(schema.get("properties")).items()}
        others = schema.get("additionalProperties", "properties" not in schema)
        if not properties and others is True:
            return {"type": "object"}
        return {
            "type": "object",
            "properties": properties,
            "required": [name for name in required_of(schema) if name in properties],
            "additionalProperties": self._copy(others) if others and isinstance(others, dict) else others is not False,
        }
