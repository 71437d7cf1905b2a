"""Finds how long a model's server asks the client to wait. Many servers say this in the body, not in a header."""

import re

from surefoot.environment.retry_after import LONGEST_WAIT, retry_after
from surefoot.models.transport import HttpResponse

_NUMBER = r"\d{1,9}(?:\.\d{1,12})?"
_PART = rf"({_NUMBER}) ?(ms|milliseconds?|s|secs?|seconds?|m|mins?|minutes?|h|hours?)(?![a-z])"
# The text is searched, and not the parsed body, because gateways wrap the provider's JSON in a string of their own.
_FIELD = re.compile(rf"""retry[_-]?(?:delay|after)(?:_seconds)?[\\"']*\s*:[\s\\"']*({_NUMBER})s?(?![\w.])""", re.I)
_SENTENCE = re.compile(rf"(?:retry|try again) (?:in|after) ((?:{_PART} ?)+)", re.I)


def retry_delay(response: HttpResponse) -> float | None:
    """From the headers, else from a field such as Gemini's `retryDelay`, else from "Try again in 1m30s"."""
    if (seconds := retry_after(response.headers)) is not None:
        return seconds
    field, sentence = _FIELD.search(response.text), _SENTENCE.search(response.text)
    # Gemini rounds its field down, so a zero there does not mean "at once".
    seconds = float(field[1]) if field else 0
    if sentence and not seconds:
        seconds = sum(float(number) * _seconds_in(unit) for number, unit in re.findall(_PART, sentence[1].lower()))
    return min(seconds, LONGEST_WAIT) or None


def _seconds_in(unit: str) -> float:
    return 0.001 if unit.startswith(("ms", "milli")) else {"s": 1, "m": 60, "h": 3600}[unit[0]]
