"""One HTTP exchange with a model's server. It never retries, and never follows a redirect with the key."""

import asyncio
import os
import ssl
from dataclasses import dataclass
from functools import cache

import httpx

from surefoot.activities.models.decoding import loads
from surefoot.activities.models.endpoints import Endpoint
from surefoot.contracts.base import Json
from surefoot.contracts.model import ModelError

LARGEST_RESPONSE = 4 * 2**20
# A model may think for minutes before its first byte. The engine holds the deadline, and cancels.
_TIMEOUT = httpx.Timeout(None, connect=10)
# A proxy cannot reach this machine's loopback, and should not see what is meant for it.
_NO_PROXY = ("all://localhost", "all://127.0.0.1", "all://[::1]", "all://0.0.0.0")


@dataclass(frozen=True)
class Response:
    status: int
    headers: httpx.Headers
    text: str
    body: Json
    """None where the text is not JSON."""


@cache
def _tls(*_settings: str | None) -> ssl.SSLContext:
    """Loading the certificates holds up the event loop, so it is done once for the settings that httpx reads."""
    return httpx.create_ssl_context()


class Transport:
    def __init__(self) -> None:
        # Connections belong to the loop that opened them, and a model may outlive a loop.
        self._clients: dict[asyncio.AbstractEventLoop, httpx.AsyncClient] = {}

    async def send(
        self, endpoint: Endpoint, url: httpx.URL, headers: dict[str, str], content: bytes | None = None
    ) -> Response:
        """POST the JSON content, or GET if there is none."""
        client = self._client(endpoint)
        headers = dict(headers)
        if content is not None:
            headers["content-type"] = "application/json"
        if endpoint.key:
            headers["authorization"] = f"Bearer {endpoint.key}"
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
            remedy = f"Check that the server is up, and {endpoint.url_source}."
            # The cause is cut off here because Temporal would store its message unredacted.
            raise ModelError(f"No reply from {endpoint.address} ({cause}). {remedy}") from None
        # Bytes that are not UTF-8 become lone surrogates, so that arguments which hold them can be refused.
        text = received.decode("utf-8-sig", errors="surrogateescape")
        try:
            body = loads(text)
        except ValueError:
            body = None
        return Response(response.status_code, response.headers, text, body)

    async def aclose(self) -> None:
        if client := self._clients.pop(asyncio.get_running_loop(), None):
            await client.aclose()

    def _client(self, endpoint: Endpoint) -> httpx.AsyncClient:
        loop = asyncio.get_running_loop()
        if loop not in self._clients:
            for closed in [other for other in list(self._clients) if other.is_closed()]:
                self._clients.pop(closed, None)
            try:
                self._clients[loop] = httpx.AsyncClient(
                    verify=_tls(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")),
                    timeout=_TIMEOUT,
                    limits=httpx.Limits(max_connections=None, max_keepalive_connections=20),
                    mounts=dict.fromkeys(_NO_PROXY),
                    headers={"user-agent": "surefoot", "accept": "application/json"},
                )
            except (ImportError, OSError, ValueError, httpx.InvalidURL) as error:
                message = f"Check the worker's *_PROXY and SSL_CERT_* variables: {endpoint.quote(str(error))}"
                raise ModelError(message, kind="blocked") from None
        return self._clients[loop]
