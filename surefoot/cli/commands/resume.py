"""The `resume` command."""

from typing import Annotated

from typer import Argument, Option

from surefoot.cli import filters as f
from surefoot.cli.options import AsJson, By, OfAgent, UsageError, sender_name
from surefoot.cli.screen import stderr, stdout
from surefoot.cli.text import counted, tally


async def resume(
    run: Annotated[str | None, Argument(metavar="RUN", help="The run's id. Or give --stop-reason.")] = None,
    stop_reason: Annotated[
        str | None, Option("--stop-reason", metavar="REASON", help="Every run that ended for this reason.")
    ] = None,
    agent: OfAgent = None,
    user: f.OfUser = None,
    tenant: f.OfTenant = None,
    tool: f.OfTool = None,
    version: f.OfVersion = None,
    since: f.Since = None,
    until: f.Until = None,
    by: By = None,
    as_json: AsJson = False,
) -> int:
    """Go on with runs that failed or used their budget.

    Each run gets a new budget and the agent as it is now, and no new message. It exits with 1 if a run was not resumed.
    """
    from surefoot import Client
    from surefoot.cli.report import print_receipt
    from surefoot.client.client import internals
    from surefoot.client.filter_warnings import unknown_names
    from surefoot.core.filters import Filters

    filters = f.read_filters(agent, user, tenant, tool, version, since, until)
    report = stderr() if as_json else stdout()
    if run is not None and stop_reason is None and all(value is None for value in filters.values()):
        receipt = await (await Client.connect()).resume(run, by=sender_name(by))
        if as_json:
            stdout().json(receipt.model_dump(mode="json"))
        return print_receipt(receipt, report)
    if run is not None or stop_reason is None:
        raise UsageError("Give either a RUN, or --stop-reason with any filters. `surefoot list` shows the reasons.")
    client = await Client.connect()
    receipts = await client.resume_all(stop_reason=stop_reason, **filters, by=sender_name(by))
    for name, receipt in receipts.items():
        report.verbatim(name, end="  ")
        print_receipt(receipt, report)
    statuses = [receipt.status for receipt in receipts.values()]
    summary = f"{counted(len(statuses), 'run')}: {tally(statuses)}."
    report.say(
        summary if statuses else f"No matching run ended with {stop_reason!r}. `surefoot list` shows the reasons."
    )
    if not statuses:
        stderr().warn(await unknown_names(internals(client), Filters(**filters)))
    if as_json:
        stdout().json({name: receipt.model_dump(mode="json") for name, receipt in receipts.items()})
    return int("ignored" in statuses)
