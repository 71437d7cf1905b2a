"""Reads a YAML scalar as the type that the schema expects. So `no` can be the text "no" or the boolean false."""

import re
from collections.abc import Sequence

from surefoot.core.base import Json
from surefoot.mcp.settings import DURATION, as_seconds

NULLS = ("", "~", "null", "Null", "NULL")
UNFIT = object()
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
# No leading zeros and no colons: other readers take 010 for 8, and 1:30 for 90.
_WHOLE = re.compile(r"[+-]?(0|[1-9][0-9]{0,17}|[1-9][0-9]{0,2}(_[0-9]{3}){1,5})")
_DECIMAL = re.compile(r"[+-]?((0|[1-9][0-9]{0,17})?\.[0-9]+|[1-9][0-9]{0,17}(?=[eE]))([eE][+-]?[0-9]{1,2})?")
_NAMES = {
    "string": "a text",
    "boolean": "true or false",
    "integer": "a whole number in plain digits, with no leading zero",
    "number": "a number in plain digits, with no leading zero",
    "array": "a list, as in [a, b]",
    "object": "a mapping, as in {key: value}",
}


def typed(text: str, plain: bool, options: Sequence[dict[str, Json]]) -> Json:
    """The value as the first schema that accepts it, or UNFIT. A quoted scalar is a string if the schema allows."""
    for option in sorted(options, key=lambda option: (option.get("type") == "string") == plain):
        if (value := _as(text, plain, option)) is not UNFIT:
            return value
    return UNFIT


def wanted(options: Sequence[dict[str, Json]]) -> str:
    if any(option.get("pattern") == DURATION for option in options):
        return "a number of seconds, or a duration such as 90s, 5m, 2h or 3d"
    said = []
    for option in options:
        least = f", from {option['minimum']} up" if "minimum" in option else ""
        said += choices(option) or [_NAMES.get(option.get("type", ""), "a value") + least]
    return " or ".join(dict.fromkeys(said))


def choices(option: dict[str, Json]) -> list[str]:
    return [option["const"]] if "const" in option else list(option.get("enum", ()))


def _as(text: str, plain: bool, option: dict[str, Json]) -> Json:
    kind, word = option.get("type"), text.strip()
    if kind is None:
        return _untyped(text) if plain else text
    if allowed := choices(option):
        return word.lower() if word.lower() in allowed else UNFIT
    if option.get("pattern") == DURATION:
        return as_seconds(word) if re.match(DURATION, word) else UNFIT
    if kind == "boolean":
        return _FLAGS.get(word.lower(), UNFIT)
    if kind in ("integer", "number"):
        number = int(word) if _WHOLE.fullmatch(word) else float(word) if _DECIMAL.fullmatch(word) else None
        if number is None or number < option.get("minimum", number) or (kind == "integer" and number % 1):
            return UNFIT
        return int(number) if kind == "integer" else number
    return text if kind == "string" else UNFIT


def _untyped(text: str) -> Json:
    """Where the schema allows any type, a scalar is a number only if printing the number gives the same text."""
    if text in NULLS:
        return None
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    number = int(text) if _WHOLE.fullmatch(text) else float(text) if _DECIMAL.fullmatch(text) else text
    return number if str(number) == text else text
