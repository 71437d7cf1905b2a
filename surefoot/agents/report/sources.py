"""The table, from the user's file, their database, or the sample."""

import random
from datetime import date, timedelta
from pathlib import Path

from surefoot import ToolError
from surefoot.agents.report.configuration import MAX_ROWS, Setup, variable
from surefoot.toolkits.file_folders import explained, opened, read_in
from surefoot.toolkits.tables import Table, TableError, parse_table, table_of


def load(setup: Setup, since: date, today: date) -> Table:
    try:
        if setup.database:
            found = setup.database.query(setup.query, {"since": since.isoformat()} if ":since" in setup.query else {})
            if found.truncated:
                raise ToolError(
                    f"The query gives more than {MAX_ROWS:,} rows or 50 MB, and a part would give wrong totals. "
                    "Sum by day in it, and keep to the dates from :since."
                )
            return table_of(found.columns, found.rows, setup.reading)
        return parse_table(_read(setup.file) if setup.file else sample(today), setup.reading)
    except TableError as error:
        remedy = f" Set {variable(error.option)} to {error.choices}." if error.option else ""
        raise ToolError(f"{setup.source}: {error.problem}{remedy}") from None


def _read(file: Path) -> bytes:
    with explained(str(file)), opened(file.resolve().parent) as folder:
        return read_in(folder, file.resolve().name)[0]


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
