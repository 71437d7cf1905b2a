"""The request, the evidence packet and the answer."""

from typing import Annotated, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field

Statement: TypeAlias = Literal["income statement", "balance sheet", "cash flow statement"]


class Brief(BaseModel):
    model_config = ConfigDict(extra="forbid")

    urls: list[str] = []
    files: list[str] = []
    needs: list[Statement] | None = None
    """The statements that must be given. By default, all three for a question about investing, and otherwise none."""


class Fact(BaseModel):
    kind: Literal["figure", "passage", "assertion"]
    """A row of a statement, a sentence that bears on the question, or a forecast or praise."""
    quote: str
    periods: str = ""
    """The line that heads a figure's columns."""
    units: str = ""


class Source(BaseModel):
    location: str
    types: list[str]
    facts: list[Fact]


class Evidence(BaseModel):
    missing: list[str]
    sample: bool
    """True if the user named no source, so that the sample's sources about a fictional company were read."""
    sources: list[Source]


class Derived(BaseModel, extra="forbid", str_strip_whitespace=True):
    figure: Annotated[str, Field(coerce_numbers_to_str=True)]
    formula: Annotated[str, Field(description="Arithmetic on figures from the evidence, as in (120 - 100) / 100")]


class Supported(BaseModel):
    claim: str
    source: Annotated[str, Field(description="The source's location")]
    quotes: Annotated[list[str], Field(min_length=1, description="Its exact words")]
    derived: list[Derived] = []


class Unsupported(BaseModel):
    claim: str
    why: str


class Findings(BaseModel):
    summary: str
    supported: Annotated[list[Supported], Field(min_length=1)]
    unsupported: list[Unsupported]
    next_step: Annotated[str, Field(min_length=1)]
