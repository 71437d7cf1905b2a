"""The small language of hooks: values that refer to a call, and conditions on a reply."""

import re
from collections.abc import Iterator, Mapping
from decimal import Decimal

from surefoot.core.base import Json, compact_json
from surefoot.mcp.settings import Condition

_REFERENCE = re.compile(r"\$\$|\$([A-Za-z_]\w*(?:\.\w+(?:-\w+)*)*)")
_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?")
_ABSENT = object()


class Absent(Exception):
    """A reference to something that the call or its result does not have."""


def references(template: Json) -> Iterator[list[str]]:
    """Each reference in a value, as its path."""
    if isinstance(template, str):
        yield from (match[1].split(".") for match in _REFERENCE.finditer(template) if match[1])
    elif isinstance(template, dict | list):
        for item in template.values() if isinstance(template, dict) else template:
            yield from references(item)


def render(template: Json, known: Mapping[str, Json]) -> Json:
    """A reference on its own keeps the type of its value. One within a text becomes text."""

    def look_up(match: re.Match[str]) -> Json:
        value = _at(known, match[1]) if match[1] else "$"
        if value is _ABSENT:
            raise Absent(f"There is no value for {match[0]}")
        return value

    if isinstance(template, dict):
        return {key: render(item, known) for key, item in template.items()}
    if isinstance(template, list):
        return [render(item, known) for item in template]
    if not isinstance(template, str):
        return template
    if whole := _REFERENCE.fullmatch(template):
        return look_up(whole)
    return _REFERENCE.sub(lambda match: _text(look_up(match)), template)


def holds(condition: Condition, value: Json, error: str | None, known: Mapping[str, Json]) -> bool:
    wanted = render(condition.model_dump(exclude_unset=True), known)
    if error is not None or condition.error:
        return error is not None and condition.error is not None and mentions(error, _text(wanted["error"]))
    return (
        all(_same(_at(value, path), item) for path, item in (wanted.get("fields") or {}).items())
        and ("equals" not in wanted or _same(value, wanted["equals"]))
        and (not condition.contains or any(mentions(text, _text(wanted["contains"])) for text in _texts(value)))
    )


def mentions(text: str, words: str) -> bool:
    """As whole words: "paid" is not in "unpaid", nor "order 7" in "order 7-b" or "order 7.5"."""
    before = r"(?<![\w-])" if re.match(r"\w", words) else ""
    after = r"(?!\w|[-./]\w)" if re.search(r"\w\Z", words) else ""
    return bool(words and re.search(before + re.escape(words) + after, text))


def _at(value: Json, path: str) -> Json:
    if isinstance(value, Mapping) and path in value:
        return value[path]
    for step in path.split("."):
        if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        elif isinstance(value, Mapping) and step in value:
            value = value[step]
        else:
            return _ABSENT
    return value


def _same(found: Json, wanted: Json) -> bool:
    """7 is "7", and 1.5 is "1.50". True is not 1, and the texts "1.1" and "1.10" differ."""
    pair = (found, wanted)
    if any(type(each) in (int, float) for each in pair) and all(_NUMBER.fullmatch(str(each)) for each in pair):
        return Decimal(str(found)) == Decimal(str(wanted))
    return isinstance(found, bool) == isinstance(wanted, bool) and bool(found == wanted)


def _texts(value: Json) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    else:
        yield _text(value)


def _text(value: Json) -> str:
    return value if isinstance(value, str) else compact_json(value)
