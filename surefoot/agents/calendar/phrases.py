"""Parses English days, times and weekly commitments. Ambiguous phrases, such as "at 3" or 01/02, are not parsed."""

import contextlib
import re
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH = "|".join(f"{name[:3]}(?:{name[3:]})?" for name in _MONTHS)
_NTH = r"\d{1,2}(?:st|nd|rd|th)?"
_HALF = r"[ap]\.?m\b\.?"
_CLOCK = rf"\d{{1,2}}(?:[:.]\d\d)? ?{_HALF}|\d{{1,2}}:\d\d|noon\b"

DAY = re.compile(
    rf"\b(?:\d{{4}}-\d\d-\d\d|(?:{_NTH} (?:of )?(?:{_MONTH})|(?:{_MONTH}) {_NTH}(?! ?{_HALF}|:))(?:,? \d{{4}})?"
    rf"|today|(?:day after )?tomorrow|yesterday|(?:next |this |last )?(?:{'|'.join(WEEKDAYS)}))\b",
    re.IGNORECASE,
)
HOURS = re.compile(
    rf"(?<![\w:.-])(?:(?P<start>{_CLOCK}|\d{{1,2}}) ?(?:-|to|until|till) ?(?P<end>{_CLOCK})|(?P<only>{_CLOCK}))",
    re.IGNORECASE,
)
LENGTH = re.compile(r"\bfor (half an|an?|\d{1,3}(?:\.\d+)?) ?(hours?|h|minutes?|mins?)\b", re.IGNORECASE)
UNREAD_DAY = re.compile(r"\d[/.]\d+[/.]\d|\d/\d|\d{4}-\d|\b\d+(?:st|nd|rd|th)\b")
_PARTS = {"morning": (6, 12), "lunch": (12, 14), "afternoon": (12, 18), "evening": (18, 24), "night": (18, 24)}
_GROUPS = {"weekday": range(5), "weekend": range(5, 7), "every day": range(7), "daily": range(7)}
_ENDED = re.compile(r"no longer|any ?more|\bended\b|\bcancell?ed\b|every (other|second|first|third|last)\b")
_BUSY = re.compile(r"\b(no|not|never|avoid|keep|busy|unavailable)\b|n't")
_WELCOME = re.compile(r"\b(prefer\w*|likes?|free|available|best)\b")


def day_in(text: str, today: date) -> date | None:
    """The last day that the text names. A date wins over a weekday: "Friday 8 January" is not this Friday."""
    named = sorted((phrase.lower() for phrase in DAY.findall(text)), key=lambda phrase: bool(re.search(r"\d", phrase)))
    with contextlib.suppress(ValueError):
        return _day(named[-1], today) if named else None
    return None


def days_in(text: str, today: date) -> tuple[date, date] | None:
    named = [day for phrase in DAY.findall(text) if (day := day_in(phrase, today))]
    if len(named) == 2 and re.search(r"\b(to|until|through|and)\b", text):
        return min(named), max(named)
    if day := day_in(text, today):
        return day, day
    if period := re.search(r"\b(this|next|last) (week|month)\b", text, re.IGNORECASE):
        step = {"last": -1, "this": 0, "next": 1}[period[1].lower()]
        if period[2].lower() == "month":
            return _month(today.year, today.month + step)
        monday = today + timedelta(7 * step - today.weekday())
        return monday, monday + timedelta(6)
    if month := re.search(rf"\b(?:in|for|of) ({_MONTH})\b(?: (\d{{4}}))?", text, re.IGNORECASE):
        number = _month_number(month[1].lower())
        return _month(min(max(int(month[2]), 1), 9998) if month[2] else today.year + (number < today.month), number)
    return None


def hours_in(text: str) -> tuple[time, time | None] | None:
    """The last start time in the text, and its end time if one is given."""
    for found in reversed(list(HOURS.finditer(text))):
        with contextlib.suppress(ValueError):
            if found["only"]:
                return _clock(found["only"]), None
            start, end = _clock(found["start"]), _clock(found["end"])
            # In "2 to 4 pm", "pm" applies to both times. In "11 to 1 pm" it applies only to the end.
            borrows = "m" in found["end"].lower() and "m" not in found["start"].lower() and start.hour < 12
            if borrows and start.replace(hour=start.hour + 12) < end:
                start = start.replace(hour=start.hour + 12)
            return start, end
    return None


def minutes_in(text: str) -> int | None:
    if not (found := LENGTH.search(text)):
        return None
    count = {"half an": 0.5, "a": 1, "an": 1}.get(found[1].lower()) or float(found[1])
    return round(count * (60 if found[2].lower().startswith("h") else 1))


def _day(phrase: str, today: date) -> date:
    offsets = {"yesterday": -1, "today": 0, "tomorrow": 1, "day after tomorrow": 2}
    if phrase in offsets:
        return today + timedelta(offsets[phrase])
    which, _, name = phrase.rpartition(" ")
    if name in WEEKDAYS:
        ahead = (WEEKDAYS.index(name) - today.weekday()) % 7
        return today + timedelta({"next": ahead or 7, "last": ahead - 7}.get(which, ahead))
    if not (month := re.search(_MONTH, phrase)):
        return date.fromisoformat(phrase)
    day, *year = map(int, re.findall(r"\d+", phrase))
    number = _month_number(month[0])
    return date(year[0] if year else today.year + ((number, day) < (today.month, today.day)), number, day)


def _month_number(name: str) -> int:
    return [each[:3] for each in _MONTHS].index(name[:3]) + 1


def _month(year: int, month: int) -> tuple[date, date]:
    first, after = (date(year + index // 12, index % 12 + 1, 1) for index in (month - 1, month))
    return first, after - timedelta(1)


def _clock(phrase: str) -> time:
    phrase = phrase.lower().replace("noon", "12 pm")
    hour, *minute = map(int, re.findall(r"\d+", phrase))
    if "m" in phrase:
        if not 1 <= hour <= 12:
            raise ValueError(phrase)
        hour = hour % 12 + 12 * ("p" in phrase)
    return time(hour, minute[0] if minute else 0)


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
