"""Sends one HTTP request to a model's server. It never retries, and follows no redirect, which could leak the key."""

import asyncio
import os
import re
import ssl
from dataclasses import dataclass
from functools import cache

import httpx

from surefoot.core.base import Json
from surefoot.core.model import ModelError
from surefoot.environment.proxies import proxy_for
from surefoot.models.decoding import loads
from surefoot.models.endpoints import Endpoint

LARGEST_RESPONSE = 4 * 2**20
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


@cache
def _tls(*_settings: str | None) -> ssl.SSLContext:
    """Loading certificates blocks the event loop, so the context is cached for each value of SSL_CERT_*."""
    return httpx.create_ssl_context()


class Transport:
    def __init__(self) -> None:
        # One client for each event loop and proxy, since a connection works only in the loop that opened it.
        self._clients: dict[tuple[asyncio.AbstractEventLoop, str | None], httpx.AsyncClient] = {}

    async def send(
        self, endpoint: Endpoint, url: httpx.URL, headers: dict[str, str], content: bytes | None = None
    ) -> HttpResponse:
        """POST the JSON content, or GET if there is none."""
        client = self._client(endpoint)
        headers = dict(headers)
        if content is not None:
            headers["content-type"] = "application/json"
        if endpoint.key:
            headers["authorization"] = f"Bearer {endpoint.key}"
        headers.update(endpoint.headers)
        received = bytearray()
        try:
            async with client.stream(
                "GET" if content is None else "POST",
                # httpx logs the URL, so a password must not stay in it.
                url.copy_with(userinfo=b"") if url.userinfo else url,
                auth=(url.username, url.password) if url.userinfo else None,
                headers=headers,
                content=content,
            ) as response:
                async for chunk in response.aiter_bytes():
                    received += chunk
                    if len(received) > LARGEST_RESPONSE:
                        raise ModelError(f"{endpoint.address} sent more than {LARGEST_RESPONSE >> 20} MiB.")
        except (httpx.HTTPError, OSError) as error:
            cause = endpoint.quote(f"{type(error).__name__}: {error}").rstrip(": .")
            if _WRONG_SETTING.search(cause):
                remedy = f"Check {endpoint.url_source}, and the worker's SSL_CERT_FILE and *_PROXY variables."
                raise ModelError(f"Cannot connect to {endpoint.address} ({cause}). {remedy}", kind="blocked") from None
            remedy = f"Check that the server is up, and {endpoint.url_source}."
            # `from None`, because Temporal would store the original error's message, which may contain a secret.
            raise ModelError(f"No reply from {endpoint.address} ({cause}). {remedy}") from None
        # Bytes that are not UTF-8 become lone surrogates, so that arguments which hold them can be refused.
        text = received.decode("utf-8-sig", errors="surrogateescape")
        try:
            body = loads(text)
        except ValueError:
            body = None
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
