"""Turns a cron expression or an interval into a Temporal schedule spec."""

import difflib
import re
import zoneinfo
from datetime import UTC, datetime, timedelta, tzinfo

from temporalio.client import ScheduleIntervalSpec, ScheduleSpec

from surefoot.core.durations import read_duration
from surefoot.core.errors import SurefootError

CRON_FORM = "Write five fields (minute, hour, day of month, month, day of week) in quotes, such as '0 9 * * MON-FRI'."
_CRON_ALIASES = ("@hourly", "@daily", "@midnight", "@weekly", "@monthly", "@yearly", "@annually")
_LONGEST = timedelta(days=366)


def zone_named(name: str) -> tzinfo:
    if name == "UTC":
        return UTC
    known = zoneinfo.available_timezones() - {"localtime", "Factory"}
    if name in known:
        return zoneinfo.ZoneInfo(name)
    spellings = {form.lower(): zone for zone in sorted(known) for form in (zone, zone.rpartition("/")[2])}
    near = [] if re.search(r"\d", name) else difflib.get_close_matches(name.lower(), spellings, n=1, cutoff=0.8)
    guess = f" Did you mean {spellings[near[0]]}?" if near else ""
    raise SurefootError(f"There is no time zone {name!r}.{guess} Use an IANA name, such as Europe/Berlin or UTC.")


def interval_of(every: str | float | timedelta) -> int:
    """Return the interval in seconds."""
    given = read_duration(every) if isinstance(every, str) else every
    seconds = given.total_seconds() if isinstance(given, timedelta) else given
    if seconds is None or not 1 <= seconds <= _LONGEST.total_seconds() or seconds % 1:
        raise SurefootError(
            f"{every!r} is not an interval of whole seconds, from 1s to 366d. Write it as 90s, 15m, 1h30m, 2d or 1w."
        )
    return int(seconds)


def by_interval(seconds: int, timezone: str) -> tuple[ScheduleSpec, timedelta]:
    """Return the spec and its catch-up window, which is how late a missed run may still start."""
    every = timedelta(seconds=seconds)
    # Temporal counts intervals from midnight UTC, whatever the zone.
    offset = -(datetime.now(zone_named(timezone)).utcoffset() or timedelta()) % every
    spec = ScheduleSpec(intervals=[ScheduleIntervalSpec(every, offset)], time_zone_name=timezone)
    return spec, timedelta(seconds=min(max(seconds, 10), 3600))


def by_cron(cron: str, timezone: str) -> tuple[ScheduleSpec, timedelta]:
    """Return the spec and its catch-up window. The server checks the range of each field."""
    zone_named(timezone)
    fields, expressions = cron.split(), [cron]
    if cron not in _CRON_ALIASES:
        # Temporal would take a sixth field for the year, and "1#2" for Monday with a comment.
        if len(fields) != 5 or not re.fullmatch(r"[A-Za-z0-9*/, -]+", cron):
            raise SurefootError(f"{cron!r} is not a cron expression. {CRON_FORM} Each takes * , - / and names.")
        minute, hour, day, month, weekday = fields
        if not day.startswith("*") and not weekday.startswith("*"):
            # With both day fields set, cron fires if either matches, but Temporal only if both do.
            expressions = [f"{minute} {hour} {day} {month} *", f"{minute} {hour} * {month} {weekday}"]
    at_most_hourly = cron in _CRON_ALIASES or fields[0].isdecimal()
    grace = timedelta(hours=1) if at_most_hourly else timedelta(minutes=1)
    return ScheduleSpec(cron_expressions=expressions, time_zone_name=timezone), grace
