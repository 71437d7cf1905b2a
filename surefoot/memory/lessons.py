"""Validates a lesson before it is stored, and compares lessons."""

import unicodedata
from datetime import UTC, datetime

from surefoot.core.base import digest, sanitize_text
from surefoot.core.errors import SurefootError
from surefoot.core.memory import MAX_MEMORY_CHARACTERS, Lesson

MAX_KEY_CHARACTERS = 500
_EARLIEST, _LATEST = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)


def validate(lesson: Lesson) -> Lesson:
    """The lesson as it will be stored."""
    for field, value, most in (("key", lesson.key, MAX_KEY_CHARACTERS), ("text", lesson.text, MAX_MEMORY_CHARACTERS)):
        if not value.strip():
            raise SurefootError(f"A memory's {field} is empty. Give it one.")
        if len(value) > most:
            raise SurefootError(f"A memory's {field} has {len(value):,} characters. Shorten it to {most:,} or fewer.")
    if lesson.expires_at and lesson.expires_at.utcoffset() is None:
        raise SurefootError(f"A memory's expiry, {lesson.expires_at}, has no time zone. Give it one, such as UTC.")
    return Lesson(
        kind=lesson.kind,
        key=sanitize_text(lesson.key),
        text=sanitize_text(lesson.text),
        source=_truncated(lesson.source),
        writer=_truncated(lesson.writer),
        expires_at=lesson.expires_at and min(max(lesson.expires_at, _EARLIEST), _LATEST).astimezone(UTC),
    )


def key_digest(key: str) -> str:
    """The same for keys that differ only in case, spacing or the width of their characters."""
    return digest("".join(unicodedata.normalize("NFKC", sanitize_text(key)).casefold().split()))


def repeats(held: Lesson, lesson: Lesson) -> bool:
    """Whether the lesson is already stored. Expiry is ignored, because "30 days from now" differs on each retry."""
    return all(getattr(held, field) == getattr(lesson, field) for field in ("kind", "text", "source", "writer"))


def wording(key: str, text: str) -> str:
    """The text that is indexed and embedded for a memory."""
    return f"{key}: {text}"


def _truncated(text: str) -> str:
    return sanitize_text(text if len(text) <= MAX_MEMORY_CHARACTERS else text[: MAX_MEMORY_CHARACTERS - 1] + "…")
