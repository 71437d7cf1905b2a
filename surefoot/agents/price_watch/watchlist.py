"""The file that lists the shops and their products."""

import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Literal

import soupsieve
from pydantic import AfterValidator, BaseModel, Field, SecretStr, ValidationError

from surefoot import SurefootError, ToolError
from surefoot.agents.common.environment import read_file
from surefoot.toolkits import HttpClient, decode_text

_MAX_MB = 10
MAX_PRODUCTS = 2000


def _address(text: str) -> str:
    try:
        return str(HttpClient.for_urls([text]).check(text))
    except ToolError as error:
        raise ValueError(str(error)) from None


def _selector(text: str) -> str:
    try:
        soupsieve.compile(text)
    except (soupsieve.SelectorSyntaxError, NotImplementedError):
        raise ValueError(f"{text!r} is not a CSS selector. Write it as '#offer .price'.") from None
    return text


def _expanded(secret: SecretStr) -> SecretStr:
    def value(match: re.Match[str]) -> str:
        if not os.environ.get(match[1]):
            raise ValueError(f"The variable {match[1]} is not set. Set it for the worker.")
        return os.environ[match[1]]

    return SecretStr(re.sub(r"\$\{(\w+)\}", value, secret.get_secret_value()))


Address = Annotated[str, AfterValidator(_address)]
Selector = Annotated[str, AfterValidator(_selector)]


class Login(BaseModel, extra="forbid"):
    url: Address
    fields: dict[str, Annotated[SecretStr, AfterValidator(_expanded)]]


class Shop(BaseModel, extra="forbid"):
    products: Annotated[list[Address], Field(min_length=1)]
    price: Selector | None = None
    sold_out: Selector | None = None
    decimal: Literal[".", ","] | None = None
    login: Login | None = None


class _Watchlist(BaseModel, extra="forbid"):
    shops: Annotated[list[Shop], Field(min_length=1)]


def read_watchlist(path: Path) -> list[Shop]:
    try:
        text = decode_text(read_file(path, _MAX_MB))
        shops = _Watchlist.model_validate(tomllib.loads("\n".join(re.split(r"\r\n?|\n", text)))).shops
    except OSError as error:
        raise SurefootError(f"Cannot read {path}: {error.strerror}. Check SUREFOOT_PRICE_WATCH_LIST.") from None
    except ToolError as error:
        raise SurefootError(f"SUREFOOT_PRICE_WATCH_LIST cannot be used: {error}") from None
    except tomllib.TOMLDecodeError as error:
        raise SurefootError(f'{path} is not TOML: {error}. It needs [[shops]] and products = ["URL"].') from None
    except ValidationError as error:
        faults = (
            f"{' '.join(str(part + 1 if isinstance(part, int) else part) for part in each['loc'])}: "
            + each["msg"].removeprefix("Value error, ").rstrip(".")
            for each in error.errors()[:5]
        )
        keys = ", ".join(Shop.model_fields)
        raise SurefootError(f"In {path}, {'; '.join(faults)}. Each [[shops]] can have: {keys}.") from None
    if (count := sum(len(shop.products) for shop in shops)) > MAX_PRODUCTS:
        raise SurefootError(f"{path} lists {count:,} products, and the limit is {MAX_PRODUCTS:,}. Split it.")
    return shops
