"""A query's result, and the caps on it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_json, to_jsonable_python

from surefoot.authoring.outcomes import ToolError

Value = str | int | float | bool | None


class Rows(BaseModel):
    """The result of a query."""

    columns: list[str]
    rows: list[list[Any]]
    truncated: str | None = None
    """Says which limit cut the result short, if one did."""


@dataclass(frozen=True)
class Caps:
    max_rows: int
    max_bytes: int
    timeout: float

    def take(self, rows: Iterable[Sequence[object] | None]) -> tuple[list[list[Any]], str | None]:
        """Whole rows until a cap is reached. None stands for a row that was too big to fetch."""
        kept: list[list[Any]] = []
        size = 0
        for row in rows:
            if len(kept) == self.max_rows:
                return kept, f"Only the first {self.max_rows} rows are given. Filter or aggregate."
            values = [_plain(value) for value in row or ()]
            size += len(to_json(values))
            if row is None or size > self.max_bytes:
                if not kept:
                    raise self.too_big()
                return kept, f"Only {len(kept)} rows fit in {self.max_bytes} bytes. Select less."
            kept.append(values)
        return kept, None

    def too_big(self) -> ToolError:
        return ToolError(f"One row is over {self.max_bytes} bytes. Select fewer columns, or cut them with substr().")

    def too_slow(self) -> ToolError:
        # This error is not retried, because a retry would put the same load on the database again.
        return ToolError(f"The query was stopped before it finished. Narrow it to fit in {self.timeout:g} seconds.")


def _plain(value: object) -> Any:
    if isinstance(value, bytes):
        return f"\\x{value.hex()}"
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return to_jsonable_python(value, fallback=str)
