"""The HTTP toolkit, with its client and its text decoding for an agent's own tools.

See docs/reference/toolkits/http.md.
"""

import asyncio
import contextlib
import json
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import httpx

from surefoot.authoring.context import ToolContext
from surefoot.authoring.outcomes import ToolError
from surefoot.authoring.policy import choose, count, seconds
from surefoot.authoring.tools import Options, Tool, tool
from surefoot.environment.proxies import proxy_for as proxy_for
from surefoot.toolkits import http_text
from surefoot.toolkits.http_hosts import OWNER, Hosts, with_aliases
from surefoot.toolkits.http_requests import Response, Web
from surefoot.toolkits.http_text import readable
from surefoot.toolkits.options import Strings, validated
from surefoot.toolkits.tables import TableError, text_formats

_WRITES = ("POST", "PUT", "PATCH", "DELETE")
# The request must time out before the tool does, because only the request knows whether anything was sent.
_GRACE = 15


def http(
    *,
    hosts: Sequence[str],
    methods: Sequence[str] = ("GET",),
    headers: Mapping[str, str | Mapping[str, str]] | None = None,
    approval: bool = True,
    idempotent: bool = False,
    timeout: float = 30,
    max_bytes: int = 5_000_000,
    untrusted: bool = False,
) -> list[Tool[..., Any]]:
    """One tool for each method: `http_get`, `http_post`, `http_put`, `http_patch` and `http_delete`.

    Args:
        hosts: Each as `api.example.com`, which means https on port 443, or as `http://localhost:8000`.
        methods: GET is a read, and any other a write.
        headers: For each host, the headers that it alone is sent. With one host, just the headers.
        approval: Whether a person approves each write.
        idempotent: The hosts honour the Idempotency-Key header, so a write whose reply was lost may be sent again.
        timeout: Seconds for a whole request, with its redirects.
        max_bytes: The longest reply, once it is unpacked.
        untrusted: The replies hold outsiders' text. After that, a write needs a person unless `sources` binds it.
    """
    web = Web(Hosts(hosts, headers), seconds(OWNER, "timeout", timeout), count(OWNER, "max_bytes", max_bytes))
    methods = validated(OWNER, "methods", methods, Strings, 'Pass a list, such as ["GET", "POST"].')
    wanted = dict.fromkeys(method.upper() for method in methods)
    for method in wanted:
        choose(OWNER, "methods", method, ("GET", *_WRITES))
    choose(OWNER, "approval", approval, (True, False))
    choose(OWNER, "idempotent", idempotent, (True, False))
    writing: Options = {"approval": approval, "idempotent": idempotent, "untrusted": untrusted}
    return [_reader(web, untrusted) if method == "GET" else _writer(web, method, writing) for method in wanted]


def _reader(web: Web, untrusted: bool) -> Tool[..., Any]:
    async def http_get(url: str) -> dict[str, Any]:
        response = await web.get(url)
        return _head(web, response) | {"body": await asyncio.to_thread(_body, web, response)}

    http_get.__doc__ = f"Fetch a URL. JSON comes back as data, and HTML as text. Only these hosts: {web.hosts}."
    return tool(http_get, effect="read", untrusted=untrusted, timeout=web.timeout + _GRACE)


def _writer(web: Web, method: str, options: Options) -> Tool[..., Any]:
    def permitted(url: str, body: object, encoding: str) -> None:
        web.hosts.check(url)
        flat = isinstance(body, dict) and all(isinstance(each, str | int | float) for each in body.values())
        if body is not None and encoding == "form" and not flat:
            raise ToolError("A form's body must be an object whose values are text or numbers.")

    async def send(
        url: str,
        ctx: ToolContext,
        body: dict[str, Any] | list[Any] | None = None,
        encoding: Literal["json", "form"] = "json",
    ) -> dict[str, Any]:
        permitted(url, body, encoding)
        content: dict[str, Any] = {"data" if encoding == "form" else "json": body}
        response = await web.write(method, url, ctx.idempotency_key, **content)
        try:
            if response.unread:
                raise response.unread
            return _head(web, response) | {"body": await asyncio.to_thread(_body, web, response)}
        except ToolError as error:
            return _head(web, response) | {"note": f"The request succeeded, but its reply was not read. {error}"}

    send.__doc__ = f"Send a {method} request. Only these hosts: {web.hosts}."
    name, timeout = f"http_{method.lower()}", web.timeout + _GRACE
    risk: Literal["medium", "high"] = "high" if method == "DELETE" else "medium"
    writer = Tool(send, options | {"name": name, "risk": risk, "timeout": timeout})
    writer.check(permitted)
    return writer


def _head(web: Web, response: Response) -> dict[str, Any]:
    shown = {name: response.headers[name] for name in ("content-type", "location", "link") if name in response.headers}
    return {"url": web.hosts.hide(str(response.url)), "status": response.status, "headers": web.hosts.hide(shown)}


def _body(web: Web, response: Response) -> Any:
    text = readable(response.content, response.content_type, str(response.url))
    if "json" in response.content_type.lower():
        with contextlib.suppress(ValueError, RecursionError):
            return web.hosts.hide(json.loads(text))
    return web.hosts.hide(text)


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
        return http_text.decode(content, content_type) if content_type else text_formats.decode(content)[0]
    except TableError as error:
        raise ToolError(f"{error.problem} Save it as UTF-8.") from None


def _as_httpx(method: str, response: Response) -> httpx.Response:
    # The content is already decompressed, and httpx would decompress it again if it saw the header.
    headers = [(name, value) for name, value in response.headers.raw if name.lower() != b"content-encoding"]
    request = httpx.Request(method, response.url)
    return httpx.Response(response.status, headers=headers, content=response.content, request=request)
