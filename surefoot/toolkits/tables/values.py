# ruff: noqa: RUF001
"""Parses numbers and dates in the formats that tables use."""

import contextlib
import re
import unicodedata
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from surefoot.toolkits.tables.shapes import DateOrder, Mark

_CURRENCY = r"(?:US|[ACR]|HK|NZ)?\$|[€£¥₹₩₽₺元円]|USD|EUR|GBP|JPY|CNY|RMB|CHF|CAD|AUD|INR|SEK|NOK|DKK|PLN|BRL|kr\.?|zł"
UNIT = rf"{_CURRENCY}|%|°[CF]|kg|mg|g|km|cm|mm|ms|min|ml|kWh|kwh|[KMGT]B|Hz|pcs|(?<![\d.,])[mshlLtVW]"
_NUMBER = re.compile(
    rf"(?P<sign>[-+]?) ?(?P<before>{_CURRENCY})? ?(?P<inner>-?)(?P<open>\(?)(?P<digits>[.,]?[0-9](?:[0-9.,' ]*[0-9])?)"
    rf"(?P<exponent>[eE][-+]?[0-9]{{1,2}})?(?P<close>\)?)(?P<trailing>-?) ?(?P<after>{UNIT})?"
)
_DIGITS: dict[Mark, re.Pattern[str]] = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}([,' ])\d{3}(\2\d{3})*|[1-9]\d?(,\d\d)+,\d{3})(\.\d+)?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}([.' ])\d{3}(\2\d{3})*)(,\d+)?"),
}
_PLAIN = str.maketrans({"−": "-", "–": "-", "’": "'"})
# Leading zeros, a phone number, more digits than a spreadsheet keeps, or a code such as 12E34.
_IDENTIFIER = re.compile(r"0\d+|\+\d{8,}|\d{16,}|\d\d+[eE]\d+")
ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy", "ymd")

_MONTHS = (
    "january januar janvier enero janeiro gennaio",
    "february februar février febrero fevereiro febbraio",
    "march märz mrz mars marzo março",
    "april avril abril aprile",
    "may mai mayo maio maggio",
    "june juni juin junio junho giugno",
    "july juli juillet julio julho luglio",
    "august août agosto",
    "september septembre septiembre setembro settembre",
    "october oktober octobre octubre outubro ottobre",
    "november novembre noviembre novembro",
    "december dezember décembre diciembre dezembro dicembre",
)
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_CLOCK = re.compile(
    r"(?:t|,? (?:at )?)(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)? ?([ap]m)? ?(z|utc|gmt|[-+]\d\d(?::?\d\d)?)?$"
)
_YEAR_FIRST = re.compile(r"(\d{4}) ?[-/.年년] ?(\d\d?) ?[-/.月월] ?(\d\d?)[日일.]?")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)")
_DAY, _NAME, _YEAR = r"(?P<d>\d\d?)(?:st|nd|rd|th|er|\.)?", r"(?P<m>[^\W\d]{3,10})\.?", r"(?P<y>\d{4}|\d\d)"
_NAMED = [
    re.compile(rf"{_DAY}(?: de | of |[-/ ])?{_NAME}(?: de |, |[-/ ])?{_YEAR}"),
    re.compile(rf"{_NAME}[-/ ]{_DAY}(?:, ?|[-/ ]){_YEAR}"),
    re.compile(rf"(?P<y>\d{{4}})[-/ ]{_NAME}[-/ ]{_DAY}"),
]


class Number(NamedTuple):
    readings: dict[Mark, Decimal]
    """The value for each decimal mark that fits the text."""
    unit: str = ""


def is_identifier(text: str) -> bool:
    return _IDENTIFIER.fullmatch(text) is not None


@lru_cache(maxsize=4096)
def spelled_number(text: str) -> Number | None:
    if len(text) > 60:
        return None
    if not text.isascii():
        # NFKC would turn 10² into 102.
        text = "".join(c if unicodedata.category(c) == "No" else unicodedata.normalize("NFKC", c) for c in text)
        text = text.translate(_PLAIN)
    bracketed = text.startswith("(") and text.endswith(")")
    found = _NUMBER.fullmatch(text[1:-1].strip() if bracketed else text)
    if not found or bool(found["open"]) != bool(found["close"]):
        return None
    minuses = [bracketed, found["sign"] == "-", *map(bool, found.group("inner", "open", "trailing"))].count(True)
    readings = {}
    for mark, pattern in _DIGITS.items():
        if minuses < 2 and pattern.fullmatch(found["digits"]):
            digits = re.sub(rf"[^\d{mark}]", "", found["digits"]).replace(",", ".")
            readings[mark] = Decimal("-" * minuses + digits + (found["exponent"] or ""))
    return Number(readings, found["before"] or found["after"] or "") if readings else None


@lru_cache(maxsize=4096)
def spelled_date(text: str) -> dict[DateOrder, date]:
    """The date for each order of day, month and year that fits the text. A time with an offset is given in UTC."""
    if not 6 <= len(text) <= 60:
        return {}
    text = _WEEKDAY.sub("", " ".join(unicodedata.normalize("NFKC", text).lower().split()))
    clock = _CLOCK.search(text)
    readings = {}
    for order, (year, month, day) in _parts(text[: clock.start()] if clock else text).items():
        with contextlib.suppress(ValueError, OverflowError):
            century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900
            value = date(century + int(year), int(month), int(day))
            readings[order] = _at(value, clock) if clock else value
    return readings


def counted_date(number: Decimal) -> date | None:
    """A number as a date: a spreadsheet's serial number, 20240131, or Unix time in seconds or milliseconds."""
    if 20_000 <= number < 80_000:
        moment = datetime.combine(date(1899, 12, 30), time()) + timedelta(seconds=round(number * 86400))
        return moment if number % 1 else moment.date()
    if 19_000_101 <= number <= 21_001_231 and not number % 1:
        with contextlib.suppress(ValueError):
            return date.fromisoformat(str(int(number)))
    for scale in (1, 1000):
        if 10**9 * scale <= number < 4 * 10**9 * scale:
            return datetime.fromtimestamp(float(number / scale), UTC)
    return None


def _parts(text: str) -> dict[DateOrder, tuple[str, str, str]]:
    if found := _YEAR_FIRST.fullmatch(text):
        return dict.fromkeys(ORDERS, (found[1], found[2], found[3]))
    if found := _YEAR_LAST.fullmatch(text):
        one, mark, two, three = found.groups()
        if mark == "." and len(three) == 2 and len(one + two) < 4:
            return {}  # A version, such as 1.2.10.
        parts: dict[DateOrder, tuple[str, str, str]] = {"dmy": (three, two, one), "mdy": (three, one, two)}
        return parts | {"ymd": (one, two, three)} if len(one) == len(three) == 2 else parts
    for pattern in _NAMED:
        if found := pattern.fullmatch(text):
            months = [number for number, names in enumerate(_MONTHS, 1) if f" {found['m']}" in f" {names}"]
            if len(months) == 1:
                return dict.fromkeys(ORDERS, (found["y"], str(months[0]), found["d"]))
    return {}


def _at(day: date, clock: re.Match[str]) -> datetime:
    hour, minute, second, fraction, half, zone = clock.groups("")
    hours = int(hour) % 12 + 12 * (half == "pm") if half else int(hour)
    offset = "Z" if zone.isalpha() else zone
    moment = datetime.fromisoformat(f"{day}T{hours:02}:{minute}:{second or '00'}.{fraction or 0}{offset}")
    return moment.astimezone(UTC) if zone else moment
