"""Translates between Surefoot's packets and pydantic-ai's messages. Importing this needs the `pydantic-ai` extra."""

from dataclasses import replace
from typing import Any

from pydantic_ai import messages as ai
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.tools import ToolDefinition

from surefoot.core.base import Json, as_object, digest
from surefoot.core.model import Attachment, Exchange, Packet, Turn
from surefoot.models.adapter import CUT_OFF, MALFORMED, REFUSED, ParsedResponse
from surefoot.models.attachments import user_content
from surefoot.models.decoding import as_objects, proposed_call, split_reasoning, storable
from surefoot.models.prices import Tokens
from surefoot.models.wire_format import with_calls

_PROBLEMS = {"length": CUT_OFF, "content_filter": REFUSED, "error": MALFORMED}
# pydantic-ai sends a signature back only if these fields show that the same provider made it.
_ORIGIN = {"model_name", "provider_name", "canonical_system"}


def parameters(packet: Packet) -> ModelRequestParameters:
    # A strict schema would make every optional argument required.
    tools = [
        ToolDefinition(
            name=t.name, description=t.description, parameters_json_schema=storable(t.parameters), strict=False
        )
        for t in packet.tools
    ]
    return ModelRequestParameters(function_tools=tools)


def conversation(packet: Packet, signs_prefix: bool) -> tuple[list[ai.ModelMessage], str]:
    """The messages, and a digest of their content.

    With `signs_prefix`, a turn's thinking is left out if anything before it has changed, because Claude refuses it.
    """
    system = [ai.SystemPromptPart(storable(packet.instructions))] if packet.instructions else []
    messages: list[ai.ModelMessage] = [ai.ModelRequest([*system, *_user(packet.task, packet.files)])]
    prefix = digest(storable(packet.model_dump(exclude={"turns"})))
    for turn in packet.turns:
        if signs_prefix and turn.native and as_object(turn.native.data).get("prefix") != prefix:
            turn = turn.model_copy(update={"native": None})
        request = ai.ModelRequest([*map(_result, turn.calls), *_user(turn.correction, turn.files)])
        messages += [_response(turn), request]
        prefix = digest(prefix, storable(turn.model_dump()))
    return messages, prefix


def parsed(response: ai.ModelResponse, prefix: str) -> ParsedResponse:
    tagged, text = split_reasoning("".join(part.content for part in response.parts if isinstance(part, ai.TextPart)))
    usage, native = response.usage, _native(response)
    return ParsedResponse(
        text=text,
        calls=[proposed_call(call.tool_name, call.args, call.tool_call_id) for call in response.tool_calls],
        reasoning=response.thinking or tagged,
        native=native and native | {"prefix": prefix},
        tokens=Tokens(usage.input_tokens, usage.output_tokens, usage.cache_read_tokens, usage.cache_write_tokens),
        problem=_PROBLEMS.get(response.finish_reason or ""),
        filtered=response.finish_reason == "content_filter",
    )


def text_in(event: ai.ModelResponseStreamEvent) -> str:
    if isinstance(event, ai.PartStartEvent) and isinstance(event.part, ai.TextPart):
        return event.part.content
    if isinstance(event, ai.PartDeltaEvent) and isinstance(event.delta, ai.TextPartDelta):
        return event.delta.content_delta
    return ""


def _native(response: ai.ModelResponse) -> dict[str, Json] | None:
    """The parts to send back, or None if they hold no thinking and no signature. Calls keep only their signatures."""
    parts = [
        replace(part, args=None) if isinstance(part, ai.ToolCallPart) else part
        for part in response.parts
        if isinstance(part, ai.TextPart | ai.ThinkingPart | ai.ToolCallPart)
    ]
    if not any(isinstance(part, ai.ThinkingPart) or part.provider_details for part in parts):
        return None
    [dumped] = ai.ModelMessagesTypeAdapter.dump_python([replace(response, parts=parts)], mode="json", exclude_none=True)
    typed = [part | {"type": part["part_kind"]} for part in dumped["parts"]]
    return {name: dumped[name] for name in _ORIGIN & dumped.keys()} | {"parts": typed}


def _response(turn: Turn) -> ai.ModelMessage:
    native = as_object(turn.native and turn.native.data)
    plain = [{"part_kind": "text", "content": storable(turn.text)}] if turn.text else []
    parts = with_calls(as_objects(native.get("parts")) or plain, "tool-call", turn.calls, _call)
    return ai.ModelMessagesTypeAdapter.validate_python([native | {"kind": "response", "parts": parts}])[0]


def _call(call: Exchange) -> dict[str, Json]:
    return {"part_kind": "tool-call", "tool_name": call.tool, "args": call.arguments, "tool_call_id": call.wire_id}


def _result(call: Exchange) -> ai.ToolReturnPart:
    return ai.ToolReturnPart(call.tool, _content(call.content, call.files), call.wire_id)


def _user(text: str, files: list[Attachment]) -> list[ai.UserPromptPart]:
    return [ai.UserPromptPart(_content(text, files))] if text or files else []


def _content(text: str, files: list[Attachment]) -> Any:
    parts = [
        storable(part) if isinstance(part, str) else ai.BinaryContent(part.data, media_type=part.media_type)
        for part in user_content(text, files)
    ]
    return parts if files else storable(text)
