"""The agent's settings, from SUREFOOT_REPORT_*."""

import re
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from pydantic import ValidationError

from surefoot import DefinitionError
from surefoot.agents.common.environment import addresses_in, home, setting
from surefoot.toolkits import Mailer, ReadOnlyDatabase
from surefoot.toolkits.tables import TableOptions

LONGEST_WAIT = 30 * 86400
MAX_ROWS = 200_000

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_COUNTS = ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
_DURATION = re.compile(
    rf"\b(\d{{1,9}}(?:\.\d+)? ?|(?:an?|{'|'.join(_COUNTS)}) )"
    r"((?:sec|second|min|minute|hour|day|week)s?|[smhdw])\b"
)


@dataclass(frozen=True)
class Settings:
    mailer: Mailer
    to: list[str]
    file: Path | None
    database: ReadOnlyDatabase | None = field(repr=False)
    query: str
    table_options: TableOptions
    date_column: str | None
    group_column: str | None
    value_columns: list[str]
    follow_up: float | None
    day: date | None = None
    """Replaces today's date, so that an eval that runs across midnight is not affected."""

    @property
    def source(self) -> str:
        return self.file.name if self.file else "the database" if self.database else "the built-in sample data"


def variable(name: str) -> str:
    return f"SUREFOOT_REPORT_{name.upper()}"


def duration_in(text: str) -> float | None:
    """The number of seconds that the text names, in words such as `3 days`, `a week` or `90s`."""
    if not (found := _DURATION.search(text.lower())):
        return None
    count = found[1].strip()
    number = float(count) if count[0].isdigit() else _COUNTS.index(count) + 1 if count in _COUNTS else 1
    return number * _SECONDS[found[2][0]]


def load_settings() -> Settings:
    file, url, query = _text("file"), _text("database"), _text("query")
    if file and url:
        raise DefinitionError(f"{variable('file')} and {variable('database')} are both set. Unset one.")
    if bool(url) != bool(query):
        raise DefinitionError(f"{variable('database')} and {variable('query')} go together. Set both, or neither.")
    mailer, to = Mailer(outbox=home() / "outbox"), addresses_in(variable("to"))
    if mailer.has_server and not to:
        raise DefinitionError(f"A mail server is set, but not {variable('to')}. Set it to the report's recipients.")
    return Settings(
        mailer=mailer,
        to=to,
        file=Path(file).expanduser().absolute() if file else None,
        database=ReadOnlyDatabase(url, max_rows=MAX_ROWS, max_bytes=50_000_000, timeout=60) if url else None,
        query=query or "",
        table_options=_table_options(),
        date_column=_text("date_column"),
        group_column=_text("group_column"),
        value_columns=[name.strip() for name in (_text("value_columns") or "").split(",") if name.strip()],
        follow_up=_follow_up(),
    )


def _text(name: str) -> str | None:
    return setting(variable(name)) or None


def _table_options() -> TableOptions:
    given = {name: _text(name) for name in TableOptions.model_fields}
    try:
        return TableOptions.model_validate(given | ({"separator": "\t"} if given["separator"] == "tab" else {}))
    except ValidationError as error:
        first = error.errors()[0]
        raise DefinitionError(f"{variable(str(first['loc'][0]))} is {first['input']!r}. {first['msg']}.") from None


def _follow_up() -> float | None:
    if (given := _text("follow_up")) is None:
        return None
    if _DURATION.fullmatch(given.lower()) and 0 < (seconds := duration_in(given) or 0) <= LONGEST_WAIT:
        return seconds
    raise DefinitionError(f"{variable('follow_up')} is {given!r}. Set it to a time of up to 30 days, such as '3 days'.")
