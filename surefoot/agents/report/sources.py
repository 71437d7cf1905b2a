"""The table, from the user's file, their database, or the sample."""

import random
from datetime import date, timedelta
from pathlib import Path

from surefoot import ToolError
from surefoot.agents.common.environment import read_file
from surefoot.agents.report.settings import MAX_ROWS, Settings, variable
from surefoot.toolkits.tables import Table, TableError, parse_table, table_of


def load(settings: Settings, since: date, today: date) -> Table:
    try:
        if settings.database:
            found = settings.database.query(
                settings.query, {"since": since.isoformat()} if ":since" in settings.query else {}
            )
            if found.truncated:
                raise ToolError(
                    f"The query gives more than {MAX_ROWS:,} rows or 50 MB, and a part would give wrong totals. "
                    "Sum by day in it, and keep to the dates from :since."
                )
            return table_of(found.columns, found.rows, settings.reading)
        return parse_table(_read(settings.file) if settings.file else sample(today), settings.reading)
    except TableError as error:
        remedy = f" Set {variable(error.option)} to {error.choices}." if error.option else ""
        raise ToolError(f"{settings.source}: {error.problem}{remedy}") from None


def _read(file: Path) -> bytes:
    try:
        # Opening a pipe would block until something writes to it.
        if not file.is_file():
            raise ToolError(f"There is no file {file}. Check {variable('file')}.", "not_found")
        return read_file(file, max_mb=50)
    except OSError as error:
        raise ToolError(f"{file} cannot be read: {error.strerror}.", "refused") from None


def sample(today: date) -> bytes:
    """Nine weeks of a shop's sales up to yesterday, with quiet weekends, one collapse and one spike."""
    noise, lines = random.Random(7), ["date,region,orders,revenue"]
    for back in range(63, 0, -1):
        day = today - timedelta(back)
        for region, usual in {"North": 120, "South": 80, "West": 50}.items():
            event = {("South", 3): 0.2, ("West", 5): 2.6}.get((region, back), 1)
            orders = round(usual * event * (0.7 if day.weekday() > 4 else 1) * noise.uniform(0.94, 1.06))
            lines.append(f"{day},{region},{orders},{orders * noise.uniform(41, 43):.2f}")
    return "\n".join(lines).encode()
