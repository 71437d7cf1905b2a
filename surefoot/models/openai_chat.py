"""OpenAI's Chat Completions API, and the many servers that imitate it."""

import re
from collections.abc import Callable
from typing import ClassVar

from surefoot.core.base import Json, as_object, compact_json
from surefoot.core.model import Attachment, Exchange, Packet, ToolSpec, Turn
from surefoot.models.adapter import CUT_OFF, REFUSED, Adapter, ParsedResponse, RequestParts
from surefoot.models.attachments import PDF, Content, content_after_results, data_url, pdf_name, user_content
from surefoot.models.decoding import as_count, as_objects, as_text, joined, proposed_call, split_reasoning
from surefoot.models.endpoints import Endpoint, Vendor
from surefoot.models.failures import failure_in
from surefoot.models.prices import Tokens
from surefoot.models.quirks import NO_REASONING, NO_SIGNATURE, Quirk
from surefoot.models.streams import Assembler, merge
from surefoot.models.transport import HttpResponse

OPENAI = Vendor("https://api.openai.com/v1", "OPENAI_BASE_URL", "OPENAI_API_KEY", prices="openai")

_OPENAI_HOSTS = (".api.openai.com", ".openai.azure.com", ".cognitiveservices.azure.com")
_OUTPUT_CAPS = {"max_tokens", "max_completion_tokens"}
# DeepSeek, OpenRouter and Gemini need these fields sent back. Some servers send `reasoning` but refuse it as input.
_FIELDS_TO_SEND_BACK = ("reasoning_content", "reasoning_details", "extra_content")
_PROBLEMS = {"length": CUT_OFF, "max_tokens": CUT_OFF, "model_length": CUT_OFF, "content_filter": REFUSED}
_ABANDONED = ("error", "abort", "insufficient_system_resource")
_ACKNOWLEDGEMENT = "I have read the results."


class _ChunkAssembler(Assembler):
    def __init__(self) -> None:
        self._body: dict[str, Json] = {}
        self._message: dict[str, Json] = {}
        self._parts: list[Json] = []
        self._details: list[dict[str, Json]] = []
        self._calls: list[dict[str, Json]] = []

    def add(self, event: dict[str, Json]) -> str:
        choice = _choice(event)
        delta = as_object(choice.get("delta")) if not choice.get("index") else {}
        merge(self._body, {"usage": event.get("usage"), "finish_reason": choice.get("finish_reason")})
        for call in as_objects(delta.pop("tool_calls", None)):
            self._add_call(call)
        for detail in as_objects(delta.pop("reasoning_details", None)):
            self._add_detail(detail)
        content = delta.get("content")
        if isinstance(content, list):  # Mistral sends reasoning as parts, and text as strings.
            self._parts += [self._message.pop("content", ""), *delta.pop("content")]
        merge(self._message, delta)
        return _text_without_reasoning(content)

    def body(self, saw_done: bool) -> dict[str, Json] | None:
        finish = self._body.get("finish_reason")
        # Some servers give no finish reason. A call with no arguments yet may then be one that was cut off.
        if not (finish or (saw_done and all(call["function"].get("arguments") for call in self._calls))):
            return None
        message = self._message | {"tool_calls": self._calls, "reasoning_details": self._details or None}
        if self._parts:
            message["content"] = [*self._parts, message.get("content")]
        return {"choices": [{"message": message, "finish_reason": finish}], "usage": self._body.get("usage")}

    def _add_call(self, piece: dict[str, Json]) -> None:
        index, function = piece.get("index"), as_object(piece.pop("function", None))
        name = as_text(function.pop("name", None))
        call = next((call for call in reversed(self._calls) if index in (None, call.get("index"))), None)
        # Gemini gives parallel calls the same index, or none.
        if call is None or (name and (piece.get("id") != call.get("id") if piece.get("id") else index is None)):
            self._calls.append(call := {"function": {"name": ""}})
        merge(call, piece | {"function": function, "id": call.get("id") or piece.get("id")})
        if name != call["function"]["name"]:  # Some servers repeat the name in each piece.
            call["function"]["name"] += name

    def _add_detail(self, piece: dict[str, Json]) -> None:
        """OpenRouter sends a block of reasoning in pieces, and its signature covers the whole block."""
        last = self._details[-1] if self._details else {}
        if last and "data" not in piece and all(last.get(name) == piece.get(name) for name in ("type", "index")):
            merge(last, piece)
        else:
            self._details.append(piece)


