"""The base class of the HTTP models. A subclass builds the request body and parses the response body."""

import asyncio
import contextlib
import functools
import json
import re
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar

import httpx

from surefoot.core.base import Json, as_object, compact_json, truncate
from surefoot.core.errors import DefinitionError
from surefoot.core.model import ModelError, Native, Packet, PromptRefused, ProposedCall, Reply, Usage, estimate_tokens
from surefoot.core.schemas import Schema
from surefoot.models import attachments, json_mode, prices, quirks
from surefoot.models.decoding import loads, storable
from surefoot.models.endpoints import Endpoint, Headers, Vendor, locate, parse_url, resolve
from surefoot.models.failures import failure_in, no_reply_error
from surefoot.models.live_text import LiveText, TextStreamer
from surefoot.models.options import ModelOptions, limit_for
from surefoot.models.prices import Price, Tokens
from surefoot.models.quirks import Quirk
from surefoot.models.streams import DONE, Assembler
from surefoot.models.transport import LARGEST_RESPONSE, HttpResponse, Transport, too_large
from surefoot.models.wire_format import WireNames, for_wire

CUT_OFF = "Your reply was cut off before its end, so none of it was used. Send a shorter one."
REFUSED = "Your reply was a refusal, or was stopped by the provider's filter, so none of it was used."
MALFORMED = "The server could not read your reply, so none of it was used. Call a listed tool with valid arguments."

_OWN_FIELDS = {"model", "messages", "input", "instructions", "system", "tools", "stream", "background"}
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_OWN_HEADERS = ("content-length", "transfer-encoding")


@dataclass(frozen=True)
class RequestParts:
    """Everything that a subclass needs to build one request."""

    packet: Packet
    endpoint: Endpoint
    options: ModelOptions
    names: WireNames
    quirks: frozenset[Quirk]
    schema: Schema | None = None
    """In JSON mode, the schema that the reply must match."""


@dataclass(frozen=True)
class _Streaming:
    fields: dict[str, Json]
    """The request's fields that ask for a stream."""
    text: LiveText


@dataclass(frozen=True)
class ParsedResponse:
    """The content of a response. Tools and arguments still have the names that were sent to the server."""

    text: str = ""
    calls: list[ProposedCall] = field(default_factory=list)
    reasoning: str = ""
    native: Json = None
    tokens: Tokens = field(default_factory=Tokens)
    problem: str | None = None
    """If set, neither the text nor the calls may be used, and the model is told this."""
    filtered: bool = False
    """A content filter stopped the reply. Its text is dropped, because the filter would refuse it in a request."""

    def tokens_or_estimate(self, estimate_input: Callable[[], int]) -> Tokens:
        counted = self.tokens
        calls = "".join(call.tool + compact_json(call.arguments) for call in self.calls)
        sent = counted.input or estimate_input()
        written = counted.output or estimate_tokens(self.reasoning + self.text + calls)
        cached = min(counted.cached, sent)
        return Tokens(sent, written, cached, min(counted.cache_written, sent - cached))


