"""Where a model is served, and with which key: the constructor's word, else the environment's, else the default."""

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

Headers: TypeAlias = tuple[tuple[str, str], ...]

# Vendors' pages often show the URL of a whole request, and people copy that as the base URL.
_REQUEST_PATH = r"/(chat/completions|responses|embeddings)"
_CREDENTIAL_HEADER = re.compile("auth|key|token|secret|password|cookie|credential|signature")


@dataclass(frozen=True)
class Vendor:
    url: str
    url_variable: str
    key_variable: str
    prices: str | None = None
    """Whose price list applies behind a gateway. A vendor that has one is hosted, and needs a key at its own URL."""
    complete_url: Callable[[str], str] = str
    own_path: str = ""
    """A pattern for the part of the API's own path that a base URL may end with."""


@dataclass(frozen=True, eq=False)
class Endpoint:
    url: httpx.URL = field(repr=False)
    key: str = field(repr=False)
    url_source: str
    key_source: str
    """Each source is the name of the variable or keyword that a person would change."""
    headers: Headers = field(default=(), repr=False)
    """The user's own, with names in lower case."""

    @cached_property
    def address(self) -> str:
        """The base URL without credentials or query, fit to be shown."""
        return str(self.url.copy_with(userinfo=b"", query=None, fragment=None)).rstrip("/")

    @property
    def is_local(self) -> bool:
        return is_local(self.url.host)

    @property
    def secrets(self) -> list[str]:
        """What to hide in a reply. A placeholder such as `ollama` is a word that the model may well mean."""
        credentials = (value for name, value in self.headers if _CREDENTIAL_HEADER.search(name))
        values = (self.key, self.url.password, *map(_without_scheme, credentials))
        return [value for value in values if len(value) >= 16 or (len(value) >= 8 and any(map(str.isdigit, value)))]

    def stamp(self, model: str) -> str:
        """Names this model at this address in a history, without giving the address away."""
        return f"{model}@{digest(self.address)[:8]}"

    def quote(self, words: str) -> str:
        """A server's or a library's words, on one short line with no secret."""
        secrets = [secret for secret in (self.key, self.url.password) if len(secret) >= 4]
        for name, value in self.headers:
            if len(secret := _without_scheme(value)) >= (4 if _CREDENTIAL_HEADER.search(name) else 8):
                secrets.append(secret)
        # Hide before cutting: half of a key matches nothing.
        return truncate(" ".join(redact(words, *secrets).split()), 400)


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
    """The endpoint with no key, for look-ups that send nothing."""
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
    key = os.environ.get(source, "") if api_key is None else api_key
    return _keyed(vendor, endpoint, source, key.strip(), headers)


@lru_cache(32)
def _keyed(vendor: Vendor, endpoint: Endpoint, source: str, key: str, headers: Headers) -> Endpoint:
    if not (key.isascii() and key.isprintable()):
        raise ModelError(f"{source} holds characters that no key has. Set it again.", kind="blocked")
    has_key = key or any(name in ("authorization", "x-api-key") for name, _ in headers)
    if not has_key and vendor.prices and endpoint.url.host == httpx.URL(vendor.url).host:
        raise ModelError(f"{endpoint.address} needs a key. Set {source} for the worker.", kind="blocked")
    return Endpoint(endpoint.url, key, endpoint.url_source, source, headers)
