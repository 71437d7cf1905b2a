"""The `standing` commands."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from surefoot.cli.options import AsJson, By, OfAgent, sender_name
from surefoot.cli.pauses import OfTenant
from surefoot.cli.screen import Screen, stderr, stdout
from surefoot.cli.text import one_line

if TYPE_CHECKING:
    from surefoot.core.standing import StandingApproval


async def list_(
    agent: OfAgent = None,
    tenant: OfTenant = None,
    ended: Annotated[bool, Option("--ended", help="Also those that are used up, expired or revoked.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the active standing approvals. `approve --standing` grants one."""
    from surefoot import Client

    found = await (await Client.connect()).standing_approvals(agent=agent, tenant=tenant, ended=ended)
    if as_json:
        stdout().json([each.model_dump(mode="json") for each in found])
        return
    if not found:
        stderr().say("There are no standing approvals." if ended else "No standing approval is active.")
    for each in found:
        _print(stdout(), each)


async def revoke(
    id: Annotated[str, Argument(metavar="ID", help="From `surefoot standing list`.")],
    by: By = None,
    as_json: AsJson = False,
) -> None:
    """End a standing approval. A write that was waiting asks a person."""
    from surefoot import Client

    revoked = await (await Client.connect()).revoke_standing_approval(id, by=sender_name(by))
    if as_json:
        stdout().json(revoked.model_dump(mode="json"))
    else:
        _print(stdout(), revoked)


def _print(screen: Screen, approval: "StandingApproval") -> None:
    from surefoot.cli.asks import local_time
    from surefoot.core.base import format_call

    status = f"  {approval.status.replace('_', ' ')}, {approval.used:,} of {approval.terms.count:,} used"
    screen.say((approval.id, "bold"), "  ", one_line(f"{approval.agent}: {approval.tool}"), (status, "dim"))
    revoked = (
        f"{local_time(approval.revoked_at)} by {approval.revoked_by or 'no name'}" if approval.revoked_at else None
    )
    notes = {
        "Covers": approval.terms.describe(),
        "Unchanged": format_call(approval.tool, approval.fixed, 600) if approval.fixed else None,
        "Version": approval.tool_version,
        "Tenant": approval.tenant,
        "User": approval.user if approval.terms.covers == "user" else None,
        "Granted": f"{local_time(approval.granted_at)} by {approval.by}, in the run {approval.run}",
        "Role": approval.role,
        "Expires": local_time(approval.expires_at),
        "Revoked": revoked,
    }
    screen.notes(notes)


SUBCOMMANDS = (list_, revoke)