class Adapter(ABC):
    """A subclass sets these class variables, and implements `_build_request` and `_parse_response`."""

    _provider: ClassVar[str]  # Its key in `PROVIDERS`.
    _vendor: ClassVar[Vendor]
    _path: ClassVar[str]  # Appended to the base URL.
    _assembler: ClassVar[type[Assembler]]
    # The ways to ask for a stream, best first. If the server refuses them all, it is asked for whole replies.
    _stream_fields: ClassVar[list[dict[str, Json]]] = [{"stream": True}]
    _headers: ClassVar[dict[str, str]] = {}
    _legal_id: ClassVar[re.Pattern[str]] = re.compile(r"[A-Za-z0-9_-]{1,64}")  # The call ids that the API accepts.
    _has_json_mode: ClassVar[bool] = False
    _api_quirks: ClassVar[frozenset[Quirk]] = frozenset()  # If empty, the quirks are guessed from the model's name.

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        max_output_tokens: int | None = None,
        window: int | None = None,
        price: Price | None = None,
        json_mode: bool | None = None,
        extra_body: Mapping[str, Json] | None = None,
        headers: Mapping[str, str] | None = None,
        rate: str | None = None,
        concurrency: int | None = None,
    ) -> None:
        """Keywords override the environment variables, which are read for each request. This opens no connection.

        Args:
            model: The model's name, as its server lists it.
            base_url: The server's address, which may end with the request's path, such as `/chat/completions`. The
                default is the provider's variable, or else the vendor's own address.
            api_key: The default is the provider's variable, even with your own `base_url`. Pass "" to send no key.
            max_output_tokens: The most tokens in one reply, including reasoning. The default is 16,384 for Anthropic,
                2,048 in JSON mode, and otherwise the server's own.
            window: The model's context window, in tokens. The default is what llama-server or the price list says.
            price: What tokens cost, if the bundled price list does not know the model.
            json_mode: For `OpenAIChat` and `Ollama`: True if the model has no native tool calls. None finds that out.
            extra_body: More fields for each request, such as `reasoning` or `temperature`.
            headers: More HTTP headers for each request. They replace Surefoot's own of the same name.
            rate: How often a request may start, across all workers, such as "500/min".
            concurrency: How many requests may run at once, across all workers.
        """
        if not isinstance(model, str) or not model.isprintable() or not 0 < len(model.strip()) <= 256:
            shown = truncate(repr(model), 80)
            raise DefinitionError(f"{shown} is no model's name. Pass the one that its server lists.")
        self.model = model.strip()
        owner = f"Model {self.name!r}"
        if base_url is not None and not (isinstance(base_url, str) and parse_url(self._vendor, base_url)):
            raise DefinitionError(f"{owner} has a base_url that is no URL. Pass one like {self._vendor.url}.")
        if not isinstance(api_key, str | None):
            raise DefinitionError(f"{owner} has an api_key of type {type(api_key).__name__}. Pass a string.")
        if json_mode and not self._has_json_mode:
            raise DefinitionError(f"{owner} always calls tools natively. Use OpenAIChat for JSON mode.")
        self._base_url, self._api_key = base_url, api_key
        self._options = ModelOptions(max_output_tokens, window, price, json_mode)
        self._options.check(self.name)
        self.rate, self.concurrency = rate, concurrency
        if rate is not None or concurrency is not None:
            limit_for(self)
        self._extra_body = _checked_body(owner, extra_body or {})
        self._extra_headers = _checked_headers(owner, {} if headers is None else headers)
        self._transport = Transport()
        self._streamer = TextStreamer(self.model)
        self._prices_loaded = False
        # What earlier responses have shown about each server, by its address.
        self._without_tools: set[str] = set()
        self._refused_stream_fields: dict[str, int] = {}
        self._windows: dict[str, int] = {}
        self._quirks: dict[str, frozenset[Quirk]] = {}

    @property
    def name(self) -> str:
        return f"{self._provider}:{self.model}"

    @property
    def window(self) -> int | None:
        """The context window in tokens, if it is given or known. The first read may load the price list."""
        try:
            given, address = self._options.with_environment().window, locate(self._vendor, self._base_url).address
        except ModelError:
            # `complete` reports an invalid setting, because there the run can ask a person to fix it.
            return self._options.window
        if known := given or self._windows.get(address):
            return known
        return prices.listed_window(self.model, address, self._vendor.prices) if self._vendor.prices else None

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.model!r})"

    async def aclose(self) -> None:
        await self._transport.aclose()

    async def complete(self, packet: Packet) -> Reply:
        return await self._complete(packet, None)

    def complete_streaming(self, packet: Packet) -> AsyncGenerator[str | Reply]:
        return self._streamer.stream(functools.partial(self._complete, packet))

    async def _complete(self, packet: Packet, text: LiveText | None) -> Reply:
        endpoint = resolve(self._vendor, self._base_url, self._api_key, self._extra_headers)
        options = self._options.with_environment()
        prompt, request, response = await self._send_learning_streaming(packet, endpoint, options, text)
        if self._may_switch_to_json(prompt) and await self._lacks_tools(response, endpoint):
            self._without_tools.add(endpoint.address)
            prompt, request, response = await self._send_learning_streaming(packet, endpoint, options, text)

        parsed = self._parse_or_raise(prompt, request, response)
        reply = reply_from(parsed, packet, prompt.names, endpoint, self.name)
        if prompt.schema:
            reply = json_mode.read_decision(reply)
        return stored_reply(reply, await self._usage(prompt, request, parsed), endpoint)

    def _may_switch_to_json(self, prompt: RequestParts) -> bool:
        return self._has_json_mode and prompt.options.json_mode is None and bool(prompt.packet.tools)

    async def _send_learning_streaming(
        self, packet: Packet, endpoint: Endpoint, options: ModelOptions, text: LiveText | None
    ) -> tuple[RequestParts, dict[str, Json], HttpResponse]:
        """Try each way to ask for a stream, and then ask for a whole reply. Remember the first way that works."""
        if text is None:
            return await self._send_learning_quirks(packet, endpoint, options, None)
        ways = [*(_Streaming(fields, text) for fields in self._stream_fields), None]
        for place in range(self._refused_stream_fields.get(endpoint.address, 0), len(ways)):
            prompt, request, response = await self._send_learning_quirks(packet, endpoint, options, ways[place])
            failure = failure_in(response)
            if failure is None:
                self._refused_stream_fields[endpoint.address] = place
            if failure is None or not failure.may_refuse_streaming(endpoint, prompt.packet):
                break
        return prompt, request, response

    async def _send_learning_quirks(
        self, packet: Packet, endpoint: Endpoint, options: ModelOptions, streaming: _Streaming | None
    ) -> tuple[RequestParts, dict[str, Json], HttpResponse]:
        """Send the packet. If the server's error shows that it has other quirks, send the packet again with those."""
        tried = set()
        while True:
            prompt = self._prompt(packet, endpoint, options)
            tried.add(prompt.quirks)
            request, response = await self._send(prompt, streaming)
            failure = failure_in(response)
            if failure is None or (wanted := quirks.corrected(prompt.quirks, failure.message)) in tried:
                return prompt, request, response
            self._quirks[endpoint.address] = wanted

    def _prompt(self, packet: Packet, endpoint: Endpoint, options: ModelOptions) -> RequestParts:
        wanted = endpoint.address in self._without_tools if options.json_mode is None else options.json_mode
        schema = None
        if wanted and self._has_json_mode and packet.tools:
            packet, schema = json_mode.as_plain_messages(packet)
            options = replace(options, max_output_tokens=options.max_output_tokens or json_mode.MAX_OUTPUT_TOKENS)
        known = self._quirks.get(endpoint.address, self._api_quirks or quirks.expected(self.model))
        names = WireNames(packet.tools, known)
        packet = for_wire(packet, names, endpoint.stamp(self.name), self._legal_id, known)
        return RequestParts(packet, endpoint, options, names, known, schema)

    @abstractmethod
    def _build_request(self, prompt: RequestParts) -> dict[str, Json]:
        """The request's body."""

    @abstractmethod
    def _parse_response(self, body: dict[str, Json], request: dict[str, Json]) -> ParsedResponse | None:
        """None if the body is not a reply. Any field of the body may be missing or have the wrong type."""

    async def _send(self, prompt: RequestParts, streaming: _Streaming | None) -> tuple[dict[str, Json], HttpResponse]:
        request = self._build_request(prompt) | (streaming.fields if streaming else {})
        for name, value in self._extra_body.items():
            request[name] = as_object(request.get(name)) | value if isinstance(value, dict) else value
        url = prompt.endpoint.url_for(self._path)
        read = functools.partial(self._read_stream, prompt, streaming.text) if streaming else None
        return request, await self._transport.send(prompt.endpoint, url, self._headers, _body(request), read)

    async def _read_stream(
        self, prompt: RequestParts, text: LiveText, headers: httpx.Headers, events: AsyncIterator[str]
    ) -> Json:
        """The body that the server would have sent whole, or its error. None if the response is not a stream."""
        endpoint, assembler, started, saw_done = prompt.endpoint, self._assembler(), False, False
        text.start(endpoint.secrets, is_json=prompt.schema is not None)
        async for data in events:
            if data.strip() in ("", DONE):
                saw_done |= DONE in data
                continue
            try:
                response = HttpResponse(200, headers, data, loads(data))
            except ValueError:
                # To skip the event would lose a piece of the text, or of a call's arguments.
                raise ModelError(f"{endpoint.address} sent an event that is not JSON.") from None
            if failure_in(response):
                return response.body
            # Find out now whether this reply will be discarded, before a reader sees any of it.
            if not started and self._may_switch_to_json(prompt) and await self._lacks_tools(response, endpoint):
                return {"error": "The server does not support tools."}
            started = True
            text.add(assembler.add(as_object(response.body)))
            if len(text.received) > LARGEST_RESPONSE:
                raise too_large(endpoint)
        body = assembler.body(saw_done)
        if started and body is None:
            raise ModelError(f"The stream from {endpoint.address} stopped before the reply's end.")
        return body if started else None

    async def _lacks_tools(self, response: HttpResponse, endpoint: Endpoint) -> bool:
        failure = failure_in(response)
        return failure is not None and failure.lacks_tools

    def _parse_or_raise(self, prompt: RequestParts, request: dict[str, Json], response: HttpResponse) -> ParsedResponse:
        if failure := failure_in(response):
            if not failure.is_unreadable_call:
                raise failure.error(prompt.endpoint, self.name, prompt.packet)
            # The server's message is left out, since it quotes the broken call.
            tools = ", ".join(tool.name for tool in prompt.packet.tools)
            return ParsedResponse(problem=f"{MALFORMED} The tools are: {tools}." if tools else MALFORMED)
        if parsed := self._parse_response(as_object(response.body), request):
            return parsed
        raise no_reply_error(response, prompt.endpoint)

    async def _usage(self, prompt: RequestParts, request: dict[str, Json], parsed: ParsedResponse) -> Usage:
        # The schema of JSON mode only constrains sampling, so it uses no input tokens.
        shown = {name: value for name, value in request.items() if name not in ("format", "response_format")}
        tokens = parsed.tokens_or_estimate(lambda: attachments.estimate_request(compact_json(shown), prompt.packet))
        price = prompt.options.price
        usd = prices.usd_at(price, tokens) if price else await self._listed_usd(tokens, prompt.endpoint)
        return usage_of(parsed, tokens, usd)

    async def _listed_usd(self, tokens: Tokens, endpoint: Endpoint) -> float | None:
        if not self._vendor.prices:
            return None
        price = functools.partial(prices.listed_usd, tokens, self.model, endpoint.address, self._vendor.prices)
        usd = price() if self._prices_loaded else await asyncio.to_thread(price)
        self._prices_loaded = True
        return usd


