"""`Cap`: a limit on a total across all runs."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import Field

from surefoot.authoring.callables import name_of
from surefoot.authoring.hooks import hook_parameters
from surefoot.authoring.options import Seconds, check_options
from surefoot.authoring.policy import in_seconds
from surefoot.core.controls import MAX_AMOUNT, CapRule
from surefoot.core.durations import format_duration, read_duration
from surefoot.core.errors import DefinitionError

_IN_RANGE = Field(ge=0, le=MAX_AMOUNT)
_Limit: TypeAlias = Annotated[
    Annotated[float, _IN_RANGE] | Annotated[Decimal, _IN_RANGE], f"a number from 0 to {MAX_AMOUNT:,}"
]
_WINDOW = 'a time such as "1h", "1d" or "30d", seconds, or a timedelta'


@dataclass(frozen=True)
class Cap:
    """Limits a total across all runs and workers, in a window that rolls.

    Args:
        limit: The most that the total may be. Totals are exact to nine decimal places.
        of: For a tool, the argument to sum, such as "cents" or "order.total", or a function that gives the amount.
            For an agent, "usd" or "tokens". With none, calls are counted.
        per: The length of the window: text such as "90s", "1h" or "30d", a number of seconds, or a timedelta.
        by: "user", "tenant", or a function that gives a key: each gets a total of its own. With none there is one.
        over: What happens to a call that does not fit: "refuse" it, or "ask" a person.
    """

    limit: _Limit
    _: KW_ONLY
    of: Annotated[str | Callable[..., Any] | None, "the name of an argument, or a function"] = None
    per: Annotated[str | Seconds, _WINDOW]
    by: Annotated[Literal["user", "tenant"] | Callable[..., Any] | None, '"user", "tenant" or a function'] = None
    over: Literal["ask", "refuse"] = "refuse"

    def __post_init__(self) -> None:
        check_options("Cap", Cap, vars(self))
        if not _seconds(self.per):
            raise DefinitionError(f"Cap has per={self.per!r}. Pass {_WINDOW}.")


Caps: TypeAlias = Annotated[Cap | Sequence[Cap] | None, 'a Cap, such as Cap(100, per="1d"), or a list of them']


@dataclass(frozen=True)
class BoundCap:
    """A cap, with the tool or the agent that has it."""

    cap: Cap
    rule: CapRule
    takes: dict[str, list[str]]
    """For `of` and `by`, if they are functions: the keyword arguments that they are called with."""


def tool_caps(tool: str, given: Caps, arguments: list[str], offered: list[str]) -> list[BoundCap]:
    """A cap's functions are written like hooks, and can take what is `offered`."""
    bound = []
    for cap, rule in _rules("tool", tool, given):
        if isinstance(cap.of, str) and cap.of.partition(".")[0] not in arguments:
            raise DefinitionError(
                f"Tool {tool!r} has a cap of {cap.of!r}, and no such argument. "
                f"It has: {', '.join(arguments) or 'none'}. Leave out `of` to count calls."
            )
        functions = {part: each for part in ("of", "by") if callable(each := getattr(cap, part))}
        takes = {part: hook_parameters(f"cap's `{part}`", tool, offered, each) for part, each in functions.items()}
        bound.append(BoundCap(cap, rule, takes))
    return bound


def model_caps(agent: str, given: Caps) -> list[BoundCap]:
    bound = [BoundCap(cap, rule, {}) for cap, rule in _rules("model", agent, given)]
    if any(each.cap.of not in ("usd", "tokens", None) or callable(each.cap.by) for each in bound):
        raise DefinitionError(
            f'Agent {agent!r} has a cap that does not fit a model. Its `of` is "usd", "tokens" or none, and its `by` '
            'is "user", "tenant" or none.'
        )
    return bound


def _rules(kind: Literal["tool", "model"], name: str, given: Caps) -> list[tuple[Cap, CapRule]]:
    caps = [given] if isinstance(given, Cap) else list(given or ())
    functions = list(dict.fromkeys(each for cap in caps for each in (cap.of, cap.by) if callable(each)))

    def label(part: str | Callable[..., Any] | None) -> str | None:
        if not callable(part):
            return part
        # The label names the total in the database, so two lambdas must not share one.
        earlier = [name_of(each) for each in functions[: functions.index(part)]].count(name_of(part))
        return f"{name_of(part).strip('<>') or 'function'}{earlier + 1 if earlier else ''}()"

    def rule(cap: Cap) -> CapRule:
        seconds = _seconds(cap.per)
        per = cap.per if isinstance(cap.per, str) else f"{seconds:g}s" if seconds % 1 else format_duration(int(seconds))
        window = {"per": per, "seconds": seconds}
        limit = Decimal(str(cap.limit))
        return CapRule(kind=kind, name=name, limit=limit, of=label(cap.of), by=label(cap.by), over=cap.over, **window)

    return [(cap, rule(cap)) for cap in caps]


def _seconds(per: str | float | timedelta) -> float:
    return in_seconds((read_duration(per) or 0) if isinstance(per, str) else per) or 0
