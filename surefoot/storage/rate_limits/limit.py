"""Parses and checks the `rate` and `concurrency` options."""

import re
from dataclasses import dataclass

from surefoot.core.base import truncate
from surefoot.core.errors import DefinitionError

# The count is capped because each start takes a row in the database until its period has passed.
_MAX_COUNT = 100_000
_MAX_PERIOD_SECONDS = 31 * 86400
_UNITS = {
    **dict.fromkeys(("s", "sec", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
}
_RATE = re.compile(r"\s*([0-9]{1,9})\s*/\s*+([0-9]{1,9})?\s*([a-z]+)\s*")


@dataclass(frozen=True)
class Limit:
    starts: int | None = None
    """At most this many calls may start in any `period` seconds."""
    period: float = 0
    concurrency: int | None = None


def limit_of(owner: str, rate: object, concurrency: object) -> Limit:
    if concurrency is not None and not (type(concurrency) is int and 1 <= concurrency <= _MAX_COUNT):
        raise DefinitionError(
            f"{owner} has concurrency={truncate(repr(concurrency), 40)}. Give a whole number from 1 to {_MAX_COUNT:,}."
        )
    if rate is None:
        return Limit(concurrency=concurrency)
    found = _RATE.fullmatch(rate.lower()) if isinstance(rate, str) else None
    starts, period = (int(found[1]), int(found[2] or 1) * _UNITS.get(found[3], 0)) if found else (0, 0)
    if not (1 <= starts <= _MAX_COUNT and 1 <= period <= _MAX_PERIOD_SECONDS):
        raise DefinitionError(
            f'{owner} has rate={truncate(repr(rate), 40)}. Write it as "10/s", "500/min", "20/h", "1000/d" or "1/5s", '
            f"with 1 to {_MAX_COUNT:,} starts in up to 31 days."
        )
    return Limit(starts, period, concurrency)
