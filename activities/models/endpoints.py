"""Where a model is served, and with which key: the constructor's word, else the environment's, else the default."""

import ipaddress
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import httpx

from surefoot.contracts.base import clip, digest
from surefoot.contracts.model import ModelError
from surefoot.redaction import redact


@dataclass(frozen=True)
class Vendor:
    url: str
    url_variable: str
    key_variable: str
    prices: str | None = None
    """Whose price list applies behind a gateway. A vendor that has one is hosted, and needs a key at its own URL."""
    complete_url: Callable[[str], str] = str


@dataclass(frozen=True, eq=False)
class Endpoint:
    url: httpx.URL = field(repr=False)
    key: str = field(repr=False)
    url_source: str
    key_source: str
    """Each source is the name of the variable or keyword that a person would change."""

    @cached_property
    def address(self) -> str:
        """The base URL without credentials or query, fit to be shown."""
        return str(self.url.copy_with(userinfo=b"", query=None, fragment=None)).rstrip("/")

    @property
    def is_local(self) -> bool:
        try:
            address = ipaddress.ip_address(self.url.host)
        except ValueError:
            return self.url.host == "localhost"
        return address.is_loopback or address.is_unspecified

    @property
    def secrets(self) -> list[str]:
        """What to hide in a reply. A placeholder such as `ollama` is a word that the model may well mean."""
        values = (self.key, self.url.password)
        return [value for value in values if len(value) >= 16 or (len(value) >= 8 and any(map(str.isdigit, value)))]

    def stamp(self, model: str) -> str:
        """Names this model at this address in a history, without giving the address away."""
        return f"{model}@{digest(self.address)[:8]}"

    def quote(self, words: str) -> str:
        """A server's or a library's words, on one short line with no secret."""
        secrets = (secret for secret in (self.key, self.url.password) if len(secret) >= 4)
        # Hide before cutting: half of a key matches nothing.
        return clip(" ".join(redact(words, *secrets).split()), 400)


def parse_url(vendor: Vendor, text: str) -> httpx.URL | None:
    try:
        url = httpx.URL(vendor.complete_url(text.strip()))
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


def resolve(vendor: Vendor, base_url: str | None, api_key: str | None) -> Endpoint:
    endpoint = locate(vendor, base_url)
    source = vendor.key_variable if api_key is None else "api_key"
    return _keyed(vendor, endpoint, source, (os.environ.get(source, "") if api_key is None else api_key).strip())


@lru_cache(32)
def _keyed(vendor: Vendor, endpoint: Endpoint, source: str, key: str) -> Endpoint:
    if not (key.isascii() and key.isprintable()):
        raise ModelError(f"{source} holds characters that no key has. Set it again.", kind="blocked")
    if not key and vendor.prices and endpoint.url.host == httpx.URL(vendor.url).host:
        raise ModelError(f"{endpoint.address} needs a key. Set {source} for the worker.", kind="blocked")
    return Endpoint(endpoint.url, key, endpoint.url_source, source)
