"""Removes secrets from text before it goes to a history, a log or a trace."""

import functools
import os
import re
from collections.abc import Callable, Iterable

from surefoot.core.base import HIDDEN

_SECRET_NAME = re.compile(r"(KEY|ENCRYPTION_KEYS|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?)$", re.IGNORECASE)
_IN_URL = re.compile(r"(?<=://)[^/\s:@]{0,256}:[^/\s@]{1,256}(?=@)")
_IN_QUERY = re.compile(r"([?&][\w-]{0,40}(?:key|token|secret|password|signature|sig)=)[^&\s'\"]+", re.IGNORECASE)


def secret_variables(shortest: int) -> dict[str, str]:
    """The environment variables that are named like secrets, with the longest value first."""
    # This runs for each log line. CPython's undecoded copy of the variables makes a much cheaper cache key.
    variables = getattr(os.environ, "_data", os.environ)
    return {name: value for name, value in _secrets(tuple(variables.items())) if len(value) >= shortest}


def known_secrets(shortest: int) -> list[str]:
    return list(secret_variables(shortest).values())


@functools.lru_cache(1)
def _secrets(variables: tuple[tuple[str | bytes, str | bytes], ...]) -> list[tuple[str, str]]:
    decoded = ((os.fsdecode(name), os.fsdecode(value).strip()) for name, value in variables)
    return sorted((each for each in decoded if _SECRET_NAME.search(each[0])), key=lambda each: -len(each[1]))


def hide(text: str, secrets: Iterable[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, HIDDEN)
    return text


def redact(message: str, *secrets: str) -> str:
    """An error message without the given secrets, those in the environment, or credentials in its URLs."""
    return redactor(*secrets)(message)


def redactor(*secrets: str) -> Callable[[str], str]:
    """Returns a `redact` function for many messages, which reads the environment only once."""
    known = [*filter(None, secrets), *known_secrets(shortest=8)]

    def clean(message: str) -> str:
        message = hide(message, known)
        message = _IN_URL.sub(HIDDEN, message) if "@" in message else message
        return _IN_QUERY.sub(rf"\1{HIDDEN}", message) if "=" in message else message

    return clean
