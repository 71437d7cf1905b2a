"""The tools' results, and the agent's answer."""

from pydantic import BaseModel

from surefoot.agents.common.log_lines import Repeated


class Scope(BaseModel):
    environment: str
    sample: bool
    sources: list[str]


class Health(BaseModel):
    healthy: bool
    detail: str


class Logs(BaseModel):
    lines: list[Repeated]
    """The most frequent first."""


class Metrics(BaseModel):
    values: dict[str, float]
    saturated: list[str]
    left_out: int


class Diagnosis(BaseModel):
    environment: str
    likely_cause: str | None
    findings: list[str]
    seen_before: str | None = None
    next_step: str
    gaps: list[str] = []
