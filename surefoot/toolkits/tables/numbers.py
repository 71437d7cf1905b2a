# ruff: noqa: RUF001
"""Parses numbers in the formats that tables use."""

import re
import unicodedata
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from surefoot.toolkits.tables.shapes import Mark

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
