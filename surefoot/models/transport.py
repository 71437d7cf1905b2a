"""Sends one HTTP request to a model's server. It never retries, and follows no redirect, which could leak the key."""

import asyncio
import os
import re
import ssl
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

import httpx

from surefoot.core.base import Json, compact_json
from surefoot.core.model import ModelError
from surefoot.environment.proxies import proxy_for
from surefoot.models.decoding import loads, storable
from surefoot.models.endpoints import Endpoint

LARGEST_RESPONSE = 4 * 2**20
# A stream wraps each token in a few hundred bytes.
LARGEST_STREAM = 64 * 2**20
# No read timeout, since a model may think for minutes. The engine cancels the request at its own deadline.
_TIMEOUT = httpx.Timeout(None, connect=10)
# Errors that a retry cannot fix: an untrusted certificate, `https://` for a plain HTTP server, or a proxy's refusal.
_WRONG_SETTING = re.compile(r"CERTIFICATE_VERIFY_FAILED|WRONG_VERSION_NUMBER|record layer failure|^ProxyError: 40[137]")


@dataclass(frozen=True)
class HttpResponse:
    status: int
    headers: httpx.Headers
    text: str
    body: Json
    """None where the text is not JSON."""


StreamReader: TypeAlias = Callable[[httpx.Headers, AsyncIterator[str]], Awaitable[Json]]
"""Takes the data of each event, and returns the response's body. It returns None if there was no event."""


@cache
def _tls(*_settings: str | None) -> ssl.SSLContext:
    """Loading certificates blocks the event loop, so the context is cached for each value of SSL_CERT_*."""
    return httpx.create_ssl_context()


class Transport:
    def __init__(self) -> None:
        # One client for each event loop and proxy, since a connection works only in the loop that opened it.
        self._clients: dict[tuple[asyncio.AbstractEventLoop, str | None], httpx.AsyncClient] = {}

    async def send(
        self,
        endpoint: Endpoint,
        url: httpx.URL,
        headers: dict[str, str],
        content: bytes | None = None,
        read_stream: StreamReader | None = None,
    ) -> HttpResponse:
        """POST the JSON content, or GET if there is none."""
        client = self._client(endpoint)
        headers = dict(headers)
        if content is not None:
            headers["content-type"] = "application/json"
        if read_stream:
            headers["accept"] = "text/event-stream, application/x-ndjson, application/json"
        if endpoint.key:
            headers["authorization"] = f"Bearer {endpoint.key}"
        headers.update(endpoint.headers)
        received, body = bytearray(), None
        try:
            async with client.stream(
                "GET" if content is None else "POST",
                # httpx logs the URL, so a password must not stay in it.
                url.copy_with(userinfo=b"") if url.userinfo else url,
                auth=(url.username, url.password) if url.userinfo else None,
                headers=headers,
                content=content,
            ) as response:
                if read_stream and response.is_success:
                    async with aclosing(_events(response, endpoint, received)) as events:
                        body = await read_stream(response.headers, events)
                else:
                    async for chunk in response.aiter_bytes():
                        received += chunk
                        if len(received) > LARGEST_RESPONSE:
                            break
        except (httpx.HTTPError, OSError) as error:
            cause = endpoint.quote(f"{type(error).__name__}: {error}").rstrip(": .")
            if _WRONG_SETTING.search(cause):
                remedy = f"Check {endpoint.url_source}, and the worker's SSL_CERT_FILE and *_PROXY variables."
                raise ModelError(f"Cannot connect to {endpoint.address} ({cause}). {remedy}", kind="blocked") from None
            remedy = f"Check that the server is up, and {endpoint.url_source}."
            # `from None`, because Temporal would store the original error's message, which may contain a secret.
            raise ModelError(f"No reply from {endpoint.address} ({cause}). {remedy}") from None
        if body is not None:
            received = bytearray(compact_json(storable(body)).encode())
        # An error may be this large because it repeats the request's files. Its start still gives the cause.
        if len(received) > LARGEST_RESPONSE and response.is_success:
            raise too_large(endpoint)
        text = _decoded(received)
        if body is None:
            with suppress(ValueError):
                body = loads(text)
        return HttpResponse(response.status_code, response.headers, text, body)

    async def aclose(self) -> None:
        for key in [key for key in list(self._clients) if key[0] is asyncio.get_running_loop()]:
            await self._clients.pop(key).aclose()

    def _client(self, endpoint: Endpoint) -> httpx.AsyncClient:
        proxy = proxy_for(endpoint.address)
        key = asyncio.get_running_loop(), proxy
        if key not in self._clients:
            for closed in [other for other in list(self._clients) if other[0].is_closed()]:
                self._clients.pop(closed, None)
            try:
                self._clients[key] = httpx.AsyncClient(
                    verify=_tls(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")),
                    timeout=_TIMEOUT,
                    limits=httpx.Limits(max_connections=None, max_keepalive_connections=20),
                    proxy=proxy,
                    trust_env=False,
                    headers={"user-agent": "surefoot", "accept": "application/json"},
                )
            except (ImportError, OSError, ValueError, httpx.InvalidURL) as error:
                message = f"Check the worker's *_PROXY and SSL_CERT_* variables: {endpoint.quote(str(error))}"
                raise ModelError(message, kind="blocked") from None
        return self._clients[key]


def too_large(endpoint: Endpoint, limit: int = LARGEST_RESPONSE) -> ModelError:
    return ModelError(f"{endpoint.address} sent more than {limit >> 20} MiB.")


def _decoded(data: bytes | bytearray) -> str:
    """Bytes that are not UTF-8 become lone surrogates, so that arguments which hold them can be refused."""
    return data.decode("utf-8-sig", errors="surrogateescape")


async def _events(response: httpx.Response, endpoint: Endpoint, received: bytearray) -> AsyncGenerator[str]:
    """The data of each server-sent event, or each line of NDJSON. `received` keeps the bytes, for a whole answer."""
    from httpx_sse import EventSource

    async def chunks() -> AsyncIterator[bytes]:
        total = 0
        async for chunk in response.aiter_bytes():
            if (total := total + len(chunk)) > LARGEST_STREAM:
                raise too_large(endpoint, LARGEST_STREAM)
            if len(received) <= LARGEST_RESPONSE:
                received.extend(chunk)
            yield chunk

    if "ndjson" in response.headers.get("content-type", ""):
        line = bytearray()
        async for chunk in chunks():
            *ends, start = chunk.split(b"\n")
            for end in ends:
                yield _decoded(line + end)
                line.clear()
            line += start
        yield _decoded(line)
        return
    # Latin-1 keeps every byte for `_decoded`. As UTF-8, httpx would silently replace the invalid ones.
    events = httpx.Response(200, headers={"content-type": "text/event-stream; charset=latin-1"}, content=chunks())
    async for event in EventSource(events).aiter_sse():
        yield _decoded(event.data.encode("latin-1"))
