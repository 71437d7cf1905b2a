"""The cost of a reply. Prices come from the list that is bundled with genai-prices, never from the network."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

from surefoot.core.errors import DefinitionError

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider


@dataclass(frozen=True)
class Tokens:
    """The token counts that a server reported, or 0. `input` includes cache reads and cache writes."""

    input: int = 0
    output: int = 0
    cached: int = 0
    cache_written: int = 0


@dataclass(frozen=True)
class Price:
    """US dollars for a million tokens. Input that is read from the cache costs `input` unless `cached` is given."""

    input: float
    output: float
    cached: float | None = None

    def __post_init__(self) -> None:
        for rate in (self.input, self.output, 0 if self.cached is None else self.cached):
            if type(rate) not in (int, float) or not 0 <= rate < math.inf:
                raise DefinitionError(f"A price has the rate {rate!r}. Pass dollars for a million tokens, 0 or more.")


def usd_at(price: Price, tokens: Tokens) -> float:
    cached = price.input if price.cached is None else price.cached
    fresh = tokens.input - tokens.cached
    return (fresh * price.input + tokens.cached * cached + tokens.output * price.output) / 1e6


def listed_usd(tokens: Tokens, model: str, address: str, vendor: str) -> float | None:
    """The listed cost, or None if it is unknown. The first call takes tenths of a second to load the list."""
    from genai_prices import Usage

    if not (listing := _listing(model, address, vendor)):
        return None
    provider, info = listing
    usage = Usage(
        input_tokens=tokens.input,
        output_tokens=tokens.output,
        cache_read_tokens=tokens.cached,
        cache_write_tokens=tokens.cache_written,
    )
    try:
        usd = float(info.calc_price(usage, provider).total_price)
    except ValueError:
        return None
    # The list also holds models with no rates for tokens. Those are unknown, not free.
    return usd if usd or model.endswith(":free") else None


def listed_window(model: str, address: str, vendor: str) -> int | None:
    listing = _listing(model, address, vendor)
    return listing[1].context_window if listing else None


@lru_cache(64)
def _listing(model: str, address: str, vendor: str) -> "tuple[Provider, ModelInfo] | None":
    from genai_prices.data_snapshot import get_snapshot

    snapshot = get_snapshot()
    try:
        provider = snapshot.find_provider(None, None, f"{address}/")
    except LookupError:
        # An address that the list does not know may be a gateway to the vendor.
        provider = snapshot.find_provider(None, vendor, None)
    with suppress(LookupError):
        return snapshot.find_provider_model(model, provider, None, None)
    return None
