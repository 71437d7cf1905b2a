"""Finds the times of a cron schedule that daylight saving time skips or repeats.

Temporal matches the wall clock, so it starts no run for a skipped time and two runs for a repeated time.
"""

import bisect
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta, timezone, tzinfo

from temporalio.client import ScheduleCalendarSpec, ScheduleRange

_DAY = 86400
# A fixed date can take twelve years to fall on the weekday of a clock change.
_DAYS_AHEAD = 12 * 366


def clock_change_warnings(calendars: Sequence[ScheduleCalendarSpec], zone: tzinfo, now: datetime) -> list[str]:
    """One warning for the next skipped time and one for the next repeated time, where the schedule has them."""
    # A schedule that runs in every hour keeps its interval through a clock change, so it needs no warning.
    calendars = [each for each in calendars if not all(_includes(each.hour, hour) for hour in range(24))]
    if not calendars:
        return []
    warnings: dict[bool, str] = {}
    for time, skipped in _affected_minutes(zone, now):
        if skipped not in warnings and any(_matches(calendar, time) for calendar in calendars):
            what = "skips" if skipped else "repeats"
            result = "no run starts then" if skipped else "two runs start"
            warnings[skipped] = (
                f"A clock change {what} {time:%H:%M on %Y-%m-%d} in {zone}, so {result}. "
                "Choose another hour, or the time zone UTC."
            )
    return list(warnings.values())


def _affected_minutes(zone: tzinfo, now: datetime) -> Iterator[tuple[datetime, bool]]:
    """Each wall-clock minute that a coming clock change skips (True) or repeats (False)."""

    def offset(timestamp: int) -> timedelta:
        return datetime.fromtimestamp(timestamp, zone).utcoffset() or timedelta()

    start = int(now.timestamp())
    for day in range(start, start + _DAYS_AHEAD * _DAY, _DAY):
        before, after = offset(day), offset(day + _DAY)
        if before != after:
            change = day + bisect.bisect_left(range(day, day + _DAY), True, key=lambda at: offset(at) != offset(day))
            first = datetime.fromtimestamp(change, timezone(min(before, after)))
            for minute in range(abs(after - before) // timedelta(minutes=1)):
                yield first + timedelta(minutes=minute), after > before


def _matches(calendar: ScheduleCalendarSpec, time: datetime) -> bool:
    return (
        _includes(calendar.minute, time.minute)
        and _includes(calendar.hour, time.hour)
        and _includes(calendar.day_of_month, time.day)
        and _includes(calendar.month, time.month)
        and _includes(calendar.day_of_week, time.isoweekday() % 7)
    )


def _includes(ranges: Sequence[ScheduleRange], value: int) -> bool:
    return any(value in range(each.start, max(each.start, each.end) + 1, each.step or 1) for each in ranges)
