"""Timeouts, retries and budgets."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from typing import Annotated, Any, TypeAlias

from pydantic import Field

from surefoot.authoring.options import Count, Seconds, SecondsOrZero, check_option, check_options
from surefoot.core.agent_spec import BudgetLimits, Timing
from surefoot.core.durations import read_duration
from surefoot.core.errors import DefinitionError

Duration: TypeAlias = float | timedelta

_POSITIVE = Field(gt=0, allow_inf_nan=False)
_Dollars: TypeAlias = Annotated[
    Annotated[float, _POSITIVE] | Annotated[Decimal, _POSITIVE], "a positive number of dollars"
]


@dataclass(frozen=True, kw_only=True)
class Policy:
    """The timeout of one attempt, the number of attempts, and the first wait between them, which then doubles."""

    timeout: Seconds | None = None
    attempts: Count | None = None
    backoff: SecondsOrZero | None = None

    def __post_init__(self) -> None:
        check_options("Policy", Policy, vars(self))


@dataclass(frozen=True, kw_only=True)
class Budget:
    """What one run may spend. All but `steps` are unlimited unless set. Waiting for a person costs no `seconds`."""

    steps: Count = 15
    calls: Count | None = None
    tokens: Count | None = None
    usd: _Dollars | None = None
    seconds: Seconds | None = None

    def __post_init__(self) -> None:
        check_options("Budget", Budget, vars(self))


def limits_of(budget: Budget) -> BudgetLimits:
    return BudgetLimits.model_validate(vars(budget) | {"seconds": in_seconds(budget.seconds)})


def timing(default: Timing, timeout: Duration | None, attempts: int | None, backoff: Duration | None) -> Timing:
    given = {"timeout": in_seconds(timeout), "attempts": attempts, "backoff": in_seconds(backoff)}
    return Timing.model_validate(dict(default) | {name: value for name, value in given.items() if value is not None})


def in_seconds(duration: Duration | None) -> float | None:
    return duration.total_seconds() if isinstance(duration, timedelta) else duration


def seconds(owner: str, name: str, value: Any, *, zero: bool = False) -> float:
    check_option(owner, name, value, SecondsOrZero if zero else Seconds)
    return float(in_seconds(value) or 0)


def duration(owner: str, name: str, value: Any) -> float:
    """Seconds, from a number, a timedelta or text such as "1h"."""
    if isinstance(value, str) and (value := read_duration(text := value)) is None:
        raise DefinitionError(f"{owner} has {text!r} in {name}. Write a time such as 90s, 15m, 1h30m or 2d.")
    return seconds(owner, name, value)


def count(owner: str, name: str, value: Any) -> int:
    check_option(owner, name, value, Count)
    return int(value)


def choose(owner: str, name: str, value: object, choices: Sequence[object]) -> None:
    if not any(type(value) is type(choice) and value == choice for choice in choices):
        raise DefinitionError(f"{owner} has {name}={value!r}. Pass one of: {', '.join(map(repr, choices))}.")
