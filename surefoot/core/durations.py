"""Durations as people write them, such as 15m or 1h30m."""

import re
from datetime import timedelta

_UNITS = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1}


def read_duration(text: str) -> timedelta | None:
    """Parse a duration such as 15m or 1h30m. Upper case is refused, because 1M could mean a month."""
    if not re.fullmatch(r"(?:[0-9]{1,7} ?[wdhms] ?){1,5}", text.strip()):
        return None
    return timedelta(seconds=sum(int(count) * _UNITS[unit] for count, unit in re.findall(r"([0-9]+) ?(\w)", text)))


def format_duration(seconds: int) -> str:
    spelled = ""
    for unit, size in _UNITS.items():
        count, seconds = divmod(seconds, size)
        spelled += f"{count}{unit}" if count else ""
    return spelled
