"""How long an HTTP response asks its client to wait before the next attempt."""

import contextlib
import math
from collections.abc import Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

LONGEST_WAIT = 24 * 3600.0


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds in `retry-after-ms`, or else in `Retry-After`, which may be a date. At most one day.

    The case of a header's name does not matter. None if neither header holds a wait.
    """
    values = {str(name).lower(): str(value).strip() for name, value in headers.items()}
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with contextlib.suppress(ValueError):
            if 0 <= (seconds := float(values.get(name, "")) * unit) < math.inf:
                return min(seconds, LONGEST_WAIT)
    try:
        moment = parsedate_to_datetime(values.get("retry-after", ""))
        wait = moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)
    except (ValueError, OverflowError):
        return None
    return min(max(wait.total_seconds(), 0), LONGEST_WAIT)
