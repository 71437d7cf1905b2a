"""`show`, `list`, `pending` and `trace`. None of them needs a worker."""

import sys
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from surefoot.cli.options import AsJson, OfAgent, RunId, UsageError
from surefoot.core.errors import SurefootError

if TYPE_CHECKING:
    from surefoot import Client
    from surefoot.cli.screen import Screen

_ASKS = 50


async def show(
    run: RunId,
    step: Annotated[
        int | None, Option("--step", metavar="N", min=1, help="Only that step: its decision, calls and results.")
    ] = None,
    packet: Annotated[bool, Option("--packet", help="With --step: exactly what the model saw.")] = False,
    card: Annotated[bool, Option("--card", help="Only the state card, as it now stands.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show one run: its answer, asks, calls and effects."""
    if packet and step is None:
        raise UsageError("--packet needs a step. Add --step N.")
    if card and step is not None:
        raise UsageError("--card is the run's as it now stands. For the card that a step saw, use --step N --packet.")

    from surefoot import Client
    from surefoot.cli.closeups import show_card, show_step
    from surefoot.cli.report import show_run
    from surefoot.cli.screen import Screen

    client, out = await Client.connect(), Screen(sys.stdout)
    if step is None:
        view = await client.show(run)
        if as_json:
            out.json(view.card if card else view.model_dump(mode="json"))
        elif card:
            show_card(out, view.card)
        else:
            show_run(out, view, await client.children(view) if any(call.children for call in view.calls) else [])
    elif packet:
        await _packet(client, run, step, out, as_json=as_json)
    elif as_json:
        out.json((await client.step(run, step)).model_dump(mode="json"))
    else:
        show_step(out, await client.step(run, step))


async def _packet(client: "Client", run: str, number: int, out: "Screen", *, as_json: bool) -> None:
    from surefoot.cli.closeups import show_packet
    from surefoot.core.prompt.packet import version

    view, packet = await client.show(run), await client.packet(run, number)
    # A step that got no decision has no digest on record.
    context = (await client.step(run, number)).decision.context if number <= view.usage.steps else None
    digest = version(packet)
    if as_json:
        marks = {"run": view.id, "step": number, "digest": digest, "context": context}
        out.json(marks | {"packet": packet.model_dump(mode="json")})
    else:
        out.verbatim((f"{view.id}  the packet of step {number}", "bold"))
        out.verbatim(("Digest ", "dim"), digest, ", as in the trace" if digest == context else "")
        if context is None:
            out.say("The model gave no decision for this step.")
        show_packet(out, packet)
    if context not in (None, digest):
        raise SurefootError(
            f"This is not what the model saw: its digest is {digest}, and the trace has {context}. "
            "Use the version of Surefoot that the run's worker had."
        )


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

    client = await Client.connect()
    with client._talking():
        page = await client._listing.runs_page(agent=agent, status=status, limit=limit + 1)
    found = page.items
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
    _name_unreadable(page.unreadable, others=len(found) > len(page.unreadable))


async def pending(
    agent: OfAgent = None,
    limit: Annotated[
        int | None,
        Option("--limit", metavar="N", min=1, help=f"About this many. The default is {_ASKS}; with --json, all."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the asks that wait for a person, oldest first."""
    from surefoot import Client
    from surefoot.cli.asks import local, show_ask, show_commands
    from surefoot.cli.screen import Screen

    limit = limit or (None if as_json else _ASKS)
    client = await Client.connect()
    with client._talking():
        page = await client._listing.asks_page(agent=agent, limit=limit)
    asks, out = page.items, Screen(sys.stdout)
    if as_json:
        out.json([ask.model_dump(mode="json") for ask in asks])
    _name_unreadable(page.unreadable, others=bool(asks))
    if as_json:
        return
    if not asks:
        Screen(sys.stderr).say("Nothing waits for a person.")
    for ask in asks:
        if ask is not asks[0]:
            out.verbatim()
        out.verbatim((ask.run, "bold"), (f"  {ask.agent}, since {local(ask.opened_at)}", "dim"))
        show_ask(out, ask)
        show_commands(out, ask)
    if limit and len(asks) >= limit:
        Screen(sys.stderr).say("These are the asks of the newest runs. Older ones may wait too: raise --limit.")


def _name_unreadable(unreadable: dict[str, str], *, others: bool) -> None:
    """A warning if other runs are shown. With none, an error: this process most likely lacks the key for all."""
    from surefoot.cli.screen import Screen

    runs_by_reason: dict[str, list[str]] = {}
    for run, reason in unreadable.items():
        runs_by_reason.setdefault(reason, []).append(run)
    lines = [f"{reason} Cannot be read: {', '.join(runs)}." for reason, runs in runs_by_reason.items()]
    if lines and not others:
        raise SurefootError("\n".join(lines))
    for line in lines:
        Screen(sys.stderr).say(("Warning: ", "yellow"), line, hang=2)


async def trace(run: RunId) -> None:
    """Print all that has happened in a run, as JSON Lines."""
    from surefoot import Client
    from surefoot.cli.screen import Screen

    out = Screen(sys.stdout)
    for event in await (await Client.connect()).trace(run):
        out.json(event, indent=None)
