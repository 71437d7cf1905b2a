"""`Change`: what a `preview` hook returns."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Change:
    """What a write would change. Give two mappings, two texts or any other values, and the approver sees a difference.

    Leave out what changes by itself, such as the time. If the preview differs before the write, the approval lapses.
    """

    before: Any = None
    after: Any = None
