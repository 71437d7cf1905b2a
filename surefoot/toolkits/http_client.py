"""The HTTP toolkit's client and text decoding, for an agent's own tools. See docs/toolkits/http.md."""

from collections.abc import Sequence
from typing import Any, Self

import httpx

from surefoot.authoring.outcomes import ToolError
from surefoot.environment.proxies import proxy_for as proxy_for
from surefoot.toolkits import http_text
from surefoot.toolkits.http_hosts import Hosts, with_aliases
from surefoot.toolkits.http_requests import Response, Web
from surefoot.toolkits.tables import TableError, encodings


class HttpClient:
    """Sends requests to the listed hosts only, with limits on time and size. Every failure is a `ToolError`."""

    def __init__(
        self,
        hosts: Sequence[str],
        *,
        timeout: float = 30,
        max_bytes: int = 5_000_000,
        cookies: httpx.Cookies | None = None,
    ) -> None:
        self._web = Web(Hosts(hosts), timeout, max_bytes, cookies)

    @classmethod
    def for_urls(cls, urls: Sequence[str], **options: Any) -> Self:
        """A client for the hosts of these URLs. It also allows each over https, and with or without `www.`."""
        return cls(with_aliases(urls), **options)

    def check(self, url: str) -> httpx.URL:
        """Return the parsed URL, or raise if this client may not request it."""
        return self._web.hosts.check(url)

    async def get(self, url: str) -> httpx.Response:
        """Follow redirects among the listed hosts, and raise unless the final status is 2xx."""
        return _as_httpx("GET", await self._web.get(url))

    async def request(self, method: str, url: str, **body: Any) -> httpx.Response:
        """Send one request, and return the response whatever its status. `body` is httpx's `json=` or `data=`."""
        return _as_httpx(method, await self._web.exchange(method, self.check(url), **body))


def decode_text(content: bytes, content_type: str = "") -> str:
    """The text of a file, or of a response with this Content-Type. Binary content raises a `ToolError`."""
    try:
        return http_text.decode(content, content_type) if content_type else encodings.decode(content)[0]
    except TableError as error:
        raise ToolError(f"{error.problem} Save it as UTF-8.") from None


def _as_httpx(method: str, response: Response) -> httpx.Response:
    # The content is already decompressed, and httpx would decompress it again if it saw the header.
    headers = [(name, value) for name, value in response.headers.raw if name.lower() != b"content-encoding"]
    request = httpx.Request(method, response.url)
    return httpx.Response(response.status, headers=headers, content=response.content, request=request)
