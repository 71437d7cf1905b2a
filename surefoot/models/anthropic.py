from functools import reduce
from typing import ClassVar

from surefoot.core.base import Json, as_object, digest
from surefoot.core.model import Attachment, Exchange, Turn
from surefoot.models.adapter import CUT_OFF, MALFORMED, REFUSED, Adapter, ParsedResponse, RequestParts
from surefoot.models.attachments import PDF, encoded, user_content
from surefoot.models.decoding import as_count, as_objects, as_text, proposed_call, storable
from surefoot.models.endpoints import Vendor
from surefoot.models.prices import Tokens
from surefoot.models.quirks import NO_REASONING, Quirk
from surefoot.models.streams import Assembler, merge
from surefoot.models.wire_format import with_calls

# Anthropic's base URL has no `/v1`, unlike OpenAI's, but users often add it.
ANTHROPIC = Vendor(
    "https://api.anthropic.com", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY", "anthropic", own_path="/v1(/messages)?"
)
# The API requires `max_tokens`, and thinking counts against it.
_MAX_OUTPUT_TOKENS = 16384
_CACHE = {"type": "ephemeral"}
_THINKING = ("thinking", "redacted_thinking")
_PROBLEMS = {
    "max_tokens": CUT_OFF,
    "model_context_window_exceeded": CUT_OFF,
    "pause_turn": CUT_OFF,
    "refusal": REFUSED,
    "schema_enforcement_failed": MALFORMED,
}


class _MessageAssembler(Assembler):
    def __init__(self) -> None:
        self._message: dict[str, Json] = {}
        self._blocks: dict[int, dict[str, Json]] = {}
        self._stopped = False

    def add(self, event: dict[str, Json]) -> str:
        kind, delta = event.get("type"), as_object(event.get("content_block") or event.get("delta"))
        if kind == "message_start":
            merge(self._message, as_object(event.get("message")))
        elif kind == "message_delta":
            merge(self._message, delta | {"usage": event.get("usage")})
        elif kind == "message_stop":
            self._stopped = True
        elif kind in ("content_block_start", "content_block_delta"):
            block = self._blocks.setdefault(as_count(event.get("index")), {})
            merge(block, delta | {"type": block.get("type") or delta.get("type")})
            return as_text(delta.get("text")) if block["type"] == "text" else ""
        return ""

    def body(self, saw_done: bool) -> dict[str, Json] | None:
        for block in self._blocks.values():
            if arguments := block.pop("partial_json", None):
                block["input"] = arguments
        return self._message | {"content": list(self._blocks.values())} if self._stopped else None


