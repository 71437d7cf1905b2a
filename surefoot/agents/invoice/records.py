"""What an `invoice` run takes, reads and gives."""

from decimal import Decimal
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from surefoot.agents.payments.client import Amount, Id


class InvoiceRequest(BaseModel):
    # A misspelt `id` would otherwise let the same request be invoiced twice.
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    id: Id | None = None
    """All runs with the same id together issue at most one invoice."""
    customer: Id
    amount: Amount
    description: str = ""


class Account(BaseModel):
    id: str
    balance: Decimal | None
    """None if the service does not know the account."""


class Accounts(BaseModel):
    main: Account
    backup: Account


class Invoice(BaseModel):
    id: Id
    reference: str
    account: str
    customer: str
    amount: Decimal
    state: str


class Notice(BaseModel):
    id: str


class Outcome(BaseModel):
    outcome: Literal["issued", "escalated", "not_issued"]
    invoice_id: str | None = None
    message: str = Field(description="What was issued, or why nothing was")
