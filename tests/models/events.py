"""Splits a whole response into the events that its API would stream."""

import json
from typing import Any

DONE = b"data: [DONE]\n\n"


def events_of(api: str, body: dict[str, Any]) -> list[Any]:
    return list({"openai": _responses, "openai-chat": _chat, "anthropic": _anthropic, "ollama": _ollama}[api](body))


def encoded(api: str | None, event: Any) -> bytes:
    if isinstance(event, bytes):
        return event
    data = json.dumps(event, ensure_ascii=False)
    name = f"event: {event['type']}\r\n" if "type" in event else ""
    return (f"{data}\n" if api == "ollama" else f"{name}data: {data}\r\n\r\n").encode(errors="backslashreplace")


def chunk(finish: str | None = None, **delta: Any) -> dict[str, Any]:
    """One event of Chat Completions."""
    choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
    return {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": choices}


def _pieces(text: str | None) -> list[str]:
    return [text[at : at + 3] for at in range(0, len(text), 3)] if text else []


def _chat(body):
    message = body["choices"][0]["message"]
    yield chunk(role="assistant", content="")
    for name in ("reasoning_content", "content"):
        yield from (chunk(**{name: piece}) for piece in _pieces(message.get(name)))
    for index, call in enumerate(message.get("tool_calls", [])):
        yield chunk(tool_calls=[call | {"index": index, "function": call["function"] | {"arguments": ""}}])
        for piece in _pieces(call["function"]["arguments"]):
            yield chunk(tool_calls=[{"index": index, "function": {"arguments": piece}}])
    yield chunk(body["choices"][0]["finish_reason"])
    yield chunk() | {"choices": [], "usage": body["usage"]}
    yield DONE


def _responses(body):
    events = [{"type": "response.created", "response": body | {"status": "in_progress", "output": [], "usage": None}}]
    for index, item in enumerate(body["output"]):
        place = {"output_index": index, "item_id": item["id"]}
        empty = {"message": {"content": []}, "function_call": {"arguments": ""}}.get(item["type"], {})
        events.append({"type": "response.output_item.added", "output_index": index, "item": item | empty})
        if item["type"] == "message":
            delta = place | {"type": "response.output_text.delta", "content_index": 0, "logprobs": []}
            events += [delta | {"delta": piece} for piece in _pieces(item["content"][0]["text"])]
        elif item["type"] == "function_call":
            delta = place | {"type": "response.function_call_arguments.delta"}
            events += [delta | {"delta": piece} for piece in _pieces(item["arguments"])]
        else:
            delta = place | {"type": "response.reasoning_summary_text.delta", "summary_index": 0}
            events += [delta | {"delta": piece} for piece in _pieces(item["summary"][0]["text"])]
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    events.append({"type": f"response.{body['status']}", "response": body})
    return [event | {"sequence_number": number} for number, event in enumerate(events)]


def _anthropic(body):
    usage = body["usage"] and body["usage"] | {"output_tokens": 1}
    yield {"type": "message_start", "message": body | {"content": [], "stop_reason": None, "usage": usage}}
    for index, block in enumerate(body["content"]):
        kind = block["type"]
        if kind == "tool_use":
            arguments = block["input"] if isinstance(block["input"], str) else json.dumps(block["input"])
            empty, deltas = {"input": {}}, [{"type": "input_json_delta", "partial_json": p} for p in _pieces(arguments)]
        else:
            empty, deltas = {kind: ""}, [{"type": f"{kind}_delta", kind: piece} for piece in _pieces(block[kind])]
        if kind == "thinking":
            empty["signature"] = ""
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    usage = body["usage"] and {"output_tokens": body["usage"]["output_tokens"]}
    yield {"type": "message_delta", "delta": {"stop_reason": body["stop_reason"]}, "usage": usage}
    yield {"type": "message_stop"}


def _ollama(body):
    message, empty = body["message"], {"role": "assistant", "content": ""}
    deltas = [{name: piece} for name in ("thinking", "content") for piece in _pieces(message.get(name))]
    deltas += [{"tool_calls": [call]} for call in message.get("tool_calls", [])]
    yield from ({"model": "m", "message": empty | delta, "done": False} for delta in deltas)
    yield body | {"message": empty}
