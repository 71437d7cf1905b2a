"""The workspace items, which are all that the agents share."""

from datetime import date, timedelta

from pydantic import BaseModel


class Series(BaseModel):
    """One measure by day, for one group or for all. A day with no data is absent, and never 0."""

    measure: str
    group: str | None
    unit: str
    averaged: bool
    days: dict[date, float]

    @property
    def name(self) -> str:
        return self.measure if self.group is None else f"{self.measure}, {self.group}"


class Data(BaseModel):
    """The workspace item `data`."""

    source: str
    end: date
    partial: bool
    """True if the week ends today, so that its last day is incomplete."""
    rows: int
    series: list[Series]
    notes: list[str]

    @property
    def week(self) -> list[date]:
        return [self.end - timedelta(back) for back in range(6, -1, -1)]


class Anomaly(BaseModel):
    series: str
    day: date
    value: float
    expected: float
    score: float


class Figure(BaseModel):
    measure: str
    unit: str
    averaged: bool
    value: float
    days: int
    change: float | None
    """The change from the week before in percent, counting only weekdays that have data in both weeks."""


class Analysis(BaseModel):
    """The workspace item `analysis`."""

    data: Data
    figures: list[Figure]
    anomalies: list[Anomaly]
    unjudged: list[str]
    """Series with too few days to judge."""
    gaps: list[str]


class Draft(BaseModel):
    """The workspace item `draft`."""

    end: date
    subject: str
    summary: str
    text: str
    html: str
    chart: str
    flagged: list[str]


class Delivery(BaseModel):
    """The workspace item `sent`: the last report, which a follow-up is compared with."""

    to: list[str]
    end: date
    summary: str
    flagged: list[str]
