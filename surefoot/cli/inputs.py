"""Reads JSON, edits and files from command-line options. Ambiguous input is refused."""

import json
import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from surefoot.cli.options import UsageError
from surefoot.environment import user_files

# A request holds 1,000,000 bytes. Its file can be several times larger, with indentation or in UTF-16.
_MAX_FILE_BYTES = 8_000_000
_GIVE_A_PATH = "Leave large data in a file that a tool reads, and give the agent its path."


def read_json(given: str | None, option: str) -> Any:
    """The value of an option that takes JSON or @FILE."""
    if given is None:
        return None
    source = given[1:] if given.startswith("@") else option
    text = read_file(source, option) if given.startswith("@") else given
    try:
        return _parse(text.lstrip("\ufeff"), source)
    except json.JSONDecodeError as error:
        if not text.strip("\ufeff \t\r\n"):
            raise UsageError(f"{source} is empty. Give JSON, such as {{}}.") from None
        remedy = "" if given.startswith("@") else """ Write it as '{"key": "value"}', or name a file as @FILE."""
        if text[error.pos :].startswith(("//", "/*", "#", "```", "}", "]")):
            remedy = " JSON has no comments, Markdown fences or trailing commas."
        where = f"line {error.lineno}, column {error.colno}"
        raise UsageError(f"{source} is not JSON: {error.msg.removesuffix(' at')} at {where}.{remedy}") from None


def read_edits(settings: Sequence[str], current: dict[str, Any]) -> dict[str, Any]:
    """Edits to a call's arguments, from KEY=VALUE."""
    edits: dict[str, Any] = {}
    for setting in settings:
        key, equals, value = setting.partition("=")
        if not key or not equals:
            raise UsageError(f"{setting!r} is not KEY=VALUE. Write an edit as, for example, amount=40.")
        if key in edits:
            raise UsageError(f"{key!r} is set twice. Set it once.")
        edits[key] = value if isinstance(current.get(key), str) else _json_or_text(value, key)
    return edits


def _json_or_text(value: str, key: str) -> Any:
    try:
        return value if value in ("NaN", "Infinity", "-Infinity") else _parse(value, key)
    except json.JSONDecodeError:
        return value


def read_file(name: str, option: str) -> str:
    try:
        text = user_files.decode(user_files.read(Path(name).expanduser(), _MAX_FILE_BYTES), if_not_unicode="utf-8").text
    except (OSError, RuntimeError) as error:
        raise UsageError(f"Cannot read {name!r} for {option}: {getattr(error, 'strerror', error)}.") from None
    except user_files.TooLarge as error:
        raise UsageError(f"{name} {error} for {option}. {_GIVE_A_PATH}") from None
    except user_files.NotText as error:
        where = f"line {error.line} has the byte {error.byte:#04x}"
        raise UsageError(f"{name} is not {error.encoding.upper()}: {where}. Save it as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _parse(text: str, source: str) -> Any:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        for key, count in Counter(key for key, _ in pairs).items():
            if count > 1:
                raise UsageError(f"{source} has the key {key!r} twice in one object, which is ambiguous. Remove one.")
        return dict(pairs)

    def finite(number: str) -> float:
        if not math.isfinite(float(number)):
            raise UsageError(f"{source} has {number[:40]}, which is not a JSON number. Use null or a string.")
        return float(number)

    try:
        return json.loads(text, object_pairs_hook=unique, parse_float=finite, parse_constant=finite)
    except json.JSONDecodeError:
        raise
    except (RecursionError, ValueError):
        raise UsageError(f"{source} is nested too deeply, or has a number with thousands of digits.") from None


def read_request(**given: Any) -> dict[str, Any]:
    """The keyword arguments for `Client.start`, from the options that were given."""
    request = {name: value for name, value in given.items() if value is not None}
    if "input" in request:
        request["input"] = read_json(request["input"], "--input")
    for name in request.keys() & {"allow", "forbid"}:
        request[name] = [tool.strip() for listed in request[name] for tool in listed.split(",") if tool.strip()]
    return request
