import contextlib
import csv
import io
import unicodedata
from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated, Literal

from typer import Option

from surefoot.cli.options import OfAgent, UsageError
from surefoot.cli.screen import stdout
from surefoot.cli.text import printable, to_json

_FORMS = "2026-03-01, 2026-03-01T09:00, 2026-03-01T09:00+01:00, or 24h for that long ago"


async def audit(
    since: Annotated[str | None, Option("--since", metavar="TIME", help=f"From then: {_FORMS}.")] = None,
    until: Annotated[str | None, Option("--until", metavar="TIME", help="Before then. A date is included.")] = None,
    agent: OfAgent = None,
    format: Annotated[Literal["jsonl", "csv"], Option("--format", help="JSON Lines, or CSV.")] = "jsonl",
) -> None:
    """Print every write, undo and refusal across runs.

    A time with no offset is this machine's. It exits with 1 if a run could not be read, after printing all the others.
    """
    from surefoot import Client
    from surefoot.client.audit import AuditRecord

    start, end = read_time(since, "--since"), read_time(until, "--until", whole_day=True)
    if start and end and start >= end:
        raise UsageError(f"--since {since} is not before --until {until}. Swap them.")
    client, out = await Client.connect(), stdout()
    if format == "csv":
        out.write(csv_line(AuditRecord.model_fields))
    async with contextlib.aclosing(client.audit(since=start, until=end, agent=agent)) as records:
        async for record in records:
            fields = record.model_dump(mode="json")
            if format == "csv":
                out.write(csv_line(fields.values()))
            else:
                out.json(fields, indent=None)


def read_time(text: str | None, option: str, *, whole_day: bool = False) -> datetime | None:
    from surefoot.core.durations import read_duration

    if text is None:
        return None
    with contextlib.suppress(ValueError, OverflowError, OSError):
        if (ago := read_duration(text)) is not None:
            return datetime.now(UTC) - ago
        with contextlib.suppress(ValueError):
            return datetime.combine(date.fromisoformat(text.strip()) + timedelta(days=whole_day), time.min).astimezone()
        return datetime.fromisoformat(text.strip()).astimezone()
    raise UsageError(f"{option} {text!r} is not a time. Write it as {_FORMS}.")


def csv_line(values: Iterable[object]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(map(_cell, values))
    return line.getvalue().removesuffix("\r\n") + "\n"


def _cell(value: object) -> str:
    text = "" if value is None else printable(value) if isinstance(value, str) else to_json(value)
    # A spreadsheet runs a cell that starts like a formula, even in full-width characters. A quote prevents that.
    formula = unicodedata.normalize("NFKC", text).lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if formula else text
