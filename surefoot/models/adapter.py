"""One decision over HTTP: what is the same for every API. A subclass writes the request and reads the response."""

import asyncio
import contextlib
import functools
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar

import httpx

from surefoot.core.base import Json, compact_json, truncate
from surefoot.core.errors import DefinitionError
from surefoot.core.model import (
    ModelError,
    Native,
    Packet,
    PromptRefused,
    ProposedCall,
    Reply,
    Turn,
    Usage,
    estimate_tokens,
)
from surefoot.models import json_mode, prices, quirks
from surefoot.models.conversation import Names, for_wire
from surefoot.models.decoding import as_object, storable
from surefoot.models.endpoints import Endpoint, Headers, Vendor, locate, parse_url, resolve
from surefoot.models.failures import failure_in, shapeless
from surefoot.models.options import Options, limit_for
from surefoot.models.prices import Price, Tokens
from surefoot.models.quirks import Quirk
from surefoot.models.schemas import Schema
from surefoot.models.transport import Response, Transport

CUT_OFF = "Your reply was cut off before its end, so none of it was used. Send a shorter one."
REFUSED = "Your reply was a refusal, or was stopped by the provider's filter, so none of it was used."
MALFORMED = "The server could not read your reply, so none of it was used. Call a listed tool with valid arguments."

_OWN_FIELDS = {"model", "messages", "input", "instructions", "system", "tools", "stream", "background"}
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_OWN_HEADERS = ("content-length", "transfer-encoding")


@dataclass(frozen=True)
class Prompt:
    """All that a request is written from."""

    packet: Packet
    endpoint: Endpoint
    options: Options
    names: Names
    quirks: frozenset[Quirk]
    schema: Schema | None = None
    """What binds the reply, in JSON mode."""


@dataclass(frozen=True)
class Reading:
    """What a response holds, still in the wire's names."""

    text: str = ""
    calls: list[ProposedCall] = field(default_factory=list)
    reasoning: str = ""
    native: Json = None
    tokens: Tokens = field(default_factory=Tokens)
    problem: str | None = None
    """Why neither the text nor any call may be used."""
    filtered: bool = False
    """A content filter stopped the reply. Its text is dropped, because the filter would refuse it in a request."""


