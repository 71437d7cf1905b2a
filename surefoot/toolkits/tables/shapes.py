"""The types that the table readers take and return."""

from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from typing import Annotated, Literal, NamedTuple, TypeAlias

from pydantic import BaseModel, ConfigDict, Field

from surefoot.core.errors import SurefootError

MAX_CELLS = 2_000_000

DateOrder: TypeAlias = Literal["dmy", "mdy", "ymd"]
Mark: TypeAlias = Literal[".", ","]
Separator: TypeAlias = Annotated[str, Field(pattern=r'^[^"\r\n]$')]
Value: TypeAlias = str | Decimal | bool | date | None


class TableError(SurefootError):
    """The file cannot be read with certainty. `option` is the field of `TableOptions` that would settle it."""

    def __init__(self, problem: str, option: str = "", choices: str = "") -> None:
        super().__init__(f"{problem} Set {option} to {choices}." if option else problem)
        self.problem = problem
        self.option = option
        self.choices = choices


class TableOptions(BaseModel):
    """Options for reading a table. Set one when the file itself is ambiguous."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    sheet: str | None = None
    """The name of a sheet, or the key of a list in JSON."""
    encoding: str | None = None
    """Any encoding that Python knows."""
    separator: Separator | None = None
    """The one character between columns."""
    header_line: Annotated[int, Field(ge=0)] | None = None
    """The number of the header's line, or 0 if there is no header."""
    date_order: DateOrder | None = None
    """The order of day, month and year."""
    decimal: Mark | None = None
    """The decimal mark."""


class Uncomputed(str):
    """The address of a formula that was saved without its value."""


class Row(NamedTuple):
    line: int
    cells: list[Value]

    @property
    def filled(self) -> list[Value]:
        return [cell for cell in self.cells if cell is not None]

    def at(self, index: int) -> Value:
        return self.cells[index] if index < len(self.cells) else None


@dataclass
class Grid:
    """A file's cells, before anything is known of what they mean."""

    rows: list[Row]
    names: list[str] | None = None
    """The column names, if the format supplies them, as JSON objects do."""
    place: str = "line"
    separator: str | None = None
    usual_mark: Mark | None = None
    """The decimal mark that the format implies, if no value shows one."""
    notes: list[str] = field(default_factory=list)


@dataclass
class Column:
    """One column of a table. Its numbers are `Decimal`."""

    name: str
    type: Literal["text", "number", "date", "boolean", "empty"]
    values: list[Value]
    unit: str = ""
    """The currency or unit that was written with the numbers, if any."""
    likely_type: str = ""
    """"number" or "date" if most values are of that type, but the column is read as text because of `problem`."""
    problem: str = ""
    """Which value kept the column from having `likely_type`."""


@dataclass
class Table:
    """A table that was read from a file or from rows."""

    columns: list[Column]
    lines: list[int]
    """Where each row is in the file."""
    line_label: str
    """What `lines` counts in this format: "line", "row" or "record"."""
    notes: list[str]
    """All that was left out or assumed."""


def check_size(cells: int) -> None:
    if cells > MAX_CELLS:
        raise TableError(f"The table has more than {MAX_CELLS:,} cells. Split it, or load it into a database.")


def quoted(value: object) -> str:
    text = str(value)
    return repr(text if len(text) <= 60 else text[:60] + "…")
