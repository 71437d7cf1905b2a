"""A model's options: the values given to its constructor, or else the worker's SUREFOOT_* variables."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from surefoot.core.base import truncate
from surefoot.core.errors import DefinitionError
from surefoot.core.model import Model, ModelError
from surefoot.models.prices import Price

if TYPE_CHECKING:
    from surefoot.storage.rate_limits.limit import Limit

_Value = TypeVar("_Value")
_LIMITS = ("RATE", "CONCURRENCY")
_SWITCH = {"1": True, "true": True, "on": True, "0": False, "false": False, "off": False, "auto": None}


@dataclass(frozen=True)
class ModelOptions:
    max_output_tokens: int | None = None
    window: int | None = None
    price: Price | None = None
    json_mode: bool | None = None

    def check(self, model: str) -> None:
        for keyword, count in (("max_output_tokens", self.max_output_tokens), ("window", self.window)):
            if count is not None and (type(count) is not int or count < 1):
                raise DefinitionError(f"Model {model!r} has {keyword}={count!r}. Pass a positive number of tokens.")
        if not isinstance(self.price, Price | None):
            raise DefinitionError(f"Model {model!r} has price={self.price!r}. Pass Price(input=..., output=...).")
        if not isinstance(self.json_mode, bool | None):
            raise DefinitionError(f"Model {model!r} has json_mode={self.json_mode!r}. Pass True, False or None.")

    def with_environment(self) -> "ModelOptions":
        tokens = "a positive number of tokens"
        rates = "INPUT,OUTPUT or INPUT,OUTPUT,CACHED, in dollars a million tokens"
        return ModelOptions(
            _setting(self.max_output_tokens, "SUREFOOT_MAX_OUTPUT_TOKENS", _count, tokens),
            _setting(self.window, "SUREFOOT_WINDOW", _count, tokens),
            _setting(self.price, "SUREFOOT_PRICE", _price, rates),
            _setting(self.json_mode, "SUREFOOT_JSON_MODE", lambda text: _SWITCH[text.lower()], "on, off or auto"),
        )


def limit_for(model: Model | None) -> "Limit | None":
    """The model's limit, from its `rate` and `concurrency` attributes or else from the SUREFOOT_MODEL_* variables."""
    rate, concurrency = getattr(model, "rate", None), getattr(model, "concurrency", None)
    set_rate, set_concurrency = (os.environ.get(f"SUREFOOT_MODEL_{name}", "").strip() for name in _LIMITS)
    if rate is None and concurrency is None and not set_rate and not set_concurrency:
        return None
    from surefoot.storage.rate_limits.limit import limit_of

    number = int(set_concurrency) if set_concurrency.isdecimal() and len(set_concurrency) < 10 else None
    # Validate each variable separately first, so that an error names the variable and not the model.
    limit_of("SUREFOOT_MODEL_RATE", set_rate or None, None)
    limit_of("SUREFOOT_MODEL_CONCURRENCY", None, number or set_concurrency or None)
    owner = f"Model {model.name!r}" if model else "The model"
    return limit_of(owner, set_rate or None if rate is None else rate, number if concurrency is None else concurrency)


def _setting(given: _Value | None, variable: str, parse: Callable[[str], _Value | None], form: str) -> _Value | None:
    text = os.environ.get(variable, "").strip()
    if given is not None or not text:
        return given
    try:
        return parse(text)
    except (KeyError, ValueError):
        raise ModelError(f"{variable} is {truncate(text, 40)!r}. Set it to {form}.", kind="blocked") from None


def _count(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def _price(text: str) -> Price:
    rates = [float(rate) for rate in text.split(",")]
    if len(rates) not in (2, 3):
        raise ValueError(text)
    return Price(*rates)
