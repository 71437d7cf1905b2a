"""A night's observations, and the findings that come from comparing them with earlier nights. It does no I/O."""

from collections.abc import Iterator, Mapping
from datetime import date, timedelta
from decimal import Decimal
from typing import Literal

from pydantic import BaseModel

DAYS_TO_ESCALATE = 3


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


def findings(nights: Mapping[date, Observation], threshold: Decimal) -> Iterator[Finding]:
    today = max(nights)
    now = nights[today]
    name = next((nights[day].name for day in sorted(nights, reverse=True) if nights[day].name), "")

    def found(level: str, kind: str, text: str) -> Finding:
        label = f"{name} ({now.url})" if name else now.url
        return Finding.model_validate({"level": level, "key": f"{today} {kind} {now.url}", "text": f"{label} {text}"})

    read = [nights[day] for day in sorted(nights) if day < today and nights[day].state != "unreadable"]
    if now.state == "unreadable":
        if _days_unreadable(nights, today) == DAYS_TO_ESCALATE:
            yield found("escalation", "unreadable", f"has been unreadable for three days in a row. {now.note}")
        else:
            yield found("note", "unreadable", f"is unreadable. {now.note}")
        return
    if now.state == "missing":
        yield found("note", "missing", f"is missing. {now.note}")
        return
    if read and read[-1].state == "missing":
        yield found("note", "back", "is listed again.")
    if now.in_stock is not None and now.in_stock != (read[-1].in_stock is not False if read else True):
        yield found("note", "stock", "is back in stock." if now.in_stock else "is out of stock.")
    prices = {day: each.price for day, each in sorted(nights.items()) if each.price and each.currency == now.currency}
    if now.price and len(prices) > 1:
        before = list(prices.values())[-2]
        baseline, days = _streak(prices, threshold)
        if days == DAYS_TO_ESCALATE:
            text = f"has been off its earlier price for three days in a row: {_move(baseline, now)}."
            yield found("escalation", "third day", text)
        elif _jumped(before, now.price, threshold):
            way = "rose" if now.price > before else "fell"
            yield found("alert", way, f"{way} {_move(before, now)}.")
    elif now.price and any(each.price for each in read):
        yield found("note", "currency", f"is now priced in {now.currency or 'no currency'}, so it was not compared.")


def _streak(prices: Mapping[date, Decimal], threshold: Decimal) -> tuple[Decimal, int]:
    """The price before the current streak of unusual days, and the streak's length. A streak restarts after three.

    A day is unusual if its price differs by the threshold from the day before, or from the price before the streak.
    """
    (last, before), *later = prices.items()
    baseline, days = before, 0
    for day, price in later:
        if days in (0, DAYS_TO_ESCALATE):
            baseline, days = before, 0
        unusual = _jumped(before, price, threshold) or _jumped(baseline, price, threshold)
        days = 0 if not unusual else days + 1 if day - last == timedelta(days=1) else 1
        last, before = day, price
    return baseline, days


def _days_unreadable(nights: Mapping[date, Observation], today: date) -> int:
    days = 0
    while (night := nights.get(today - timedelta(days=days))) and night.state == "unreadable":
        days += 1
    return days


def _jumped(before: Decimal, after: Decimal, threshold: Decimal) -> bool:
    return abs(after - before) * 100 >= threshold * before


def _move(before: Decimal, now: Observation) -> str:
    assert now.price
    return f"from {before:f} to {f'{now.price:f} {now.currency}'.strip()} ({now.price / before - 1:+.1%})"
