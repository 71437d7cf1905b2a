from typing import Annotated

from rich.cells import cell_len
from typer import Option

from surefoot.cli.filters import OfTenant, OfTool, OfUser, OfVersion, Since, Until, read_filters
from surefoot.cli.options import AsJson, OfAgent, UsageError
from surefoot.cli.screen import stderr, stdout
from surefoot.cli.text import printable

_GROUPS = ("agent", "day", "model", "user", "tenant")


async def costs(
    by: Annotated[
        str, Option("--by", metavar="GROUPS", help=f"Any of {','.join(_GROUPS)}. A day is in UTC. '' gives the total.")
    ] = "agent",
    agent: OfAgent = None,
    user: OfUser = None,
    tenant: OfTenant = None,
    tool: OfTool = None,
    version: OfVersion = None,
    since: Since = None,
    until: Until = None,
    as_json: AsJson = False,
) -> None:
    """Add up what model calls cost: runs, tokens and US dollars.

    Each model call counts once, under the run that made it. So a sub-agent's cost is under its own name.
    """
    from surefoot.cli.report import report_unreadable
    from surefoot.client.client import Client, internals
    from surefoot.client.filter_warnings import omitted_sub_agents, unknown_names
    from surefoot.core.filters import Filters

    groups = list(dict.fromkeys(by.replace(",", " ").split()))
    if unknown := [name for name in groups if name not in _GROUPS]:
        raise UsageError(f"--by does not take {unknown[0]!r}. Choose from {', '.join(_GROUPS)}.")
    filters = Filters(**read_filters(agent, user, tenant, tool, version, since, until))
    client = internals(await Client.connect())
    with client.rpc_errors():
        page = await client.fleet.costs(filters, groups)
    if as_json:
        stdout().json([row.model_dump(mode="json") for row in page.items])
    elif page.items:
        header = [*map(str.upper, groups), "RUNS", "TOKENS", "USD"]
        rows = [
            [printable(getattr(row, name) or "-") for name in groups]
            + [f"{row.runs:,}", f"{row.tokens:,}", "?" if row.usd is None else f"{row.usd:,.4f}"]
            for row in page.items
        ]
        _print_table(header, rows, names=len(groups))
        if unpriced := sum(row.unpriced_tokens for row in page.items):
            stderr().say(f"USD leaves out {unpriced:,} tokens, whose price is not known.")
    else:
        stderr().say("No runs match.")
        stderr().warn(await unknown_names(client, filters))
    stderr().warn(await omitted_sub_agents(client, filters))
    report_unreadable(page.unreadable, others=bool(page.items))


def _print_table(header: list[str], rows: list[list[str]], *, names: int) -> None:
    """The first `names` columns are aligned on the left, and the numbers on the right."""
    widths = [max(map(cell_len, column)) for column in zip(header, *rows, strict=True)]
    for row in (header, *rows):
        padding = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        cells = [cell + padding[at] if at < names else padding[at] + cell for at, cell in enumerate(row)]
        stdout().verbatim(("  ".join(cells), "dim" if row is header else ""))
