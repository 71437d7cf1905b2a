"""What is seen each night, and what comes of it."""

from datetime import date
from decimal import Decimal
from typing import Literal

from pydantic import BaseModel


class Sighting(BaseModel):
    url: str
    state: Literal["listed", "missing", "unreadable"]
    name: str = ""
    price: Decimal | None = None
    currency: str = ""
    in_stock: bool | None = None
    note: str = ""


class Night(BaseModel):
    day: date
    products: list[Sighting]


class Finding(BaseModel):
    level: Literal["note", "alert", "escalation"]
    key: str
    """The same for the same news, however often its night is checked."""
    text: str


class Alert(BaseModel):
    id: str
    escalation: bool
    subject: str


class Comparison(BaseModel):
    summary: str
    due: list[Alert]
    """The alerts that have not been sent, with those of the last week that could not be."""
    changes: list[str]
