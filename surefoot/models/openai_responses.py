from surefoot.core.base import Json, as_object, compact_json
from surefoot.core.model import Attachment, Exchange, Turn
from surefoot.models.adapter import CUT_OFF, REFUSED, Adapter, ParsedResponse, RequestParts
from surefoot.models.attachments import PDF, data_url, pdf_name, user_content
from surefoot.models.decoding import as_count, as_objects, as_text, joined, proposed_call, split_reasoning
from surefoot.models.openai_chat import OPENAI
from surefoot.models.prices import Tokens
from surefoot.models.quirks import NO_REASONING, Quirk
from surefoot.models.streams import Assembler
from surefoot.models.wire_format import with_calls

_UNFINISHED = ("failed", "cancelled", "queued", "in_progress")


class _ResponseAssembler(Assembler):
    """The last event repeats the whole response, so the deltas are only for showing."""

    def __init__(self) -> None:
        self._body: dict[str, Json] | None = None
        self._items: list[dict[str, Json]] = []
        self._is_commentary = False
        self._has_text = False

    def add(self, event: dict[str, Json]) -> str:
        kind, item = event.get("type"), as_object(event.get("item"))
        if kind == "error":
            self._body = {"error": event}
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            response = as_object(event.get("response"))
            # Some gateways leave the output out of the last event.
            self._body = response | {"output": response.get("output") or self._items}
        elif kind == "response.output_item.done":
            self._items.append(item)
        elif kind == "response.output_item.added" and item.get("type") == "message":
            # Commentary is not shown as it arrives, because a final answer replaces it in the reply.
            self._is_commentary = item.get("phase") == "commentary"
            return "\n\n" if self._has_text and not self._is_commentary else ""
        elif kind == "response.output_text.delta" and not self._is_commentary:
            self._has_text = True
            return as_text(event.get("delta"))
        return ""

    def body(self, saw_done: bool) -> dict[str, Json] | None:
        return self._body


class OpenAI(Adapter):
    """A model behind OpenAI's Responses API. Nothing is stored there: each request carries the whole packet."""

    _provider = "openai"
    _vendor = OPENAI
    _path = "/responses"
    _assembler = _ResponseAssembler

    def _build_request(self, prompt: RequestParts) -> dict[str, Json]:
        packet = prompt.packet
        items: list[dict[str, Json]] = [{"role": "user", "content": _content(packet.task, packet.files)}]
        for number, turn in enumerate(packet.turns):
            replied = _assistant_content(turn)
            if Quirk.REASONING_IN_EVERY_REPLY in prompt.quirks and all(i.get("type") != "reasoning" for i in replied):
                content = [{"type": "reasoning_text", "text": NO_REASONING}]
                items.append({"type": "reasoning", "id": f"rs_none_{number}", "summary": [], "content": content})
            items += replied
            items += map(_result, turn.calls)
            if turn.correction or turn.files:
                items.append({"role": "user", "content": _content(turn.correction, turn.files)})

        request: dict[str, Json] = {"model": self.model, "store": False, "input": items}
        if packet.instructions:
            request["instructions"] = packet.instructions
        if packet.tools:
            # By default this API makes a schema strict, which makes every optional argument required.
            request["tools"] = [
                {"type": "function", "name": t.name, "description": t.description, "parameters": t.parameters}
                | {"strict": False}
                for t in packet.tools
            ]
        if prompt.options.max_output_tokens:
            request["max_output_tokens"] = prompt.options.max_output_tokens
        return request

    def _parse_response(self, body: dict[str, Json], request: dict[str, Json]) -> ParsedResponse | None:
        if not isinstance(body.get("output"), list) or body.get("status") in _UNFINISHED:
            return None
        items = as_objects(body["output"])
        messages, calls, thoughts = (
            [item for item in items if item.get("type") == kind] for kind in ("message", "function_call", "reasoning")
        )
        final = [message for message in messages if message.get("phase") == "final_answer"]
        tagged, text = split_reasoning("\n\n".join(joined(message.get("content")) for message in final or messages))
        refusal = "".join(as_text(part.get("refusal")) for m in messages for part in as_objects(m.get("content")))
        problem = None
        filtered = as_object(body.get("incomplete_details")).get("reason") == "content_filter"
        if refusal or filtered:
            problem = REFUSED
        elif any(part.get("status") == "incomplete" for part in (body, *items)):
            problem = CUT_OFF
        usage = as_object(body.get("usage"))
        details = as_object(usage.get("input_tokens_details"))
        return ParsedResponse(
            text=text or refusal,
            calls=[proposed_call(call.get("name"), call.get("arguments"), call.get("call_id")) for call in calls],
            reasoning="\n\n".join(joined(item.get("summary") or item.get("content")) for item in thoughts) or tagged,
            native=_native(items),
            tokens=Tokens(
                input=as_count(usage.get("input_tokens")),
                output=as_count(usage.get("output_tokens")),
                cached=as_count(details.get("cached_tokens")),
                cache_written=as_count(details.get("cache_write_tokens")),
            ),
            problem=problem,
            filtered=filtered,
        )


def _native(items: list[dict[str, Json]]) -> list[dict[str, Json]] | None:
    """The output items to send back in later requests, or None if they hold no reasoning and no phases."""
    kept = []
    for item in items:
        kind = item.get("type")
        if kind == "function_call":
            kept.append({name: item[name] for name in ("type", "id") if as_text(item.get(name))})
        # Reasoning that has only an id is dropped. The server cannot look it up, because requests set `store` to false.
        elif kind == "message" or (kind == "reasoning" and (item.get("encrypted_content") or item.get("content"))):
            kept.append({name: value for name, value in item.items() if value is not None})
    return kept if any(item["type"] == "reasoning" or "phase" in item for item in kept) else None


def _assistant_content(turn: Turn) -> list[dict[str, Json]]:
    plain = [{"role": "assistant", "content": turn.text}] if turn.text else []
    items = with_calls(as_objects(turn.native.data) if turn.native else plain, "function_call", turn.calls, _call)
    # The API refuses a reasoning item that no message or call follows.
    while items and items[-1].get("type") == "reasoning":
        items.pop()
    return items


def _call(call: Exchange) -> dict[str, Json]:
    return {
        "type": "function_call",
        "call_id": call.wire_id,
        "name": call.tool,
        "arguments": compact_json(call.arguments),
    }


def _result(call: Exchange) -> dict[str, Json]:
    return {"type": "function_call_output", "call_id": call.wire_id, "output": _content(call.content, call.files)}


def _content(text: str, files: list[Attachment]) -> Json:
    return [_part(part) for part in user_content(text, files)] if files else text


def _part(part: str | Attachment) -> dict[str, Json]:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    if part.media_type == PDF:
        return {"type": "input_file", "filename": pdf_name(part), "file_data": data_url(part)}
    return {"type": "input_image", "image_url": data_url(part), "detail": "auto"}
