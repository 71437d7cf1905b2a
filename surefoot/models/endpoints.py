"""Finds a model's URL and key: from the constructor, else from environment variables, else the vendor's default."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import TypeAlias

import httpx

from surefoot.core.base import digest, truncate
from surefoot.core.model import ModelError
from surefoot.environment.proxies import is_local
from surefoot.environment.redaction import redact
from surefoot.models.attachments import without_encoded_files

Headers: TypeAlias = tuple[tuple[str, str], ...]

# Vendors' pages often show the URL of a whole request, and people copy that as the base URL.
_REQUEST_PATH = r"/(chat/completions|responses|embeddings)"
_CREDENTIAL_HEADER = re.compile("auth|key|token|secret|password|cookie|credential|signature")


@dataclass(frozen=True)
class Vendor:
    """A provider's default URL, and the environment variables that hold its URL and its key."""

    url: str
    url_variable: str
    key_variable: str
    prices: str | None = None
    """The vendor's id in genai-prices, used for an unknown URL. If this is set, the default URL needs a key."""
    complete_url: Callable[[str], str] = str
    own_path: str = ""
    """A pattern for the API's own path. It is removed from the end of a base URL, so that it is not sent twice."""


@dataclass(frozen=True, eq=False)
class Endpoint:
    url: httpx.URL = field(repr=False)
    key: str = field(repr=False)
    url_source: str
    key_source: str
    """Each source is the name of the variable or keyword that set the value. Errors tell the user to check it."""
    headers: Headers = field(default=(), repr=False)
    """The user's extra headers, with names in lower case."""

    @cached_property
    def address(self) -> str:
        """The base URL without credentials or query, so it is safe to show."""
        return str(self.url.copy_with(userinfo=b"", query=None, fragment=None)).rstrip("/")

    @property
    def is_local(self) -> bool:
        return is_local(self.url.host)

    @property
    def secrets(self) -> list[str]:
        """The values to hide in a reply. A short key such as `ollama` is left out, since it may be an ordinary word."""
        credentials = (value for name, value in self.headers if _CREDENTIAL_HEADER.search(name))
        values = (self.key, self.url.password, *map(_without_scheme, credentials))
        return [value for value in values if len(value) >= 16 or (len(value) >= 8 and any(map(str.isdigit, value)))]

    def url_for(self, path: str) -> httpx.URL:
        base, separator, query = self.url.raw_path.partition(b"?")
        return self.url.copy_with(raw_path=base.rstrip(b"/") + path.encode() + separator + query)

    def stamp(self, model: str) -> str:
        """An id for this model at this address, which can be stored in a history without revealing the address."""
        return f"{model}@{digest(self.address)[:8]}"

    def quote(self, message: str) -> str:
        """The message of a server or a library, on one short line and with no secret."""
        secrets = [secret for secret in (self.key, self.url.password) if len(secret) >= 4]
        for name, value in self.headers:
            if len(secret := _without_scheme(value)) >= (4 if _CREDENTIAL_HEADER.search(name) else 8):
                secrets.append(secret)
        # Redact before truncating, because a key that is cut in half would no longer be found.
        return truncate(" ".join(without_encoded_files(redact(message, *secrets)).split()), 400)


def _without_scheme(header: str) -> str:
    return re.sub(r"(?i)^(bearer|basic|token) +", "", header)


def parse_url(vendor: Vendor, text: str) -> httpx.URL | None:
    try:
        url = httpx.URL(vendor.complete_url(text.strip()))
        path, mark, query = url.raw_path.decode().partition("?")
        base = re.sub(f"({vendor.own_path})?({_REQUEST_PATH})?/*$", "", path, count=1)
        if base != path.rstrip("/"):
            url = url.copy_with(raw_path=f"{base or '/'}{mark}{query}".encode())
        return url if url.scheme in ("http", "https") and url.host and 0 <= (url.port or 0) < 2**16 else None
    except (httpx.InvalidURL, ValueError):
        return None


def locate(vendor: Vendor, base_url: str | None) -> Endpoint:
    """The endpoint without its key, for uses that send no request."""
    source = "base_url" if base_url else vendor.url_variable
    return _located(vendor, source, base_url or os.environ.get(source, "").strip() or vendor.url)


@lru_cache(32)
def _located(vendor: Vendor, source: str, text: str) -> Endpoint:
    url = parse_url(vendor, text)
    if url is None:
        # The value is not shown: it may be a key that was pasted into the wrong variable.
        raise ModelError(f"{source} is not a URL. Set it to one like {vendor.url}.", kind="blocked")
    return Endpoint(url, "", source, vendor.key_variable)


def resolve(vendor: Vendor, base_url: str | None, api_key: str | None, headers: Headers = ()) -> Endpoint:
    endpoint = locate(vendor, base_url)
    source = vendor.key_variable if api_key is None else "api_key"
    key = (os.environ.get(source, "") if api_key is None else api_key).strip()
    if not (key.isascii() and key.isprintable()):
        raise ModelError(f"{source} holds characters that no key has. Set it again.", kind="blocked")
    has_key = key or any(name in ("authorization", "x-api-key") for name, _ in headers)
    if not has_key and vendor.prices and endpoint.url.host == httpx.URL(vendor.url).host:
        raise ModelError(f"{endpoint.address} needs a key. Set {source} for the worker.", kind="blocked")
    return Endpoint(endpoint.url, key, endpoint.url_source, source, headers)
