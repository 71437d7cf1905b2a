"""Ollama's native chat API. Ollama's OpenAI-compatible API is not used, because it cannot set the context window."""

import ipaddress
import re
from contextlib import suppress

from surefoot.core.base import Json, as_object
from surefoot.core.model import Exchange, Turn
from surefoot.models.adapter import CUT_OFF, Adapter, ParsedResponse, RequestParts
from surefoot.models.attachments import PDF, Content, encoded, files_in, refusal
from surefoot.models.decoding import as_count, as_objects, as_text, joined, proposed_call, split_reasoning
from surefoot.models.endpoints import Endpoint, Vendor
from surefoot.models.openai_chat import chat_messages, function_tool
from surefoot.models.prices import Tokens
from surefoot.models.schemas import inlined
from surefoot.models.streams import Assembler, merge


def _host_as_url(host: str) -> str:
    """Complete OLLAMA_HOST as a URL. The variable may lack its scheme, its port or its host."""
    if "://" not in host:
        authority, slash, path = host.partition("/")
        with suppress(ValueError):
            authority = f"[{ipaddress.IPv6Address(authority)}]"
        if not re.search(r":[0-9]+$", authority):
            authority += ":11434"
        host = f"http://{'127.0.0.1' if authority.startswith(':') else ''}{authority}{slash}{path}"
    return host


OLLAMA = Vendor(
    "http://127.0.0.1:11434",
    "OLLAMA_HOST",
    "OLLAMA_API_KEY",
    complete_url=_host_as_url,
    own_path="/v1|/api/chat|/api/generate|^/api",
)


class _ChatAssembler(Assembler):
    def __init__(self) -> None:
        self._body: dict[str, Json] = {}
        self._calls: list[dict[str, Json]] = []

    def add(self, event: dict[str, Json]) -> str:
        message = as_object(event.get("message"))
        self._calls += as_objects(message.pop("tool_calls", None))
        merge(self._body, event)
        return as_text(message.get("content"))

    def body(self, saw_done: bool) -> dict[str, Json] | None:
        message = as_object(self._body.get("message")) | {"tool_calls": self._calls}
        return self._body | {"message": message} if self._body.get("done") is True else None


class Ollama(Adapter):
    """A model that Ollama serves. Give it a `window`: Ollama's default is small."""

    _provider = "ollama"
    _vendor = OLLAMA
    _path = "/api/chat"
    _assembler = _ChatAssembler
    _has_json_mode = True

    def _build_request(self, prompt: RequestParts) -> dict[str, Json]:
        packet = prompt.packet
        if documents := [file for file in files_in(packet) if file.media_type == PDF]:
            raise refusal(self.name, documents, "Ollama takes images, but no PDFs.")
        messages = chat_messages(packet, _user, _assistant, _tool_result)
        # By default Ollama silently drops what does not fit. An error lets the engine compact the packet instead.
        request: dict[str, Json] = {"model": self.model, "messages": messages, "stream": False, "truncate": False}
        if packet.tools:
            # Ollama keeps only a few keywords of a property, and `$ref` is not among them.
            tools = [tool.model_copy(update={"parameters": inlined(tool.parameters)}) for tool in packet.tools]
            request["tools"] = [function_tool(tool) for tool in tools]
        if prompt.schema:
            request["format"] = prompt.schema
        limits = {"num_predict": prompt.options.max_output_tokens, "num_ctx": prompt.options.window}
        if given := {name: limit for name, limit in limits.items() if limit}:
            request["options"] = given
        return request

    def _parse_response(self, body: dict[str, Json], request: dict[str, Json]) -> ParsedResponse | None:
        message = body.get("message")
        if not isinstance(message, dict) or body.get("done") is False:
            return None
        thinking = as_text(message.get("thinking"))
        tagged, text = split_reasoning(joined(message.get("content")))
        calls = [(as_object(call.get("function")), call.get("id")) for call in as_objects(message.get("tool_calls"))]
        return ParsedResponse(
            text=text,
            calls=[proposed_call(function.get("name"), function.get("arguments"), id_) for function, id_ in calls],
            reasoning=thinking or tagged,
            native={"thinking": thinking} if thinking else None,
            tokens=Tokens(input=as_count(body.get("prompt_eval_count")), output=as_count(body.get("eval_count"))),
            problem=CUT_OFF if body.get("done_reason") == "length" else None,
        )

    async def _listed_usd(self, tokens: Tokens, endpoint: Endpoint) -> float | None:
        # A local Ollama passes its cloud models on to a paid service.
        return 0.0 if endpoint.is_local and not self.model.endswith((":cloud", "-cloud")) else None


def _user(content: Content) -> dict[str, Json]:
    message = {"role": "user", "content": "\n\n".join(part for part in content if isinstance(part, str))}
    images = [encoded(part) for part in content if not isinstance(part, str)]
    return message | {"images": images} if images else message


def _tool_result(call: Exchange) -> dict[str, Json]:
    return {"role": "tool", "tool_name": call.tool, "content": call.content}


def _assistant(turn: Turn) -> dict[str, Json]:
    message = {"role": "assistant", "content": turn.text} | as_object(turn.native and turn.native.data)
    if turn.calls:
        message["tool_calls"] = [{"function": {"name": call.tool, "arguments": call.arguments}} for call in turn.calls]
    return message