class OpenAIChat(Adapter):
    """A model behind Chat Completions: OpenAI, vLLM, llama.cpp, DeepSeek, Qwen, OpenRouter and the like."""

    _provider = "openai-chat"
    _vendor = OPENAI
    _path = "/chat/completions"
    _assembler = _ChunkAssembler
    _stream_fields: ClassVar[list[dict[str, Json]]] = [
        {"stream": True, "stream_options": {"include_usage": True}},
        {"stream": True},
    ]
    _legal_id = re.compile(r"[A-Za-z0-9_.:-]{1,40}")
    _has_json_mode = True

    def _build_request(self, prompt: RequestParts) -> dict[str, Json]:
        packet = prompt.packet
        at_openai = f".{prompt.endpoint.url.host}".endswith(_OPENAI_HOSTS)
        # Other servers' chat templates concatenate the content as a string, and fail on null.
        no_text = None if at_openai else ""
        messages = chat_messages(
            packet, _user, lambda turn: _with_placeholders(_assistant(turn, no_text), prompt.quirks), _tool_result
        )
        request: dict[str, Json] = {"model": self.model, "messages": messages}
        if packet.tools:
            request["tools"] = [function_tool(tool) for tool in packet.tools]
        if prompt.schema:
            bound = {"name": "decision", "schema": prompt.schema}
            request["response_format"] = {"type": "json_schema", "json_schema": bound}
        if prompt.options.max_output_tokens and _OUTPUT_CAPS.isdisjoint(self._extra_body):
            request["max_completion_tokens" if at_openai else "max_tokens"] = prompt.options.max_output_tokens
        return request

    def _parse_response(self, body: dict[str, Json], request: dict[str, Json]) -> ParsedResponse | None:
        choice = _choice(body)
        message, finish = choice.get("message"), as_text(choice.get("finish_reason")).lower()
        finish = finish.partition(":")[0]  # Gemini adds the cause: "content_filter: PROHIBITED_CONTENT".
        if finish in _ABANDONED or not (isinstance(message, dict) or finish in _PROBLEMS):
            return None
        message = as_object(message)
        parts = as_objects(message.get("content"))
        thoughts = [part for part in parts if part.get("type") in ("thinking", "reasoning")]
        thought = "".join(joined(part.get("thinking") or part.get("text")) for part in thoughts)
        tagged, text = split_reasoning(_text_without_reasoning(message.get("content")))
        refusal = "".join(as_text(part.get("refusal")) for part in (message, *parts))
        calls = _calls(message)
        functions = [as_object(call.get("function")) or call for call in calls]
        reasoning = as_text(message.get("reasoning_content")) or as_text(message.get("reasoning"))
        return ParsedResponse(
            text=text or refusal,
            calls=[
                proposed_call(function.get("name"), function.get("arguments"), call.get("id"))
                for call, function in zip(calls, functions, strict=True)
            ],
            reasoning=reasoning or thought or tagged,
            native=_native(message, calls),
            tokens=_tokens(as_object(body.get("usage"))),
            problem=REFUSED if refusal else _PROBLEMS.get(finish),
            filtered=finish == "content_filter",
        )

    async def _lacks_tools(self, response: HttpResponse, endpoint: Endpoint) -> bool:
        if await super()._lacks_tools(response, endpoint):
            return True
        called = _calls(as_object(_choice(as_object(response.body)).get("message")))
        if called or response.headers.get("server") != "llama.cpp" or response.status not in (200, 400, 500):
            return False
        # llama-server silently drops the tools if its chat template has none, so ask it whether it supports tools.
        root = endpoint.url.path.rstrip("/").removesuffix("/v1")
        url = endpoint.url.copy_with(path=f"{root}/props").copy_set_param("model", self.model)
        described = await self._transport.send(endpoint, url, self._headers)
        if described.status >= 500 and (failure := failure_in(described)):
            raise failure.error(endpoint, self.name)
        properties = as_object(described.body)
        if window := as_count(as_object(properties.get("default_generation_settings")).get("n_ctx")):
            self._windows[endpoint.address] = window
        return as_object(properties.get("chat_template_caps")).get("supports_tools") is False


