"""A run's status, how it ended, and what it spent."""

from typing import Literal, TypeAlias

from surefoot.core.base import Json, Record
from surefoot.core.model import Usage

Status: TypeAlias = Literal["running", "needs_human", "ok", "stopped", "failed"]


class RunOutcome(Record):
    status: Literal["ok", "stopped", "failed"]
    reason: str | None = None
    detail: str = ""
    answer: Json = None


class Cost(Record):
    calls: int = 0
    usage: Usage = Usage(usd=0)
