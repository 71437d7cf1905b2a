"""The answer of an `ops` run."""

from typing import Literal

from pydantic import BaseModel, Field


class ProposedAction(BaseModel):
    action: str
    risk: Literal["low", "medium", "high"]
    why: str


class Diagnosis(BaseModel):
    host: str
    time: str = Field(description="When the host was read")
    summary: str
    symptoms: list[str]
    gaps: list[str] = Field(description="What could not be looked at")
    proposed_actions: list[ProposedAction]
    done: list[str] = Field(description="What came of each write that was proposed")
