"""Shortens a large JSON value, and keeps its structure."""

from surefoot.core.base import Json, compact_json, truncate


def preview(value: Json, size: int) -> Json:
    """At most about `size` bytes of the value. Long strings and lists are cut, and say how much is missing."""
    chars, items = size, max(size // 8, 1)
    while chars >= 16:
        try:
            short = _cut(value, chars, items, [size])
        except OverflowError:
            pass
        else:
            if len(compact_json(short).encode()) <= size:
                return short
        chars, items = chars * 2 // 3, max(items * 2 // 3, 1)
    return truncate(compact_json(value), size // 2)


def _cut(value: Json, chars: int, items: int, room: list[int]) -> Json:
    # `room` holds the bytes that are left. Stopping when it runs out keeps the work small, even for a huge value.
    room[0] -= min(len(value), chars) + 2 if isinstance(value, str) else 2
    if room[0] < 0:
        raise OverflowError
    if isinstance(value, str) and len(value) > chars:
        return f"{value[:chars]}… [{len(value) - chars:,} more characters]"
    if isinstance(value, list):
        rest = [f"… [{len(value) - items:,} more items]"] if len(value) > items else []
        return [_cut(item, chars, items, room) for item in value[:items]] + rest
    if isinstance(value, dict):
        most = max(items, 30)
        kept = {key: _cut(item, chars, items, room) for (key, item), _ in zip(value.items(), range(most), strict=False)}
        return kept | ({"…": f"[{len(value) - most:,} more keys]"} if len(value) > most else {})
    return value
