"""What a `refund` run takes, reads and gives."""

import re
from decimal import Decimal
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from surefoot.agents.payments.client import Amount, Id

ORDER_ID = r"((?=[A-Za-z_-]*\d)[A-Za-z0-9][A-Za-z0-9_-]*)"
_ORDER = re.compile(rf"\borders?(?: number| no\.?| id)?(?: is)?[ :#]*{ORDER_ID}", re.IGNORECASE)


class Ticket(BaseModel):
    # A misspelt `amount` would otherwise mean the whole total.
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    id: str | None = None
    text: str = ""
    order_id: Id | None = None
    amount: Amount | None = None

    def order(self, goal: str) -> str | None:
        """The order that the ticket or its goal names, if that is just one."""
        named = set(_ORDER.findall(f"{goal}\n{self.text}"))
        return self.order_id or (named.pop() if len(named) == 1 else None)


class Order(BaseModel):
    id: str
    customer: str
    status: str
    total: Decimal
    refunded: Decimal
    age_days: int
    risk_flags: list[str]


class Case(BaseModel):
    user: str | None
    order: Order | None
    policy_version: str
    policy: str


class Refund(BaseModel):
    id: Id
    reference: str
    order_id: str
    amount: Decimal
    state: str


class Resolution(BaseModel):
    outcome: Literal["refunded", "rejected"]
    order_id: str | None
    message: str = Field(description="What was refunded, or why nothing was")