def chat_messages(
    packet: Packet,
    user: Callable[[Content], Json],
    assistant: Callable[[Turn], Json],
    result: Callable[[Exchange], Json],
) -> list[Json]:
    """The conversation in the layout that Chat Completions and Ollama share."""
    messages = [{"role": "system", "content": packet.instructions}] if packet.instructions else []
    messages.append(user(user_content(packet.task, packet.files)))
    for turn in packet.turns:
        messages += [assistant(turn), *map(result, turn.calls)]
        content = content_after_results(turn)
        if turn.calls and content:
            # Mistral's chat templates require an assistant message between a tool result and a user message.
            messages.append(assistant(Turn(text=_ACKNOWLEDGEMENT)))
        if content:
            messages.append(user(content))
    return messages


def function_tool(tool: ToolSpec) -> dict[str, Json]:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def _user(content: Content) -> dict[str, Json]:
    # Text alone stays a string, because servers with no vision may take nothing else.
    return {"role": "user", "content": content[0] if len(content) == 1 else [_part(part) for part in content]}


def _part(part: str | Attachment) -> dict[str, Json]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if part.media_type == PDF:
        return {"type": "file", "file": {"filename": pdf_name(part), "file_data": data_url(part)}}
    return {"type": "image_url", "image_url": {"url": data_url(part)}}


def _tool_result(call: Exchange) -> dict[str, Json]:
    return {"role": "tool", "tool_call_id": call.wire_id, "content": call.content}


def _assistant(turn: Turn, no_text: str | None) -> dict[str, Json]:
    native = as_object(turn.native and turn.native.data)
    message = {"role": "assistant", "content": turn.text or no_text} | as_object(native.get("message"))
    if turn.calls:
        message["tool_calls"] = [
            {
                "id": call.wire_id,
                "type": "function",
                "function": {"name": call.tool, "arguments": compact_json(call.arguments)},
            }
            | as_object(as_object(native.get("calls")).get(str(place)))
            for place, call in enumerate(turn.calls)
        ]
    return message


def _with_placeholders(message: dict[str, Json], quirks: frozenset[Quirk]) -> dict[str, Json]:
    """Add the fields that this server requires in an assistant message. They are missing if another model wrote it."""
    if Quirk.REASONING_IN_EVERY_REPLY in quirks and not message.get("reasoning_content"):
        message["reasoning_content"] = NO_REASONING
    calls = message.get("tool_calls", [])
    # Gemini signs only the first of parallel calls, and OpenRouter keeps the signature in `reasoning_details`.
    signed = message.get("reasoning_details") or any(call.get("extra_content") for call in calls)
    if Quirk.SIGNED_CALLS in quirks and not signed:
        for call in calls:
            call["extra_content"] = NO_SIGNATURE
    return message


def _choice(body: dict[str, Json]) -> dict[str, Json]:
    return next(iter(as_objects(body.get("choices"))), {})


def _calls(message: dict[str, Json]) -> list[dict[str, Json]]:
    return as_objects(message.get("tool_calls")) or as_objects(message.get("function_call"))


def _text_without_reasoning(content: Json) -> str:
    parts = content if isinstance(content, list) else [content]
    return joined([part for part in parts if as_object(part).get("type") not in ("thinking", "reasoning")])


def _native(message: dict[str, Json], calls: list[dict[str, Json]]) -> dict[str, Json] | None:
    def returned(holder: dict[str, Json]) -> dict[str, Json]:
        return {name: holder[name] for name in _FIELDS_TO_SEND_BACK if holder.get(name) is not None}

    signed = {str(place): fields for place, call in enumerate(calls) if (fields := returned(call))}
    return {"message": returned(message), "calls": signed} if signed or returned(message) else None


def _tokens(usage: dict[str, Json]) -> Tokens:
    details = as_object(usage.get("prompt_tokens_details"))
    sent = as_count(usage.get("prompt_tokens"))
    # Some servers bill reasoning and count it only in the total.
    rest = as_count(usage.get("total_tokens")) - sent if sent else 0
    return Tokens(
        input=sent,
        output=max(as_count(usage.get("completion_tokens")), rest),
        cached=as_count(details.get("cached_tokens")) or as_count(usage.get("prompt_cache_hit_tokens")),
        cache_written=as_count(details.get("cache_write_tokens")),
    )
