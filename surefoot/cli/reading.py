"""`show`, `list`, `pending` and `trace`. None of them needs a worker."""

import sys
from typing import Annotated, Literal

from typer import Option

from surefoot.cli.options import AsJson, RunId

OfAgent = Annotated[str | None, Option("--agent", metavar="NAME", help="Only this agent's.")]


async def show(run: RunId, as_json: AsJson = False) -> None:
    """Show one run: its answer, asks, calls and effects."""
    from surefoot import Client
    from surefoot.cli.report import show_run
    from surefoot.cli.screen import Screen

    view, out = await (await Client.connect()).show(run), Screen(sys.stdout)
    if as_json:
        out.json(view.model_dump(mode="json"))
    else:
        show_run(out, view)


async def list_(
    agent: OfAgent = None,
    status: Annotated[
        Literal["running", "needs_human", "ok", "stopped", "failed"] | None,
        Option("--status", help="Only runs with this status."),
    ] = None,
    limit: Annotated[int, Option("--limit", metavar="N", min=1, help="At most this many.")] = 50,
    as_json: AsJson = False,
) -> None:
    """List runs: open ones first, then the most recently closed."""
    from rich.cells import cell_len

    from surefoot import Client
    from surefoot.cli.asks import local
    from surefoot.cli.report import COLOURS
    from surefoot.cli.screen import Screen

    found = await (await Client.connect()).list(agent=agent, status=status, limit=limit + 1)
    runs, out, err = found[:limit], Screen(sys.stdout), Screen(sys.stderr)
    if as_json:
        out.json([run.model_dump(mode="json") for run in runs])
    elif not runs:
        err.say("No runs match." if agent or status else "There are no runs yet.")
    else:
        rows = [["RUN", "STATUS", "AGENT", "STARTED"], *([r.id, r.status, r.agent, local(r.started_at)] for r in runs)]
        widths = [max(map(cell_len, column)) + 2 for column in zip(*rows, strict=True)]
        while len(widths) > 2 and sum(widths) + 24 > out.width:
            widths.pop()
        for row, goal in zip(rows, ["GOAL", *(run.goal for run in runs)], strict=True):
            styles = ["dim"] * 5 if row is rows[0] else ["bold", COLOURS[row[1]], "", "dim", ""]
            cells = [(row[at] + " " * (width - cell_len(row[at])), styles[at]) for at, width in enumerate(widths)]
            if sum(widths) + 24 > out.width:
                out.verbatim(cells[0], (row[1], styles[1]))
            else:
                out.glimpse(*cells, rest=(goal, styles[-1]))
    if len(found) > limit:
        err.say(f"There are more than {limit}. Raise --limit to see them.")


async def pending(agent: OfAgent = None, as_json: AsJson = False) -> None:
    """List the asks that wait for a person, oldest first."""
    from surefoot import Client
    from surefoot.cli.asks import local, show_ask, show_commands
    from surefoot.cli.screen import Screen

    asks, out = await (await Client.connect()).pending(agent=agent), Screen(sys.stdout)
    if as_json:
        out.json([ask.model_dump(mode="json") for ask in asks])
        return
    if not asks:
        Screen(sys.stderr).say("Nothing waits for a person.")
    for ask in asks:
        if ask is not asks[0]:
            out.verbatim()
        out.verbatim((ask.run, "bold"), (f"  {ask.agent}, since {local(ask.opened_at)}", "dim"))
        show_ask(out, ask)
        show_commands(out, ask)


async def trace(run: RunId) -> None:
    """Print all that has happened in a run, as JSON Lines."""
    from surefoot import Client
    from surefoot.cli.screen import Screen

    out = Screen(sys.stdout)
    for event in await (await Client.connect()).trace(run):
        out.json(event, indent=None)