class Anthropic(Adapter):
    """A model behind Anthropic's Messages API, with prompt caching on."""

    _provider = "anthropic"
    _vendor = ANTHROPIC
    _path = "/v1/messages"
    _assembler = _MessageAssembler
    _headers: ClassVar[dict[str, str]] = {"anthropic-version": "2026-10-21"}
    _api_quirks = frozenset({Quirk.PLAIN_PROPERTY_NAMES})

    def _build_request(self, prompt: RequestParts) -> dict[str, Json]:
        packet = prompt.packet
        # The top-level `cache_control` caches the conversation. The one on `system` lets other runs share that prefix.
        request: dict[str, Json] = {
            "model": self.model,
            "max_tokens": prompt.options.max_output_tokens or _MAX_OUTPUT_TOKENS,
            "cache_control": _CACHE,
        }
        if packet.instructions:
            request["system"] = [_text(packet.instructions) | {"cache_control": _CACHE}]
        if packet.tools:
            request["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
                for tool in packet.tools
            ]
        request["messages"] = [{"role": "user", "content": _blocks(packet.task, packet.files)}]
        before = _prefix(request)
        for turn in packet.turns:
            user_text = [*map(_result, turn.calls), *_blocks(turn.correction, turn.files)]
            for role, content in (("assistant", _assistant_content(turn, before, prompt.quirks)), ("user", user_text)):
                if content:
                    request["messages"].append({"role": role, "content": content})
                    before = _extended(before, request["messages"][-1])
        return request

    def _parse_response(self, body: dict[str, Json], request: dict[str, Json]) -> ParsedResponse | None:
        if not isinstance(body.get("content"), list):
            return None
        blocks = as_objects(body["content"])
        usage = as_object(body.get("usage"))
        cached = as_count(usage.get("cache_read_input_tokens"))
        written = as_count(usage.get("cache_creation_input_tokens"))
        thought = any(block.get("type") in _THINKING for block in blocks)
        return ParsedResponse(
            text="".join(as_text(block.get("text")) for block in blocks if block.get("type") == "text"),
            calls=[
                proposed_call(block.get("name"), block.get("input"), block.get("id"))
                for block in blocks
                if block.get("type") == "tool_use"
            ],
            reasoning="\n\n".join(filter(None, (as_text(block.get("thinking")) for block in blocks))),
            native={"prefix": _prefix(request), "blocks": _blocks_to_send_back(blocks)} if thought else None,
            tokens=Tokens(
                input=as_count(usage.get("input_tokens")) + cached + written,
                output=as_count(usage.get("output_tokens")),
                cached=cached,
                cache_written=written,
            ),
            problem=_PROBLEMS.get(as_text(body.get("stop_reason"))),
            filtered=body.get("stop_reason") == "refusal",
        )


def _prefix(request: dict[str, Json]) -> str:
    """A digest of the parts of the request that the signature of a thinking block depends on."""
    return reduce(_extended, [request.get("system"), request.get("tools"), *request["messages"]], "")


def _extended(prefix: str, part: Json) -> str:
    return digest(prefix, storable(part))


def _blocks_to_send_back(blocks: list[dict[str, Json]]) -> list[dict[str, Json]]:
    kept = []
    for block in blocks:
        kind = block.get("type")
        if kind == "tool_use":
            kept.append({"type": kind})
        elif kind == "text" and as_text(block.get("text")).strip():
            kept.append(_text(block["text"]))
        # Thinking that was cut off has no signature, and would be refused.
        elif kind in _THINKING and (block.get("signature") or block.get("data")):
            kept.append(block)
    return kept


def _assistant_content(turn: Turn, before: str, quirks: frozenset[Quirk]) -> list[dict[str, Json]]:
    native = as_object(turn.native and turn.native.data)
    # The API answers 400 to signed thinking if anything before it has changed. In that case, leave the thinking out.
    if native.get("prefix") == before:
        blocks = as_objects(native.get("blocks"))
    else:
        blocks = [_text(turn.text)] if turn.text else []
    if Quirk.REASONING_IN_EVERY_REPLY in quirks and not any(block.get("type") in _THINKING for block in blocks):
        blocks = [{"type": "thinking", "thinking": NO_REASONING, "signature": ""}, *blocks]
    return with_calls(blocks, "tool_use", turn.calls, _call)


def _text(text: str) -> dict[str, Json]:
    return {"type": "text", "text": text}


def _blocks(text: str, files: list[Attachment]) -> list[dict[str, Json]]:
    return [_text(part) if isinstance(part, str) else _file(part) for part in user_content(text, files)]


def _file(file: Attachment) -> dict[str, Json]:
    source = {"type": "base64", "media_type": file.media_type, "data": encoded(file)}
    return {"type": "document" if file.media_type == PDF else "image", "source": source}


def _call(call: Exchange) -> dict[str, Json]:
    return {"type": "tool_use", "id": call.wire_id, "name": call.tool, "input": call.arguments}


def _result(call: Exchange) -> dict[str, Json]:
    content = _blocks(call.content, call.files) if call.files else call.content
    result = {"type": "tool_result", "tool_use_id": call.wire_id, "content": content}
    # The API takes only text in a result that is marked as an error.
    has_failed = call.error and call.error != "waiting"
    return result | {"is_error": True} if has_failed and call.content and not call.files else result
