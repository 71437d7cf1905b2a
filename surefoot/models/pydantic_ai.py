"""Any model that pydantic-ai supports. pydantic-ai is an extra, so it is imported on first use."""

import asyncio
import re
from collections.abc import AsyncGenerator
from functools import partial
from typing import TYPE_CHECKING

from surefoot.core.base import compact_json, truncate
from surefoot.core.errors import DefinitionError
from surefoot.core.model import ModelError, Packet, Reply, estimate_tokens
from surefoot.environment.extras import require
from surefoot.environment.redaction import redact
from surefoot.models import attachments, prices, quirks
from surefoot.models.adapter import reply_from, stored_reply, usage_of
from surefoot.models.endpoints import Endpoint
from surefoot.models.live_text import LiveText, TextStreamer
from surefoot.models.options import ModelOptions, limit_for
from surefoot.models.prices import Price
from surefoot.models.wire_format import WireNames, for_wire

if TYPE_CHECKING:
    from pydantic_ai.messages import ModelMessage, ModelResponse
    from pydantic_ai.models import Model

_LEGAL_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_ABOUT_STREAMING = re.compile(r"(?<!up)(?<!down)stream", re.IGNORECASE)


class PydanticAI:
    """A model of Gemini, Bedrock, Vertex, Mistral or another provider, given as pydantic-ai's name or object."""

    def __init__(
        self,
        model: "str | Model",
        *,
        max_output_tokens: int | None = None,
        window: int | None = None,
        price: Price | None = None,
        rate: str | None = None,
        concurrency: int | None = None,
    ) -> None:
        """This imports no SDK and reads no key, because only a worker needs them."""
        name = model if isinstance(model, str) else getattr(model, "model_id", None)
        if not (isinstance(name, str) and name.isprintable() and re.fullmatch(r"[^:\s]+:\S.{0,255}", name)):
            shown = truncate(redact(repr(model)), 80)
            raise DefinitionError(f"{shown} is no pydantic-ai model. Pass a Model, or a name like 'google:NAME'.")
        self.name = name
        self._model = None if isinstance(model, str) else model
        self._owns_model = isinstance(model, str)
        self._options = ModelOptions(max_output_tokens, window, price)
        self._options.check(name)
        self.rate, self.concurrency = rate, concurrency
        if rate is not None or concurrency is not None:
            limit_for(self)
        self._streamer = TextStreamer(name)
        self._can_stream = True

    @property
    def window(self) -> int | None:
        """The context window in tokens, if it is given or known. The first read may import the provider's SDK."""
        try:
            return self._options.with_environment().window or self._load().context_window
        except ModelError:
            # `complete` reports the problem, because there the run can ask a person to fix it.
            return self._options.window

    def __repr__(self) -> str:
        return f"PydanticAI({self.name!r})"

    async def aclose(self) -> None:
        """Close the connections of a model that was given by name. A model object stays yours to close."""
        if self._owns_model and (model := self._model):
            self._model = None
            async with model:  # Leaving the block closes the provider's HTTP client.
                pass

    async def complete(self, packet: Packet) -> Reply:
        """Make one request. Raises `ModelError` if there is no reply."""
        return await self._complete(packet, None)

    def complete_streaming(self, packet: Packet) -> AsyncGenerator[str | Reply]:
        """Make one request, and yield each piece of the text and then the whole `Reply`."""
        return self._streamer.stream(partial(self._complete, packet))

    def _load(self) -> "Model":
        self._model = self._model or load_model(self.name)
        return self._model

    async def _complete(self, packet: Packet, text: LiveText | None) -> Reply:
        # Importing an SDK takes seconds, which would stall the worker's other activities.
        model = self._model or await asyncio.to_thread(self._load)
        from surefoot.models import pydantic_ai_messages, pydantic_ai_requests

        endpoint, options = pydantic_ai_requests.endpoint_of(model), self._options.with_environment()
        known, stamp = quirks.expected(self.name), endpoint.stamp(self.name)
        names = WireNames(packet.tools, known)
        wire = for_wire(packet, names, stamp, _LEGAL_ID, known)
        messages, prefix = pydantic_ai_messages.conversation(wire, signs_prefix="claude" in self.name.lower())
        response = await self._request(model, messages, wire, endpoint, options, text if self._can_stream else None)

        parsed = pydantic_ai_messages.parsed(response, prefix)
        reply = reply_from(parsed, packet, names, endpoint, self.name)
        file_tokens = sum(file.tokens for file in attachments.files_in(wire))
        tokens = parsed.tokens_or_estimate(lambda: estimate_tokens(compact_json(wire.model_dump())) + file_tokens)
        if options.price:
            usd: float | None = prices.usd_at(options.price, tokens)
        else:
            usd = await asyncio.to_thread(pydantic_ai_requests.listed_usd, response, tokens)
        return stored_reply(reply, usage_of(parsed, tokens, usd), endpoint)

    async def _request(
        self,
        model: "Model",
        messages: "list[ModelMessage]",
        packet: Packet,
        endpoint: Endpoint,
        options: ModelOptions,
        text: LiveText | None,
    ) -> "ModelResponse":
        from surefoot.models.pydantic_ai_requests import classified, request

        if text:
            text.start(endpoint.secrets)
        try:
            return await request(model, messages, packet, options.max_output_tokens, text)
        except ModelError:
            raise
        except Exception as original:
            error = classified(original, endpoint, self.name, packet)
        is_refusal = getattr(error, "kind", "") != "retry" and _ABOUT_STREAMING.search(str(error))
        if text is None or text.received or not is_refusal:
            raise error
        response = await self._request(model, messages, packet, endpoint, options, None)
        self._can_stream = False
        return response


def load_model(name: str) -> "Model":
    """Import the provider's SDK, which reads its key from the environment. The model is not called."""
    try:
        require("pydantic-ai", "This provider")
        from pydantic_ai.models import infer_model

        return infer_model(name)
    except Exception as error:
        # Each SDK has its own errors. pydantic-ai's message names the package to install, or the variable to set.
        cause = truncate(" ".join(redact(str(error)).split()), 400)
        raise ModelError(f"The worker cannot use {name}: {cause}", kind="blocked") from None
