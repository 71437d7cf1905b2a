"""Checks bodies against the vendors' SDK types, and requests also against the rules that those types cannot state."""

import base64
import collections.abc
import re
from functools import cache
from types import NoneType, SimpleNamespace, UnionType
from typing import Any, Literal, Required, Union, get_args, get_origin, get_type_hints

from pydantic import TypeAdapter
from typing_extensions import is_typeddict


@cache
def _types(api: str) -> SimpleNamespace:
    """The SDKs take seconds to import, so only a process that checks a body imports one."""
    if api == "ollama":
        from ollama import ChatResponse

        return SimpleNamespace(response=ChatResponse, events=TypeAdapter(list[ChatResponse]))
    if api == "anthropic":
        from anthropic.types import Message, RawMessageStreamEvent
        from anthropic.types import message_create_params as params

        response, event = Message, RawMessageStreamEvent
        request, streamed = params.MessageCreateParamsNonStreaming, params.MessageCreateParamsStreaming
    elif api == "openai":
        from openai.types.responses import Response, ResponseStreamEvent
        from openai.types.responses import response_create_params as params

        response, event = Response, ResponseStreamEvent
        request, streamed = params.ResponseCreateParamsNonStreaming, params.ResponseCreateParamsStreaming
    else:
        from openai.types.chat import ChatCompletion, ChatCompletionChunk
        from openai.types.chat import completion_create_params as params

        response, event = ChatCompletion, ChatCompletionChunk
        request, streamed = params.CompletionCreateParamsNonStreaming, params.CompletionCreateParamsStreaming
    return SimpleNamespace(response=response, events=TypeAdapter(list[event]), request=request, streamed=streamed)


def check_response(api: str, body: Any) -> None:
    _types(api).response.model_validate(body, strict=True, extra="forbid")


def check_events(api: str, events: list[Any]) -> None:
    _types(api).events.validate_python(events, strict=True, extra="forbid")


def check_request(api: str, body: Any, extensions: collections.abc.Set[str] = frozenset()) -> None:
    """Raises ValueError. `extensions` names fields of compatible servers, which OpenAI's types do not know."""
    if api == "ollama":
        _check_ollama(body)
    else:
        kind = _types(api).streamed if body.get("stream") else _types(api).request
        if problems := _mismatches(body, kind, "request", extensions):
            raise ValueError("\n".join(problems))
    calls, results = calls_and_results(api, body)
    if api != "ollama":
        ids = [call["id"] for call in calls]
        if ids != [result["id"] for result in results] or len(set(ids)) != len(ids) or not all(ids):
            raise ValueError(f"Call ids are not unique and paired: {calls}, {results}")
    for named in (*calls, *tools_of(api, body)):
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", named["name"]):
            raise ValueError(f"Illegal tool name: {named['name']!r}")


def tools_of(api: str, body: Any) -> list[dict[str, Any]]:
    tools = [tool.get("function", tool) for tool in body.get("tools", [])]
    return [{"name": t["name"], "schema": t["input_schema" if api == "anthropic" else "parameters"]} for t in tools]


def messages_of(body: Any) -> list[dict[str, Any]]:
    return body.get("messages") or body["input"]


def calls_and_results(api: str, body: Any) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """The earlier calls and their results in a request, in one form for every API."""
    messages = messages_of(body)
    if api == "openai":
        calls = [(m["call_id"], m["name"], m["arguments"]) for m in messages if m.get("type") == "function_call"]
        results = [(m["call_id"], m["output"]) for m in messages if m.get("type") == "function_call_output"]
    elif api == "anthropic":
        blocks = [block for m in messages if isinstance(m["content"], list) for block in m["content"]]
        calls = [(b["id"], b["name"], b["input"]) for b in blocks if b["type"] == "tool_use"]
        results = [(b["tool_use_id"], b["content"]) for b in blocks if b["type"] == "tool_result"]
    else:
        made = [call for message in messages for call in message.get("tool_calls", [])]
        calls = [(c.get("id"), c["function"]["name"], c["function"]["arguments"]) for c in made]
        results = [(m.get("tool_call_id"), m["content"]) for m in messages if m["role"] == "tool"]
    return (
        [{"id": id_, "name": name, "arguments": arguments} for id_, name, arguments in calls],
        [{"id": id_, "content": content} for id_, content in results],
    )


def _check_ollama(body: Any) -> None:
    from ollama import _types as ollama

    # The SDK's request also takes any mapping for a message or for the options, so each is checked by its own type.
    # The server takes `truncate`, which the SDK does not list.
    known = {name: value for name, value in body.items() if name != "truncate"}
    ollama.ChatRequest.model_validate(known | {"tools": []}, strict=True, extra="forbid")
    ollama.Options.model_validate(body.get("options", {}), strict=True, extra="forbid")
    for message in body["messages"]:
        # The SDK holds an image as an object, and sends it as base64.
        images = {
            "images": [ollama.Image(value=base64.b64decode(each, validate=True)) for each in message.get("images", [])]
        }
        ollama.Message.model_validate(message | images, strict=True, extra="forbid")
    for tool in body.get("tools", []):
        # JSON Schema keywords that Ollama does not know are skipped by it, not refused.
        ollama.Tool.model_validate(tool, strict=True)
        envelope = tool | {"function": tool["function"] | {"parameters": None}}
        ollama.Tool.model_validate(envelope, strict=True, extra="forbid")


@cache
def _fields(kind: Any) -> tuple[dict[str, Any], set[str]]:
    marked = get_type_hints(kind, include_extras=True)
    return get_type_hints(kind), {name for name, hint in marked.items() if get_origin(hint) is Required}


def _mismatches(value: Any, kind: Any, where: str, extensions: collections.abc.Set[str]) -> list[str]:
    """pydantic would pass most of a request unread: it checks an `Iterable` only when someone iterates it."""
    origin, parameters = get_origin(kind), get_args(kind)

    def wrong() -> list[str]:
        return [f"{where}: {value!r:.80} is not {kind!s:.120}"]

    if kind in (object, Any):
        return []
    if origin in (Union, UnionType):
        return min((_mismatches(value, branch, where, extensions) for branch in parameters), key=len)
    if origin is Literal:
        return [] if any(value == option and type(value) is type(option) for option in parameters) else wrong()
    if kind in (str, int, float, bool, NoneType):
        return [] if type(value) is kind or (kind is float and type(value) is int) else wrong()
    if is_typeddict(kind):
        if not isinstance(value, dict):
            return wrong()
        hints, required = _fields(kind)
        problems = [f"{where}.{name} is missing" for name in required - value.keys()]
        problems += [f"{where}.{name} is unknown" for name in value.keys() - hints.keys() - extensions]
        children = [(value[name], hints[name], f"{where}.{name}") for name in value.keys() & hints.keys()]
    elif origin is dict:
        problems = [] if isinstance(value, dict) else wrong()
        children = [] if problems else [(item, parameters[1], f"{where}.{name}") for name, item in value.items()]
    elif origin in (list, collections.abc.Iterable, collections.abc.Sequence):
        problems = [] if isinstance(value, list) else wrong()
        children = [] if problems else [(item, parameters[0], f"{where}[{at}]") for at, item in enumerate(value)]
    else:
        return wrong()
    return problems + [problem for child in children for problem in _mismatches(*child, extensions)]
