from typing import TYPE_CHECKING, Annotated

from typer import Option

from surefoot.cli.keyboard import Keyboard, at_terminal
from surefoot.cli.options import AsJson, UsageError, sender_name
from surefoot.cli.screen import Screen, stderr, stdout
from surefoot.cli.text import counted, to_json
from surefoot.core.errors import SurefootError

if TYPE_CHECKING:
    from surefoot import Erasure

_MAX_LISTED = 20


async def erase(
    user: Annotated[str, Option("--user", metavar="NAME", help="The user, as the runs were given it.")],
    tenant: Annotated[
        str | None, Option("--tenant", metavar="NAME", help="Only in this tenant. The default is every tenant.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Say what would be erased, and change nothing.")] = False,
    yes: Annotated[bool, Option("--yes", help="Do not ask first.")] = False,
    as_json: AsJson = False,
) -> int:
    """Erase a user's runs, schedules, stored results and memories.

    Open runs are cancelled. It refuses while a write is in doubt, and exits with 1 if anything that it should reach
    remains. It is safe to repeat.
    """
    from surefoot import Client

    if not (yes or dry_run or at_terminal()):
        raise UsageError("Nothing was erased: there is no terminal to confirm on. Pass --dry-run to look, or --yes.")
    client, out, err = await Client.connect(), stdout(), stderr()
    if not (yes or dry_run):
        _print_counts(err, await client.erase(user, tenant=tenant, dry_run=True), "Would erase")
        if not await Keyboard(err).confirm("This is final, and the runs can no longer be rolled back. Erase?"):
            raise SurefootError("Nothing was erased.")
    erasure = await client.erase(user, tenant=tenant, dry_run=dry_run, by=sender_name())
    if as_json:
        out.json(erasure.model_dump(mode="json"))
    else:
        _print_counts(out, erasure, "Would erase" if dry_run else "Erased")
        _print_list(out, "Not reached", erasure.not_reached)
        _print_list(out, "Problems", erasure.problems)
    return 1 if erasure.problems else 0


def _print_counts(out: Screen, erasure: "Erasure", verb: str) -> None:
    user = to_json(erasure.user)
    if not erasure.tenants:
        out.say(f"Found nothing to erase for the user {user}. The name must match exactly.")
        return
    memories = f"{erasure.memories:,} {'memory' if erasure.memories == 1 else 'memories'}"
    out.say(
        f"{verb} {counted(len(erasure.runs), 'run')}, {counted(erasure.schedules, 'schedule')}, "
        f"{counted(erasure.results, 'stored result')} and {memories} of the user {user}."
    )
    if any(erasure.tenants):
        _print_list(out, "Tenants", [tenant or "(none)" for tenant in erasure.tenants])
    _print_list(out, "Runs", erasure.runs)


def _print_list(out: Screen, title: str, lines: list[str]) -> None:
    if lines:
        out.heading(title)
    for line in lines[:_MAX_LISTED]:
        out.say(line, indent=2, hang=2)
    if len(lines) > _MAX_LISTED:
        out.say(f"and {len(lines) - _MAX_LISTED:,} more, which --json lists", indent=2)
