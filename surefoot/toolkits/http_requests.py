"""Requests to allowed hosts, limited in size and time. Each error says whether the server may have made a change."""

import asyncio
import contextlib
import ssl
import zlib
from dataclasses import dataclass, field
from typing import Any

import httpx

from surefoot.authoring.outcomes import KIND_OF_STATUS, Kind, ToolError
from surefoot.environment.proxies import proxy_for
from surefoot.environment.retry_after import retry_after
from surefoot.toolkits.http_hosts import Hosts, origin
from surefoot.toolkits.http_text import readable

MAX_REDIRECTS = 10
_MAX_WAIT_SECONDS = 3600
_REDIRECTS = (301, 302, 303, 307, 308)
_HEADERS = {"user-agent": "surefoot", "accept-encoding": "gzip, deflate"}


@dataclass
class Response:
    url: httpx.URL
    status: int
    headers: httpx.Headers
    content: bytes = field(default=b"", repr=False)
    unread: ToolError | None = None
    """Why the body was not read. The status is still valid: a write is done even if its reply is too long."""

    @property
    def content_type(self) -> str:
        return str(self.headers.get("content-type", ""))


@dataclass
class Web:
    hosts: Hosts
    timeout: float = 30
    max_bytes: int = 5_000_000
    cookies: httpx.Cookies | None = field(default=None, repr=False)

    async def get(self, address: str) -> Response:
        """The whole, successful response, after any redirects."""
        url, deadline = self.hosts.check(address), asyncio.get_running_loop().time() + self.timeout
        for _ in range(MAX_REDIRECTS + 1):
            response = await self.exchange("GET", url, deadline=deadline)
            if response.status not in _REDIRECTS or "location" not in response.headers:
                if not 200 <= response.status < 300:
                    raise await self._status_error(response, write=False)
                if response.unread:
                    raise response.unread
                return response
            try:
                url = self.hosts.check(str(url.join(response.headers["location"])))
            except (ToolError, httpx.InvalidURL, ValueError) as error:
                raise self._error(f"{url} redirects, and was not followed: {error}") from None
        raise self._error(f"{address} redirects more than {MAX_REDIRECTS} times.")

    async def write(self, method: str, address: str, key: str, **body: Any) -> Response:
        """Send the request once. No redirect is followed."""
        response = await self.exchange(method, self.hosts.check(address), {"idempotency-key": key}, **body)
        if 200 <= response.status < 300 or response.status == 303:
            return response
        raise await self._status_error(response, write=True)

    async def exchange(
        self,
        method: str,
        url: httpx.URL,
        headers: dict[str, str] | None = None,
        *,
        deadline: float | None = None,
        **body: Any,
    ) -> Response:
        """One request and its response, whatever the status."""
        fields = _HEADERS | self.hosts.headers(self.hosts.check(str(url))) | (headers or {})
        response, sent = None, False

        async def trace(event: str, _: object) -> None:
            nonlocal sent
            sent = sent or event.endswith("send_request_headers.started")

        try:
            async with (
                asyncio.timeout_at(deadline or asyncio.get_running_loop().time() + self.timeout),
                await asyncio.to_thread(self._client, url) as client,
                client.stream(method, url, headers=fields, extensions={"trace": trace}, **body) as raw,
            ):
                response = Response(url, raw.status_code, raw.headers)
                response.content = await self._content(raw)
        except ToolError as error:
            if response is None:
                raise
            response.unread = error
        except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
            if response is None:
                raise self._transport_error(url, error, sent) from None
            response.unread = self._transport_error(url, error, sent)
        return response

    def _client(self, url: httpx.URL) -> httpx.AsyncClient:
        try:
            return httpx.AsyncClient(
                verify=httpx.create_ssl_context() if url.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
                proxy=proxy_for(str(url)),
                trust_env=False,
                timeout=None,
                cookies=None if self.cookies is None else self.cookies.jar,
            )
        except (OSError, ValueError, ImportError, httpx.InvalidURL) as error:
            raise self._error(f"Check SSL_CERT_FILE and the proxy variables: {error}") from None

    async def _content(self, raw: httpx.Response) -> bytes:
        too_long = self._error(f"The reply from {raw.url} is over the limit of {self.max_bytes:,} bytes.")
        declared = raw.headers.get("content-length", "")
        if declared.isdecimal() and int(declared) > self.max_bytes:
            raise too_long
        received = bytearray()
        async for chunk in raw.aiter_raw():
            received += chunk
            if len(received) > self.max_bytes:
                raise too_long
        coding = raw.headers.get("content-encoding", "").strip().lower()
        try:
            content = bytes(received) if coding in ("", "identity") else _inflate(bytes(received), self.max_bytes)
        except zlib.error:
            raise self._error(f"The reply from {raw.url} cannot be unpacked as {coding}.") from None
        if len(content) > self.max_bytes:
            raise too_long
        return content

    def _transport_error(self, url: httpx.URL, error: Exception, sent: bool) -> ToolError:
        why = f"the limit of {self.timeout:g} seconds passed" if isinstance(error, TimeoutError) else repr(error)
        if "CERTIFICATE_VERIFY_FAILED" in why:
            return self._error(f"The certificate of {origin(url)} is not trusted: {error}. See SSL_CERT_FILE.")
        if not sent or isinstance(error, httpx.ConnectError | httpx.ProxyError):
            return self._error(f"{origin(url)} could not be reached, so nothing was sent: {why}.", "unavailable")
        return self._error(f"{url} gave no whole reply: {why}.", "timeout")

    async def _status_error(self, response: Response, *, write: bool) -> ToolError:
        status, detail = response.status, ""
        with contextlib.suppress(ToolError):
            text = await asyncio.to_thread(readable, response.content[:200_000], response.content_type)
            detail = " ".join(self.hosts.hide(text).split())[:500]
        if status in _REDIRECTS:
            detail = f"It redirects to {response.headers.get('location', 'nowhere')}, which was not followed."
        # The server may have made the write before it answered 301, 302 or 5xx, so the outcome is unknown.
        if write and (status >= 500 or status in (301, 302)):
            kind: Kind = "timeout"
        else:
            kind = KIND_OF_STATUS.get(status, "unavailable" if status >= 500 else "refused")
        message = self.hosts.hide(f"{response.url} answered {status}. {detail}".strip())
        wait = retry_after(response.headers)
        return ToolError(message, kind, retry_after=wait and min(wait, _MAX_WAIT_SECONDS))

    def _error(self, message: str, kind: Kind = "refused") -> ToolError:
        return ToolError(self.hosts.hide(message), kind)


def _inflate(packed: bytes, limit: int) -> bytes:
    """Decompress up to one byte over the limit. httpx's own decoder would unpack a whole chunk, whatever its size."""
    content = b""
    for _ in range(100):
        if not packed or len(content) > limit:
            return content
        wrapped = packed[:2] == b"\x1f\x8b" or (packed[0] & 15 == 8 and int.from_bytes(packed[:2]) % 31 == 0)
        unpacker = zlib.decompressobj(zlib.MAX_WBITS | 32 if wrapped else -zlib.MAX_WBITS)
        content += unpacker.decompress(packed, limit + 1 - len(content))
        if not unpacker.eof and len(content) <= limit:
            break
        packed = unpacker.unused_data
    raise zlib.error
