"""Evaluates the settings of hooks: templates such as `$arguments.id`, and conditions on a tool's reply."""

import re
from collections.abc import Iterator, Mapping
from decimal import Decimal

from surefoot.core.base import Json, compact_json, value_at
from surefoot.mcp.settings import Condition

_REFERENCE = re.compile(r"\$\$|\$([A-Za-z_]\w*(?:\.\w+(?:-\w+)*)*)")
_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?")
_ABSENT = object()


class MissingValue(Exception):
    """A template refers to a value that the call or its result does not have."""


def references(template: Json) -> Iterator[list[str]]:
    """The path of each reference in a template: `$result.id` gives ["result", "id"]."""
    texts = (leaf for leaf in _leaves(template) if isinstance(leaf, str))
    return (match[1].split(".") for text in texts for match in _REFERENCE.finditer(text) if match[1])


def render(template: Json, known: Mapping[str, Json]) -> Json:
    """Fill in the references. A string that is only a reference becomes that value, and so keeps the value's type."""

    def look_up(match: re.Match[str]) -> Json:
        value = _at(known, match[1]) if match[1] else "$"
        if value is _ABSENT:
            raise MissingValue(f"There is no value for {match[0]}")
        return value

    if isinstance(template, dict):
        return {key: render(item, known) for key, item in template.items()}
    if isinstance(template, list):
        return [render(item, known) for item in template]
    if not isinstance(template, str):
        return template
    if whole := _REFERENCE.fullmatch(template):
        return look_up(whole)
    return _REFERENCE.sub(lambda match: as_text(look_up(match)), template)


def holds(condition: Condition, value: Json, error: str | None, known: Mapping[str, Json]) -> bool:
    wanted = render(condition.model_dump(exclude_unset=True), known)
    if error is not None or condition.error:
        return error is not None and condition.error is not None and mentions(error, as_text(wanted["error"]))
    texts = map(as_text, _leaves(value))
    return (
        all(_same(_at(value, path), item) for path, item in (wanted.get("fields") or {}).items())
        and ("equals" not in wanted or _same(value, wanted["equals"]))
        and (not condition.contains or any(mentions(text, as_text(wanted["contains"])) for text in texts))
    )


def mentions(text: str, words: str) -> bool:
    """Whether the text has these whole words: "paid" is not in "unpaid", and "order 7" is not in "order 7.5"."""
    before = r"(?<![\w-])" if re.match(r"\w", words) else ""
    after = r"(?!\w|[-./]\w)" if re.search(r"\w\Z", words) else ""
    return bool(words and re.search(before + re.escape(words) + after, text))


def _at(value: Json, path: str) -> Json:
    return value[path] if isinstance(value, dict) and path in value else value_at(value, path.split("."), _ABSENT)


def _same(found: Json, wanted: Json) -> bool:
    """A number equals its text: 1.5 equals "1.50". But True is not 1, and the strings "1.1" and "1.10" differ."""
    pair = (found, wanted)
    if any(type(each) in (int, float) for each in pair) and all(_NUMBER.fullmatch(str(each)) for each in pair):
        return Decimal(str(found)) == Decimal(str(wanted))
    return isinstance(found, bool) == isinstance(wanted, bool) and bool(found == wanted)


def _leaves(value: Json) -> Iterator[Json]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    else:
        yield value


def as_text(value: Json) -> str:
    return value if isinstance(value, str) else compact_json(value)
