"""The observations of a night, and the findings and alerts that follow from them."""

from datetime import date
from decimal import Decimal
from typing import Literal

from pydantic import BaseModel


class Observation(BaseModel):
    url: str
    state: Literal["listed", "missing", "unreadable"]
    name: str = ""
    price: Decimal | None = None
    currency: str = ""
    in_stock: bool | None = None
    note: str = ""


class Night(BaseModel):
    day: date
    products: list[Observation]


class Finding(BaseModel):
    level: Literal["note", "alert", "escalation"]
    key: str
    """Identifies the finding, so that checking a night twice does not alert twice."""
    text: str


class Alert(BaseModel):
    id: str
    escalation: bool
    subject: str


class Comparison(BaseModel):
    summary: str
    due: list[Alert]
    """The unsent alerts, including those of the last week whose sending failed."""
    changes: list[str]
