"""The `pause` command."""

from typing import Annotated

from typer import Option

from surefoot.cli.options import AsJson, By, OfAgent, Reason, sender_name
from surefoot.cli.pauses import OfTenant, OfTool, print_pause
from surefoot.cli.screen import stderr, stdout


async def pause(
    agent: OfAgent = None,
    tool: OfTool = None,
    tenant: OfTenant = None,
    reason: Reason = None,
    by: By = None,
    listing: Annotated[bool, Option("--list", help="List the pauses in force, and pause nothing.")] = False,
    as_json: AsJson = False,
) -> None:
    """Hold writes on every worker, until `unpause`.

    With no --agent, --tool or --tenant, it holds every write. Reads, reconciles and undos go on.
    """
    from surefoot import Client

    client = await Client.connect()
    if listing:
        pauses = await client.pauses()
    else:
        pauses = [await client.pause(agent=agent, tool=tool, tenant=tenant, reason=reason, by=sender_name(by))]
    if as_json:
        dumped = [each.model_dump(mode="json") for each in pauses]
        stdout().json(dumped if listing else dumped[0])
        return
    if not pauses:
        stderr().say("Nothing is paused.")
    for each in pauses:
        print_pause(stdout(), each)
