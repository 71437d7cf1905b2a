"""The hosts that may be reached, and the headers that each is sent."""

import base64
import contextlib
import re
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote

import httpx

from surefoot.authoring.outcomes import ToolError
from surefoot.core.errors import DefinitionError
from surefoot.environment.redaction import hide, redact
from surefoot.toolkits.options import Strings, validated

OWNER = "The HTTP toolkit"
_RESERVED_HEADERS = {"host", "content-length", "transfer-encoding", "connection", "accept-encoding", "idempotency-key"}
_NOT_SECRET = re.compile(r"accept.*|user-agent|content-type|.*version", re.IGNORECASE)
_SHORTEST_SECRET = 6


def parse(given: str) -> httpx.URL:
    """Parse a URL. Send the request with this same object, so that a second parser cannot find another host in it."""
    with contextlib.suppress(httpx.InvalidURL, ValueError):
        url = httpx.URL(given.strip())
        if url.userinfo:
            raise ToolError("A URL may not hold a user or a password. Put credentials in the host's headers.")
        named = re.fullmatch(rb"[\w-]{1,63}(\.[\w-]{1,63})*\.?|[0-9a-f]*:[0-9a-f:.]+", url.raw_host)
        if url.scheme in ("http", "https") and named and url.host and (url.port is None or 0 < url.port < 65536):
            return url
    raise ToolError(f"{redact(given)[:300]!r} is not a whole web address. Write it as https://example.com/path.")


def origin(url: httpx.URL) -> str:
    usual = url.port in (None, 443 if url.scheme == "https" else 80)
    return f"{url.scheme}://{(url.copy_with(port=None) if usual else url).netloc.decode()}"


def with_aliases(addresses: Sequence[str]) -> list[str]:
    """The hosts of these URLs, and their usual redirect targets: the https form, with and without `www.`."""
    hosts = []
    for url in map(parse, addresses):
        bare = url.raw_host.decode().removeprefix("www.")
        hosts.append(origin(url))
        if url.port is None and re.search(r"\.[a-z][\w-]*$", bare):
            hosts += [f"{scheme}://{www}{bare}" for scheme in (url.scheme, "https") for www in ("", "www.")]
    return hosts


class Hosts:
    def __init__(self, hosts: Sequence[str], headers: Mapping[str, Any] | None = None) -> None:
        hosts = validated(OWNER, "hosts", hosts, Strings, 'Give them as a list, such as ["api.example.com"].')
        self._headers: dict[str, dict[str, str]] = {_parse_host(each): {} for each in hosts}
        remedy = "Map each host to its headers, and put each value in quotes."
        headers = validated(OWNER, "headers", headers, dict[str, dict[str, str]] | dict[str, str] | None, remedy)
        if headers and not any(isinstance(each, Mapping) for each in headers.values()):
            if len(self._headers) > 1:
                raise DefinitionError(
                    f"{OWNER} has several hosts. Say whose the headers are: {{HOST: {{NAME: VALUE}}}}."
                )
            headers = {hosts[0]: headers}
        for host, fields in (headers or {}).items():
            if _parse_host(host) not in self._headers:
                raise DefinitionError(f"{OWNER} has headers for {host!r}, which is not one of: {self}.")
            self._headers[_parse_host(host)] = _checked_headers(host, fields)
        fields = [field for each in self._headers.values() for field in each.items()]
        secrets = {form for name, value in fields if not _NOT_SECRET.fullmatch(name) for form in _secret_forms(value)}
        self._secrets = sorted((each for each in secrets if len(each) >= _SHORTEST_SECRET), key=len, reverse=True)

    def __str__(self) -> str:
        return ", ".join(self._headers)

    def check(self, given: str) -> httpx.URL:
        url = parse(given)
        if origin(url) not in self._headers:
            raise ToolError(f"{self.hide(origin(url))} is not a listed host. These are: {self}.")
        return url

    def headers(self, url: httpx.URL) -> dict[str, str]:
        return self._headers[origin(url)]

    def hide(self, value: Any) -> Any:
        """Text or JSON without the headers' secrets, which services echo in errors and debug pages."""
        if isinstance(value, dict):
            return {self.hide(key): self.hide(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.hide(item) for item in value]
        if isinstance(value, int) and str(value) in self._secrets:
            value = str(value)
        return hide(value, self._secrets) if isinstance(value, str) else value


def _parse_host(host: str) -> str:
    with contextlib.suppress(ToolError):
        url = parse(host if "://" in host else f"https://{host.strip()}")
        if url.raw_path == b"/":
            return origin(url)
    raise DefinitionError(
        f"{OWNER} has the host {redact(host)!r}. Write it as api.example.com (https) or "
        "http://localhost:8000, with no path, wildcard or password."
    )


def _checked_headers(host: str, fields: dict[str, str]) -> dict[str, str]:
    for name, value in fields.items():
        if not re.fullmatch(r"[A-Za-z0-9_.-]+", name) or name.lower() in _RESERVED_HEADERS:
            raise DefinitionError(f"The header {name!r} for {host!r} cannot be set. Remove it.")
        if not re.fullmatch(r"[ -~]+", value.strip()):
            raise DefinitionError(f"The header {name!r} for {host!r} must be one line of ASCII text.")
    return {name.lower(): value.strip() for name, value in fields.items()}


def _secret_forms(value: str) -> set[str]:
    token = value.rpartition(" ")[2]
    forms = {value, token, *(part.partition("=")[2] for part in value.split(";"))}
    if value.lower().startswith("basic "):
        with contextlib.suppress(ValueError):
            user, _, password = base64.b64decode(token).decode().partition(":")
            forms.add(password or user)
    return {spelling for form in forms for spelling in (form, quote(form, safe=""), form.replace("/", "\\/"))}
