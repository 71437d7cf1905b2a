from typing import Annotated, Literal

from rich.cells import cell_len
from typer import Option

from surefoot.cli.filters import OfTenant, OfTool, OfUser, OfVersion, Since, Until, read_filters
from surefoot.cli.options import AsJson, OfAgent
from surefoot.cli.screen import stderr, stdout


async def list_(
    agent: OfAgent = None,
    user: OfUser = None,
    tenant: OfTenant = None,
    tool: OfTool = None,
    version: OfVersion = None,
    since: Since = None,
    until: Until = None,
    status: Annotated[
        Literal["running", "needs_human", "ok", "stopped", "failed"] | None,
        Option("--status", help="Only runs with this status."),
    ] = None,
    stop_reason: Annotated[
        str | None, Option("--stop-reason", metavar="REASON", help="Only runs that stopped or failed for this reason.")
    ] = None,
    search: Annotated[
        str | None,
        Option("--search", metavar="TEXT", help="Only runs whose messages, calls or answers have these words."),
    ] = None,
    limit: Annotated[int, Option("--limit", metavar="N", min=1, help="At most this many.")] = 50,
    as_json: AsJson = False,
) -> None:
    """List runs: open ones first, then the most recently closed."""
    from surefoot.cli.asks import local_time
    from surefoot.cli.report import COLOURS, report_unreadable
    from surefoot.client.client import Client, internals
    from surefoot.client.filter_warnings import unknown_names
    from surefoot.core.filters import RunFilters

    given = read_filters(agent, user, tenant, tool, version, since, until)
    filters = RunFilters(**given, status=status, stop_reason=stop_reason, search=search)
    client = internals(await Client.connect())
    with client.rpc_errors():
        page = await client.fleet.runs_page(filters, limit=limit + 1)
    found = page.items
    runs, out, err = found[:limit], stdout(), stderr()
    if as_json:
        out.json([run.model_dump(mode="json") for run in runs])
    elif not runs:
        err.say("No runs match." if filters != RunFilters() else "There are no runs yet.")
        err.warn(await unknown_names(client, filters))
    else:
        header = ["RUN", "STATUS", "AGENT", "STARTED"]
        rows = [header, *([run.id, run.status, run.agent, local_time(run.started_at)] for run in runs)]
        if any(run.stop_reason for run in runs):
            for row, reason in zip(rows, ["REASON", *(run.stop_reason or "-" for run in runs)], strict=True):
                row.append(reason)
        widths = [max(map(cell_len, column)) + 2 for column in zip(*rows, strict=True)]
        while len(widths) > 2 and sum(widths) + 24 > out.width:
            widths.pop()
        for row, goal in zip(rows, ["GOAL", *(run.goal for run in runs)], strict=True):
            styles = ["dim"] * 5 if row is header else ["bold", COLOURS[row[1]], "", "dim", ""]
            cells = [(row[at] + " " * (width - cell_len(row[at])), styles[at]) for at, width in enumerate(widths)]
            if sum(widths) + 24 > out.width:
                out.verbatim(cells[0], (row[1], styles[1]))
            else:
                out.truncated(*cells, rest=(goal, styles[-1]))
    if len(found) > limit:
        err.say(f"There are more than {limit}. Raise --limit to see them.")
    report_unreadable(page.unreadable, others=len(found) > len(page.unreadable))
