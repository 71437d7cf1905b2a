"""The schema that binds a reply in JSON mode, kept to what llama-server and Ollama compile into a grammar."""

from surefoot.core.model import ToolSpec
from surefoot.models.decoding import as_object, as_text
from surefoot.models.schemas import Schema, branches_of, required_of, target, types_of

_REASON = {"type": "string", "maxLength": 200}
# llama-server has read an empty schema as "any object", which would rule out every other value.
_ANYTHING = {"anyOf": [{"type": name} for name in ("string", "number", "boolean", "null", "object", "array")]}
_FORMATS = ("date", "time", "date-time", "uuid")
_SIZES = {"string": ("minLength", "maxLength"), "array": ("minItems", "maxItems")}
# A grammar spells a repetition out, and llama-server refuses one that is long.
_LONGEST_REPETITION = 200


def decision_schema(tools: list[ToolSpec]) -> Schema:
    """A call of one of the tools, or an answer. The reason comes first, so that it can shape what follows."""
    definitions: dict[str, Schema] = {}
    choices = [
        _record(reason=_REASON, tool={"const": tool.name}, arguments=_Hoister(tool.parameters, definitions).root())
        for tool in tools
    ]
    choices.append(_record(reason=_REASON, answer={"type": "string"}))
    return {"anyOf": choices} | ({"$defs": definitions} if definitions else {})


def _record(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


class _Hoister:
    """Copies one tool's schema. References resolve from the top of the document, so their targets move there."""

    def __init__(self, parameters: Schema, definitions: dict[str, Schema]) -> None:
        self._parameters = parameters
        self._definitions = definitions
        self._names: dict[str, str] = {}

    def root(self) -> Schema:
        return self._copy(self._parameters)

    def _copy(self, schema: Schema) -> Schema:
        if reference := as_text(schema.get("$ref")):
            return {"$ref": f"#/$defs/{self._hoist(reference)}"}
        if "const" in schema:
            return {"const": schema["const"]}
        if schema.get("enum") and isinstance(schema["enum"], list):
            return {"enum": schema["enum"]}
        if "properties" not in schema and (branches := branches_of(schema)):
            return {"anyOf": [self._copy(branch) for branch in branches]}
        choices = [self._typed(schema, name) for name in types_of(schema)]
        return _ANYTHING if not choices else choices[0] if len(choices) == 1 else {"anyOf": choices}

    def _hoist(self, reference: str) -> str:
        if reference not in self._names:
            # Take the name first: the target may refer to itself. Two tools may use one name for two things.
            name = self._names[reference] = f"d{len(self._definitions)}"
            self._definitions[name] = {}
            self._definitions[name] = self._copy(target(self._parameters, reference))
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
            # A grammar would demand every item of a tuple, so a tuple is bound only where all are required.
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