def reply_from(parsed: ParsedResponse, packet: Packet, names: WireNames, endpoint: Endpoint, model: str) -> Reply:
    if parsed.filtered:
        if _last_reply_was_filtered(packet):
            # Some providers report a refused request as a stopped reply. Asking a third time would not help.
            raise PromptRefused(f"The content filter at {endpoint.address} stopped two replies in a row.")
        parsed = replace(parsed, text="", native=None)
    # Drop the arguments of a reply that was cut off. Even if they parse, they may be incomplete.
    unusable = {"arguments": {}, "problem": parsed.problem} if parsed.problem else {}
    return Reply(
        text=parsed.text.strip(),
        calls=[names.original(call).model_copy(update=unusable) for call in parsed.calls],
        reasoning=parsed.reasoning.strip(),
        native=Native(endpoint=endpoint.stamp(model), data=parsed.native) if parsed.native else None,
        problem=None if parsed.calls else parsed.problem,
    )


def usage_of(parsed: ParsedResponse, tokens: Tokens, usd: float | None) -> Usage:
    return Usage(
        input_tokens=tokens.input,
        output_tokens=tokens.output,
        cached_tokens=tokens.cached,
        usd=usd,
        estimated=(tokens.input, tokens.output) != (parsed.tokens.input, parsed.tokens.output),
    )


