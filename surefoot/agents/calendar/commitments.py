"""Weekly commitments, read from what is remembered of the user: "I have a team meeting every Wednesday afternoon"."""

import re
from dataclasses import dataclass
from datetime import datetime, time, timedelta

from surefoot.agents.calendar.phrases import WEEKDAYS, hours_in, minutes_in

_PARTS = {"morning": (6, 12), "lunch": (12, 14), "afternoon": (12, 18), "evening": (18, 24), "night": (18, 24)}
_GROUPS = {"weekday": range(5), "weekend": range(5, 7), "every day": range(7), "daily": range(7)}
_ENDED = re.compile(r"no longer|any ?more|\bended\b|\bcancell?ed\b|every (other|second|first|third|last)\b")
_BUSY = re.compile(r"\b(no|not|never|avoid|keep|busy|unavailable)\b|n't")
_WELCOME = re.compile(r"\b(prefer\w*|likes?|free|available|best)\b")


@dataclass(frozen=True)
class Commitment:
    weekdays: tuple[int, ...]
    start: timedelta
    end: timedelta

    def overlaps(self, start: datetime, end: datetime) -> bool:
        """`start` and `end` must be in the user's time zone."""
        midnight = start.replace(hour=0, minute=0, second=0)
        days = (midnight + timedelta(number) for number in range(-1, min((end - start).days, 7) + 2))
        return any(day.weekday() in self.weekdays and start < day + self.end and day + self.start < end for day in days)


def commitment_in(text: str) -> Commitment | None:
    """None if the text names no weekday, has ended, is not weekly, or describes a time when the user is free."""
    text = text.lower()
    days = [number for number, name in enumerate(WEEKDAYS) if name in text]
    if len(days) == 2 and re.search(r"days? ?(to|through|-) ?\w+day", text):
        days = list(range(days[0], days[1] + 1))
    days = days or [number for word, group in _GROUPS.items() if word in text for number in group]
    if not days or _ENDED.search(text) or (_WELCOME.search(text) and not _BUSY.search(text)):
        return None
    if hours := hours_in(text):
        start, day = _since_midnight(hours[0]), timedelta(1)
        if hours[1] is None and (side := re.search(r"\b(before|until|after) (?=\d|noon)", text)):
            return Commitment(tuple(days), *((start, day) if side[1] == "after" else (timedelta(), start)))
        length = (_since_midnight(hours[1]) - start) % day if hours[1] else timedelta(minutes=minutes_in(text) or 60)
        return Commitment(tuple(days), start, start + length)
    parts = [part for word, part in _PARTS.items() if re.search(rf"\b{word}", text)] or [(0, 24)]
    return Commitment(tuple(days), timedelta(hours=min(parts)[0]), timedelta(hours=max(parts)[1]))


def _since_midnight(clock: time) -> timedelta:
    return timedelta(hours=clock.hour, minutes=clock.minute)