class Adapter(ABC):
    _provider: ClassVar[str]
    _vendor: ClassVar[Vendor]
    _path: ClassVar[str]
    _headers: ClassVar[dict[str, str]] = {}
    _legal_id: ClassVar[re.Pattern[str]] = re.compile(r"[A-Za-z0-9_-]{1,64}")
    _has_json_mode: ClassVar[bool] = False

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
        """Keywords override the environment, which is read for each request. Nothing is opened until the first."""
        if not isinstance(model, str) or not model.isprintable() or not 0 < len(model.strip()) <= 256:
            raise DefinitionError(
                f"{truncate(repr(model), 80)} is no model's name. Pass the one that its server lists."
            )
        self.model = model.strip()
        if base_url is not None and not (isinstance(base_url, str) and parse_url(self._vendor, base_url)):
            raise DefinitionError(
                f"Model {self.name!r} has a base_url that is no URL. Pass one like {self._vendor.url}."
            )
        if not isinstance(api_key, str | None):
            raise DefinitionError(
                f"Model {self.name!r} has an api_key of type {type(api_key).__name__}. Pass a string."
            )
        if json_mode and not self._has_json_mode:
            raise DefinitionError(f"Model {self.name!r} always calls tools natively. Use OpenAIChat for JSON mode.")
        self._base_url, self._api_key = base_url, api_key
        self._options = Options(max_output_tokens, window, price, json_mode)
        self._options.check(self.name)
        self.rate, self.concurrency = rate, concurrency
        if rate is not None or concurrency is not None:
            limit_for(self)
        self._extra_body = self._checked(extra_body or {})
        self._extra_headers = self._checked_headers({} if headers is None else headers)
        self._transport = Transport()
        self._target: tuple[Endpoint | None, httpx.URL] = None, httpx.URL()
        self._priced = False
        # What servers have told of themselves, by address.
        self._toolless: set[str] = set()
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
            # A wrong setting is for `complete` to report, where a person is asked to put it right.
            return self._options.window
        if known := given or self._windows.get(address):
            return known
        return prices.listed_window(self.model, address, self._vendor.prices) if self._vendor.prices else None

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.model!r})"

    async def aclose(self) -> None:
        await self._transport.aclose()

    async def complete(self, packet: Packet) -> Reply:
        endpoint = resolve(self._vendor, self._base_url, self._api_key, self._extra_headers)
        options = self._options.with_environment()
        prompt, request, response = await self._send_adapting(packet, endpoint, options)
        may_switch = self._has_json_mode and options.json_mode is None and prompt.packet.tools
        if may_switch and await self._lacks_tools(response, endpoint):
            self._toolless.add(endpoint.address)
            prompt, request, response = await self._send_adapting(packet, endpoint, options)

        reading = self._reading(prompt, request, response)
        if reading.filtered and packet.turns and _was_filtered(packet.turns[-1]):
            # Some providers report a refused request as a stopped reply. Asking a third time would not help.
            raise PromptRefused(f"The content filter at {endpoint.address} stopped two replies in a row.")
        reply = self._reply(reading, prompt.names, endpoint)
        if prompt.schema:
            reply = json_mode.read_decision(reply)
        usage = await self._usage(prompt, request, reading)
        return Reply.model_validate(storable(_fields(reply), endpoint.secrets) | {"usage": usage})

    async def _send_adapting(
        self, packet: Packet, endpoint: Endpoint, options: Options
    ) -> tuple[Prompt, dict[str, Json], Response]:
        """Sends the packet, and sends it again if the server's error tells how else it must be written."""
        tried = set()
        while True:
            prompt = self._prompt(packet, endpoint, options)
            tried.add(prompt.quirks)
            request, response = await self._send(prompt)
            failure = failure_in(response)
            if failure is None or (wanted := quirks.corrected(prompt.quirks, failure.words)) in tried:
                return prompt, request, response
            self._quirks[endpoint.address] = wanted

    def _expected_quirks(self) -> frozenset[Quirk]:
        return quirks.expected(self.model)

    def _prompt(self, packet: Packet, endpoint: Endpoint, options: Options) -> Prompt:
        wanted = endpoint.address in self._toolless if options.json_mode is None else options.json_mode
        schema = None
        if wanted and self._has_json_mode and packet.tools:
            packet, schema = json_mode.as_plain_messages(packet)
            options = replace(options, max_output_tokens=options.max_output_tokens or json_mode.MAX_OUTPUT_TOKENS)
        if endpoint.address not in self._quirks:
            self._quirks[endpoint.address] = self._expected_quirks()
        known = self._quirks[endpoint.address]
        names = Names(packet.tools, known)
        packet = for_wire(packet, names, endpoint.stamp(self.name), self._legal_id, known)
        return Prompt(packet, endpoint, options, names, known, schema)

    @abstractmethod
    def _write(self, prompt: Prompt) -> dict[str, Json]:
        """The request's body."""

    @abstractmethod
    def _read(self, body: dict[str, Json], request: dict[str, Json]) -> Reading | None:
        """None if the body is not a reply at all. Any field may be missing, or of any type."""

    async def _send(self, prompt: Prompt) -> tuple[dict[str, Json], Response]:
        request = self._write(prompt)
        for name, value in self._extra_body.items():
            request[name] = as_object(request.get(name)) | value if isinstance(value, dict) else value
        if prompt.endpoint is not self._target[0]:
            self._target = prompt.endpoint, self._url(prompt.endpoint, self._path)
        return request, await self._transport.send(prompt.endpoint, self._target[1], self._headers, _body(request))

    def _url(self, endpoint: Endpoint, path: str) -> httpx.URL:
        base, mark, query = endpoint.url.raw_path.partition(b"?")
        return endpoint.url.copy_with(raw_path=base.rstrip(b"/") + path.encode() + mark + query)

    async def _lacks_tools(self, response: Response, endpoint: Endpoint) -> bool:
        failure = failure_in(response)
        return failure is not None and failure.lacks_tools

    def _reading(self, prompt: Prompt, request: dict[str, Json], response: Response) -> Reading:
        if failure := failure_in(response):
            if not failure.is_unreadable_call:
                raise failure.error(prompt.endpoint, self.name)
            # The server's message is left out, since it quotes the broken call.
            tools = ", ".join(tool.name for tool in prompt.packet.tools)
            return Reading(problem=f"{MALFORMED} The tools are: {tools}." if tools else MALFORMED)
        if reading := self._read(as_object(response.body), request):
            return reading
        raise shapeless(response, prompt.endpoint)

    def _reply(self, reading: Reading, names: Names, endpoint: Endpoint) -> Reply:
        if reading.filtered:
            reading = replace(reading, text="", native=None)
        # Arguments that parse may still be only the start of what the model meant.
        spoiled = {"arguments": {}, "problem": reading.problem} if reading.problem else {}
        return Reply(
            text=reading.text.strip(),
            calls=[names.original(call).model_copy(update=spoiled) for call in reading.calls],
            reasoning=reading.reasoning.strip(),
            native=Native(endpoint=endpoint.stamp(self.name), data=reading.native) if reading.native else None,
            problem=None if reading.calls else reading.problem,
        )

    async def _usage(self, prompt: Prompt, request: dict[str, Json], reading: Reading) -> Usage:
        counted = reading.tokens
        written = "".join(
            [reading.reasoning, reading.text, *(c.tool + compact_json(c.arguments) for c in reading.calls)]
        )
        # The schema of JSON mode binds the sampler, and is no part of the prompt.
        shown = {name: value for name, value in request.items() if name not in ("format", "response_format")}
        sent = counted.input or estimate_tokens(compact_json(shown))
        cached = min(counted.cached, sent)
        tokens = Tokens(
            sent, counted.output or estimate_tokens(written), cached, min(counted.cache_written, sent - cached)
        )
        price = prompt.options.price
        return Usage(
            input_tokens=tokens.input,
            output_tokens=tokens.output,
            cached_tokens=tokens.cached,
            usd=price._usd(tokens) if price else await self._listed_usd(tokens, prompt.endpoint),
            estimated=(tokens.input, tokens.output) != (counted.input, counted.output),
        )

    async def _listed_usd(self, tokens: Tokens, endpoint: Endpoint) -> float | None:
        if not self._vendor.prices:
            return None
        price = functools.partial(prices.listed_usd, tokens, self.model, endpoint.address, self._vendor.prices)
        usd = price() if self._priced else await asyncio.to_thread(price)
        self._priced = True
        return usd

    def _checked(self, extra_body: Mapping[str, Json]) -> dict[str, Json]:
        try:
            copy: dict[str, Json] = json.loads(json.dumps({**extra_body}, allow_nan=False))
        except (TypeError, ValueError) as error:
            raise DefinitionError(f"Model {self.name!r} has an extra_body that is no JSON object: {error}.") from None
        if own := sorted(_OWN_FIELDS & copy.keys()):
            raise DefinitionError(
                f"Model {self.name!r} has {own[0]!r} in extra_body. Remove it: Surefoot decides that."
            )
        return copy

    def _checked_headers(self, headers: Mapping[str, str]) -> Headers:
        """No message shows a value, since it may be a key."""
        owner = f"Model {self.name!r}"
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


def _was_filtered(turn: Turn) -> bool:
    return not turn.text and not turn.messages and REFUSED in turn.correction


def _body(request: dict[str, Json]) -> bytes:
    """Nearly every request is clean already, and walking a long one costs more than sending it."""
    with contextlib.suppress(ValueError, RecursionError):
        body = json.dumps(request, ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode()
        if b"\\u0000" not in body:
            return body
    return compact_json(storable(request)).encode()


def _fields(reply: Reply) -> dict[str, Json]:
    """Like `model_dump`, which would fail on the very values that are about to be cleaned."""
    return dict(reply) | {"calls": [dict(call) for call in reply.calls], "native": reply.native and dict(reply.native)}
