"""Finds error lines in a log, groups and shortens them, and hides the usual forms of secret."""

import re
from collections.abc import Iterable

from pydantic import BaseModel

_ERROR = re.compile(r"\b(ERROR|FATAL|CRITICAL|PANIC)\b|\[(error|crit|alert|emerg)\]|level\W{1,3}(error|fatal)")
_SECRETS = re.compile(
    r"""((?:password|passwd|secret|token|key)["']?\s*[=:]\s*|--(?:password|secret|token)\s+|\b(?:Bearer|Basic)\s+)"""
    r"""(?:"[^"]*"|'[^']*'|\S+)|(://)[^/\s@]+(?=@)""",
    re.IGNORECASE,
)


class Repeated(BaseModel):
    source: str
    count: int
    latest: str


def error_lines(text: str) -> list[str]:
    return [line for line in text.splitlines() if _ERROR.search(line)]


def grouped(source: str, lines: Iterable[str]) -> list[Repeated]:
    """Lines that differ only in their numbers count as one."""
    groups: dict[str, list[str]] = {}
    for line in lines:
        groups.setdefault(re.sub(r"\d+", "", line), []).append(line)
    return [
        Repeated(source=source, count=len(group), latest=_SECRETS.sub(r"\1\2[hidden]", group[-1][:2000])[:160])
        for group in groups.values()
    ]
