import contextlib
import csv
import io
import unicodedata
from collections.abc import Iterable
from typing import Annotated, Literal

from typer import Option

from surefoot.cli.filters import OfTenant, OfTool, OfUser, OfVersion, Since, Until, read_filters
from surefoot.cli.options import OfAgent, UsageError
from surefoot.cli.screen import stderr, stdout
from surefoot.cli.text import printable, to_json


async def audit(
    agent: OfAgent = None,
    user: OfUser = None,
    tenant: OfTenant = None,
    tool: OfTool = None,
    version: OfVersion = None,
    since: Since = None,
    until: Until = None,
    format: Annotated[Literal["jsonl", "csv"], Option("--format", help="JSON Lines, or CSV.")] = "jsonl",
    as_json: Annotated[bool, Option("--json", help="Print one JSON array instead.")] = False,
) -> None:
    """Print every write, undo and refusal across runs.

    A time with no offset is this machine's. It exits with 1 if a run could not be read, after printing all the others.
    """
    from surefoot import Client
    from surefoot.client.audit import AuditRecord
    from surefoot.client.client import internals
    from surefoot.client.filter_warnings import omitted_sub_agents, unknown_names
    from surefoot.core.filters import Filters

    if as_json and format == "csv":
        raise UsageError("--json and --format csv ask for different output. Leave one out.")
    filters = read_filters(agent, user, tenant, tool, version, since, until)
    client, out = await Client.connect(), stdout()
    if format == "csv":
        out.write(csv_line(AuditRecord.model_fields))
    array, is_empty = [], True
    try:
        async with contextlib.aclosing(client.audit(**filters)) as records:
            async for record in records:
                fields, is_empty = record.model_dump(mode="json"), False
                if as_json:
                    array.append(fields)
                elif format == "csv":
                    out.write(csv_line(fields.values()))
                else:
                    out.json(fields, indent=None)
    finally:
        if as_json:
            out.json(array)
    if is_empty:
        stderr().say("No calls match.")
        stderr().warn(await unknown_names(internals(client), Filters(**filters)))
    stderr().warn(await omitted_sub_agents(internals(client), Filters(**filters)))


def csv_line(values: Iterable[object]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(map(_cell, values))
    return line.getvalue().removesuffix("\r\n") + "\n"


def _cell(value: object) -> str:
    text = "" if value is None else printable(value) if isinstance(value, str) else to_json(value)
    # A spreadsheet runs a cell that starts like a formula, even in full-width characters. A quote prevents that.
    formula = unicodedata.normalize("NFKC", text).lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if formula else text
