"""JSON mode, for models with no native tool calls: the prompt lists the tools, and each reply is one JSON object."""

from pydantic_core import from_json

from surefoot.core.base import Json, as_object, compact_json
from surefoot.core.code_fences import strip_code_fence
from surefoot.core.model import DECISION_FIELD, Exchange, Packet, Reply, ToolSpec, Turn
from surefoot.core.schema_refs import resolve_ref
from surefoot.core.schemas import Schema
from surefoot.models.decoding import ObjectWithDuplicateKey, as_text, loads, proposed_call, storable
from surefoot.models.grammar import decision_schema
from surefoot.models.schemas import branches_of, normalised, required_of, types_of
from surefoot.models.wire_format import paragraphs

# A small model that is constrained by a grammar can keep writing one string until its window is full.
MAX_OUTPUT_TOKENS = 2048
_FORMS = """Every reply is one JSON object, never plain text. To call a tool:
{"reason":<one short sentence>,"tool":<name>,"arguments":<object>}
To end the task with your answer:
{"reason":<one short sentence>,"answer":<text>}"""
_HINTS = {
    "minimum": ">=",
    "exclusiveMinimum": ">",
    "maximum": "<=",
    "exclusiveMaximum": "<",
    "format": "",
    "pattern": "matching ",
}


def as_plain_messages(packet: Packet) -> tuple[Packet, Schema]:
    """The packet with its tools in the instructions and its calls as text, and the schema for the reply."""
    tools = [tool.model_copy(update={"parameters": normalised(tool.parameters)}) for tool in packet.tools]
    instructions = packet.instructions
    if tools:
        listing = "\n".join(map(tool_line, tools))
        instructions = f"{instructions}\n\nTools (? marks an optional argument):\n{listing}\n\n{_FORMS}".lstrip()
    turns = [plain for turn in packet.turns for plain in _plain_turns(turn)]
    return Packet(instructions=instructions, task=packet.task, turns=turns, files=packet.files), decision_schema(tools)


def _plain_turns(turn: Turn) -> list[Turn]:
    """One turn for each call, since a reply may hold only one call, and the model imitates its earlier replies."""
    user_text = paragraphs(turn.correction, *turn.messages)
    if not turn.calls:
        text = compact_json({"answer": turn.text}) if turn.text.strip() else ""
        return [Turn(text=text, correction=user_text, files=turn.files)]
    results = [Turn(text=_written(call), correction=_result(call), files=call.files) for call in turn.calls]
    # `for_wire` adds a turn with no text to the user message before it.
    return [*results, Turn(correction=user_text, files=turn.files)]


def _result(call: Exchange) -> str:
    files = f"\nThe result includes the files {compact_json([file.name for file in call.files])}." if call.files else ""
    return f"Result of {call.tool}: {call.content}{files}"


def _written(call: Exchange) -> str:
    arguments = storable(call.arguments)
    decision = as_object(arguments.pop(DECISION_FIELD, None))
    reason = as_text(decision.pop("reason", ""))
    if decision:
        arguments[DECISION_FIELD] = decision
    return compact_json(({"reason": reason} if reason else {}) | {"tool": call.tool, "arguments": arguments})


def read_decision(reply: Reply) -> Reply:
    """Parse the reply's text as a call or an answer. Other text is dropped, so that the model never sees it again."""
    if reply.calls or not reply.text:
        return reply
    if reply.problem:
        return reply.model_copy(update={"text": ""})
    return reply.model_copy(update={"text": ""} | _fields(reply))


def answer_so_far(start: str) -> str:
    """The text of the answer in a decision that is still arriving. It is empty for a call."""
    try:
        decision = as_object(from_json(strip_code_fence(start).encode(), allow_partial="trailing-strings"))
    except ValueError:
        return ""
    return as_text(decision.get("answer")).strip() if decision.get("tool") is None else ""


def _fields(reply: Reply) -> dict[str, Json]:
    try:
        decision = as_object(loads(strip_code_fence(reply.text)))
    except ValueError:
        return {"problem": f"Your reply was cut off or is not valid JSON. {_FORMS}"}
    tool, answer, reason = decision.get("tool"), decision.get("answer"), as_text(decision.get("reason")).strip()
    # An unknown key may be the arguments under another name, and the call must not run without them.
    has_unknown_key = not {"reason", "tool", "arguments", "answer"}.issuperset(decision)
    if has_unknown_key or isinstance(decision, ObjectWithDuplicateKey) or (tool is None) == (answer is None):
        return {"problem": f"Your reply is neither one call nor an answer. {_FORMS}"}
    if tool is None:
        text = answer.strip() if isinstance(answer, str) else compact_json(storable(answer))
        return {"text": text, "reasoning": reply.reasoning or reason}
    call = proposed_call(tool, decision.get("arguments"))
    if reason and not call.problem:
        own = as_object(call.arguments.get(DECISION_FIELD))
        call = call.model_copy(update={"arguments": call.arguments | {DECISION_FIELD: own | {"reason": reason}}})
    return {"calls": [call]}


def tool_line(tool: ToolSpec) -> str:
    """Like `- refund {id: string, note?: string = ""}: Send money back.` It takes far fewer tokens than the schema."""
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
