"""What a call adds to each of its caps, and the words for a call that does not fit."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from decimal import ROUND_CEILING, Decimal, InvalidOperation
from typing import Any

from pydantic_core import to_jsonable_python

from surefoot.activities.failures import failure, from_exception
from surefoot.activities.user_call import call
from surefoot.authoring.caps import BoundCap
from surefoot.core.base import truncate, value_at
from surefoot.core.calls import OverCap
from surefoot.core.controls import MAX_AMOUNT, CapRule, figure
from surefoot.core.messages import Invocation
from surefoot.core.model import Usage
from surefoot.core.state import State
from surefoot.storage import WorkerNotReady
from surefoot.storage.controls.caps import Charge, Exceeded


@dataclass(frozen=True)
class CappedCall:
    caps: list[BoundCap]
    invocation: Invocation
    given: Callable[[list[str]], Awaitable[dict[str, Any]]]
    """Gives the values of a hook's parameters, by name."""


class Unmeasurable(Exception):
    """A call whose share is not known is refused, because letting it through would bypass the cap."""

    def __init__(self, rule: CapRule, problem: str) -> None:
        message = failure("over_cap", f"It cannot be counted against {rule.describe()}: {problem}").message
        self.over_cap = OverCap(message=message)


async def tool_charge(bound: BoundCap, capped: CappedCall) -> Charge:
    cap, rule, invocation, given = bound.cap, bound.rule, capped.invocation, capped.given
    try:
        values = {part: await call(getattr(cap, part), **await given(names)) for part, names in bound.takes.items()}
        key = to_jsonable_python(values["by"]) if "by" in values else invocation.user if cap.by == "user" else None
    except WorkerNotReady:
        raise
    except Exception as error:
        raise Unmeasurable(rule, f"its function failed. {from_exception(error).message}") from None
    value = value_at(invocation.arguments, cap.of.split(".")) if isinstance(cap.of, str) else values.get("of", 1)
    if (amount := _amount(value)) is None:
        raise Unmeasurable(rule, f"the amount is {truncate(repr(value), 60)}, not a number from 0 to {MAX_AMOUNT:,}.")
    return Charge(rule, rule.holder(invocation.tenant, key), amount, invocation.tenant, invocation.run)


def model_charge(rule: CapRule, state: State, usage: Usage) -> Charge:
    request = state.request
    value = {"usd": usage.usd, "tokens": usage.input_tokens + usage.output_tokens, None: 1}[rule.of]
    holder = rule.holder(request.tenant, request.user if rule.by == "user" else None)
    return Charge(rule, holder, _amount(value) or Decimal(0), request.tenant, state.run)


def over_cap(exceeded: Exceeded) -> OverCap | None:
    if not exceeded:
        return None
    sentences = [
        f"This exceeds {charge.rule.describe()}: {figure(used)} is used"
        + (f", and this call adds {figure(charge.amount)}." if charge.rule.kind == "tool" else ".")
        for charge, used in exceeded
    ]
    rules = [charge.rule for charge, _ in exceeded]
    can_ask = all(rule.over == "ask" for rule in rules)
    return OverCap(message=" ".join(sentences), ask_for=[rule.id for rule in rules] if can_ask else [])


def _amount(value: object) -> Decimal | None:
    """A `Decimal` argument is stored as text. A float goes through its text too, so that 0.1 is exactly 0.1."""
    try:
        amount = Decimal(str(value)) if isinstance(value, int | float | str | Decimal) else None
    except (InvalidOperation, ValueError):
        return None
    if amount is None or not amount.is_finite() or not 0 <= amount <= MAX_AMOUNT:
        return None
    return amount.quantize(Decimal("1e-9"), ROUND_CEILING)
