from typing import Annotated

from typer import Option

from surefoot.cli.filters import OfTenant, OfUser
from surefoot.cli.options import AsJson, OfAgent
from surefoot.cli.screen import stderr, stdout
from surefoot.cli.text import one_line

_DEFAULT_LIMIT = 50


async def pending(
    agent: OfAgent = None,
    user: OfUser = None,
    tenant: OfTenant = None,
    limit: Annotated[
        int | None,
        Option(
            "--limit", metavar="N", min=1, help=f"About this many. The default is {_DEFAULT_LIMIT}; with --json, all."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the asks that wait for a person, and held writes."""
    from surefoot.cli.asks import local_time, print_ask, print_commands
    from surefoot.cli.report import report_unreadable
    from surefoot.client.client import Client, internals
    from surefoot.core.filters import RunFilters

    limit = limit or (None if as_json else _DEFAULT_LIMIT)
    filters = RunFilters(agent=agent, user=user, tenant=tenant)
    client = internals(await Client.connect())
    with client.rpc_errors():
        page = await client.fleet.asks_page(filters, limit=limit)
        held = [] if as_json else await client.fleet.held_runs(filters)
    asks, out = page.items, stdout()
    if as_json:
        out.json([ask.model_dump(mode="json") for ask in asks])
    report_unreadable(page.unreadable, others=bool(asks))
    if as_json:
        return
    if not asks:
        stderr().say("Nothing waits for a person.")
    for ask in asks:
        if ask is not asks[0]:
            out.verbatim()
        out.verbatim((ask.run, "bold"), (f"  {ask.agent}, since {local_time(ask.opened_at)}", "dim"))
        print_ask(out, ask)
        print_commands(out, ask)
    for run in held[:limit]:
        out.say((run.id, "bold"), (f"  {run.agent}  ", "dim"), (one_line(f"Held: {run.held}"), "yellow"), hang=2)
    if more := len(held[limit:]):
        stderr().say(f"{more} more of the newest runs are held.")
    if limit and len(asks) >= limit:
        stderr().say("These are the asks of the newest runs. Older ones may wait too: raise --limit.")