def stored_reply(reply: Reply, usage: Usage, endpoint: Endpoint) -> Reply:
    """The reply with valid Unicode and no secrets, so that a history can hold it."""
    return Reply.model_validate(storable(_fields(reply), endpoint.secrets) | {"usage": usage})


def _checked_body(owner: str, extra_body: Mapping[str, Json]) -> dict[str, Json]:
    try:
        copy: dict[str, Json] = json.loads(json.dumps({**extra_body}, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise DefinitionError(f"{owner} has an extra_body that is no JSON object: {error}.") from None
    if own := sorted(_OWN_FIELDS & copy.keys()):
        raise DefinitionError(f"{owner} has {own[0]!r} in extra_body. Remove it: Surefoot decides that.")
    return copy


def _checked_headers(owner: str, headers: Mapping[str, str]) -> Headers:
    """The errors never show a header's value, because the value may be a key."""
    if not isinstance(headers, Mapping):
        raise DefinitionError(f"{owner} has headers of type {type(headers).__name__}. Pass a dict of strings.")
    for name, value in headers.items():
        if not isinstance(name, str) or not _HEADER_NAME.fullmatch(name):
            raise DefinitionError(f"{owner} has a header whose name is not legal. Use letters, digits and `-`.")
        if name.lower() in _OWN_HEADERS:
            raise DefinitionError(f"{owner} has the header {name!r}. Remove it: Surefoot decides that.")
        if not (isinstance(value, str) and value.isascii() and value.strip().isprintable()):
            raise DefinitionError(f"{owner} has a bad value for the header {name!r}. Pass one line of ASCII text.")
    return tuple((name.lower(), value.strip()) for name, value in headers.items())


def _last_reply_was_filtered(packet: Packet) -> bool:
    return any(not turn.text and not turn.messages and REFUSED in turn.correction for turn in packet.turns[-1:])


def _body(request: dict[str, Json]) -> bytes:
    """Encode the request. `storable` is slow on a long request, so it is used only if the request has invalid text."""
    with contextlib.suppress(ValueError, RecursionError):
        body = json.dumps(request, ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode()
        if b"\\u0000" not in body:
            return body
    return compact_json(storable(request)).encode()


def _fields(reply: Reply) -> dict[str, Json]:
    """Like `model_dump`, but it does not fail on invalid Unicode or deep nesting, which `storable` removes next."""
    return dict(reply) | {"calls": [dict(call) for call in reply.calls], "native": reply.native and dict(reply.native)}
