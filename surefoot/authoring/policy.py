"""Timeouts, retries and budgets, checked where they are written."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from typing import TypeAlias

from surefoot.core.agent_spec import BudgetLimits, Timing
from surefoot.core.errors import DefinitionError

Duration: TypeAlias = float | timedelta

_CENTURY = 100 * 366 * 86400


def seconds(owner: str, name: str, value: object, *, zero: bool = False) -> float:
    number = value.total_seconds() if isinstance(value, timedelta) else value
    if (
        isinstance(number, int | float)
        and not isinstance(number, bool)
        and (0 if zero else 0.001) <= number <= _CENTURY
    ):
        return float(number)
    wanted = "zero or a positive" if zero else "a positive"
    raise DefinitionError(f"{owner} has {name}={value!r}. Pass {wanted} number of seconds, or a timedelta.")


def optional_seconds(owner: str, name: str, value: object) -> float | None:
    return None if value is None else seconds(owner, name, value)


def count(owner: str, name: str, value: object) -> int:
    if isinstance(value, int) and not isinstance(value, bool) and 1 <= value < 2**31:
        return value
    raise DefinitionError(f"{owner} has {name}={value!r}. Pass a whole number, 1 or more.")


def choose(owner: str, name: str, value: object, choices: Sequence[object]) -> None:
    if not any(value is choice or (type(value) is type(choice) and value == choice) for choice in choices):
        raise DefinitionError(f"{owner} has {name}={value!r}. Pass one of: {', '.join(map(repr, choices))}.")


def timing(owner: str, default: Timing, timeout: object, attempts: object, backoff: object) -> Timing:
    return Timing(
        timeout=default.timeout if timeout is None else seconds(owner, "timeout", timeout),
        attempts=default.attempts if attempts is None else count(owner, "attempts", attempts),
        backoff=default.backoff if backoff is None else seconds(owner, "backoff", backoff, zero=True),
    )


@dataclass(frozen=True, kw_only=True)
class Policy:
    """The timeout of one attempt, the number of attempts, and the first wait between them, which then doubles."""

    timeout: Duration | None = None
    attempts: int | None = None
    backoff: Duration | None = None

    def __post_init__(self) -> None:
        self._over(Timing(timeout=1, attempts=1, backoff=0))

    def _over(self, default: Timing) -> Timing:
        return timing("Policy", default, self.timeout, self.attempts, self.backoff)


@dataclass(frozen=True, kw_only=True)
class Budget:
    """What one run may spend. All but `steps` are unlimited unless set. Waiting for a person costs no `seconds`."""

    steps: int = 15
    calls: int | None = None
    tokens: int | None = None
    usd: float | Decimal | None = None
    seconds: Duration | None = None

    def __post_init__(self) -> None:
        self._limits()

    def _limits(self) -> BudgetLimits:
        usd = self.usd
        if usd is not None and (type(usd) not in (int, float, Decimal) or not 0 < float(usd) < float("inf")):
            raise DefinitionError(f"Budget has usd={usd!r}. Pass a positive number of dollars.")
        return BudgetLimits(
            steps=count("Budget", "steps", self.steps),
            calls=None if self.calls is None else count("Budget", "calls", self.calls),
            tokens=None if self.tokens is None else count("Budget", "tokens", self.tokens),
            usd=None if usd is None else float(usd),
            seconds=optional_seconds("Budget", "seconds", self.seconds),
        )
