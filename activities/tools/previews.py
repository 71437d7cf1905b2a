"""Turns what a `preview` hook returned into a difference that a person can read."""

import difflib
import json

from surefoot.activities.values.to_json import jsonable
from surefoot.authoring.change import Change
from surefoot.core.asks import ComputedPreview
from surefoot.core.base import Json, compact_json, digest, truncate

_MAX_BYTES = 4000
_MAX_LINES = 200
_MAX_LINE_BYTES = 300
# difflib's time grows faster than its input, so only this many lines from the first difference on are compared.
_MAX_COMPARED = 2000


def preview_of(value: Change | str) -> ComputedPreview:
    if isinstance(value, str):
        return ComputedPreview(text=truncate(jsonable(value), _MAX_BYTES), digest=digest(value))
    before, after = jsonable(value.before), jsonable(value.after)
    shown = {"before": before, "after": after} if len(compact_json([before, after])) <= _MAX_BYTES else {}
    old, new = _lines(before), _lines(after)
    same = next(
        (n for n, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1]), min(len(old), len(new))
    )
    start = max(same - 3, 0)
    compared = difflib.unified_diff(old[start : start + _MAX_COMPARED], new[start : start + _MAX_COMPARED], lineterm="")
    diff = [" …" if line.startswith("@@") else line for line in list(compared)[3:]]
    is_cut = len(diff) > _MAX_LINES or max(len(old), len(new)) > start + _MAX_COMPARED
    text = "Nothing would change." if before == after else "Only the first part of the difference is shown." * is_cut
    text = text or "Only the line ends would change." * (not diff and all(isinstance(x, str) for x in (before, after)))
    lines = [truncate(line, _MAX_LINE_BYTES) for line in diff[:_MAX_LINES]]
    return ComputedPreview(text=text, diff=lines, digest=digest(before, after), **shown)


def _lines(value: Json, path: str = "") -> list[str]:
    """Text gives its lines. A mapping gives one line for each field, at any depth."""
    if not path and (value is None or isinstance(value, str)):
        return (value or "").splitlines()
    if isinstance(value, dict) and (value or not path):
        return [line for key in sorted(value) for line in _lines(value[key], f"{path}.{key}" if path else key)]
    items = value if isinstance(value, list) and value else [value]
    return [f"{path}: " * bool(path) + json.dumps(item, ensure_ascii=False) for item in items]
