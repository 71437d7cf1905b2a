"""The `call` command."""

import contextlib
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from surefoot.cli import options
from surefoot.cli.inputs import read_json
from surefoot.cli.options import UsageError
from surefoot.cli.screen import Screen, stderr, stdout_reserved

if TYPE_CHECKING:
    from surefoot import Guard, Outcome

_EXIT_CODES = {"done": 0, "refused": 1, "failed": 1, "pending": 3}
_GUARD_HELP = "The name of a guard that a worker serves. Or its file, which is then served here."


def call(
    guard: Annotated[str, Argument(metavar="GUARD", help=_GUARD_HELP)],
    tool: Annotated[str, Argument(metavar="TOOL", help="The tool's name.")],
    arguments: Annotated[str | None, Argument(metavar="ARGUMENTS", help="A JSON object, or @FILE.")] = None,
    run: Annotated[str | None, Option("--run", metavar="ID", help="The run that the call belongs to.")] = None,
    key: Annotated[str | None, Option("--key", metavar="KEY", help="A known key gives that call's outcome.")] = None,
    user: options.User = None,
    role: options.Role = None,
    tenant: Annotated[str | None, Option("--tenant", metavar="NAME", help="The tenant that the run acts for.")] = None,
    reason: Annotated[str, Option("--reason", metavar="TEXT", help="Why, for the approver.")] = "",
    wait: Annotated[float, Option("--wait", metavar="SECONDS", min=0, help="How long to wait for its end.")] = 30,
    as_json: options.AsJson = False,
) -> int:
    """Call one tool of a guard, and print its result.

    Exit codes: 0 done, 1 refused or failed, 2 usage, 3 pending.
    """
    from surefoot import Guard
    from surefoot.cli import logs
    from surefoot.runtime import loading

    given = read_json(arguments, "ARGUMENTS")
    if not isinstance(given, dict | None):
        raise UsageError("""ARGUMENTS is not a JSON object. Write it as '{"order_id": "7"}'.""")
    with stdout_reserved() as out:
        target = guard if loading.is_name(guard) else loading.load_agent(guard)
        if not isinstance(target, str | Guard):
            raise UsageError(f"{guard} has the agent {target.name!r}, and not a guard. Use `surefoot run`.")
        request = {"run": run, "key": key, "user": user, "role": role, "tenant": tenant, "reason": reason, "wait": wait}
        outcome = logs.execute(_call(target, tool, given, request))
        _print(outcome, out, as_json=as_json)
    return _EXIT_CODES[outcome.status]


async def _call(guard: "str | Guard", tool: str, arguments: Any, request: dict[str, Any]) -> "Outcome":
    from surefoot import Client
    from surefoot.cli.asks import print_ask, print_commands

    client = await Client.connect()
    async with contextlib.nullcontext() if isinstance(guard, str) else client.serving(guard):
        outcome = await client.call(guard, tool, arguments, **request, until_asked=True)
        if outcome.ask:
            print_ask(stderr(), outcome.ask)
            print_commands(stderr(), outcome.ask)
            same: dict[str, Any] = request | {"run": outcome.run, "key": outcome.key}
            outcome = await client.call(guard, tool, arguments, **same)
    return outcome


def _print(outcome: "Outcome", out: Screen, *, as_json: bool) -> None:
    from surefoot.core.prompt.exchanges import note_on_edit

    if as_json:
        out.json(outcome.model_dump(mode="json"))
    elif outcome.status == "done":
        out.json(outcome.result)
    if outcome.status != "done":
        why = outcome.error or ("It waits for a person." if outcome.ask else "It has not ended within --wait.")
        stderr().say(f"{outcome.status.capitalize()}. {why}")
    if outcome.status == "pending":
        stderr().say(f"For its newer outcome, call again with --run {outcome.run} --key {outcome.key}")
    if outcome.edited is not None:
        stderr().say(note_on_edit(outcome.edited))
    if outcome.undone:
        stderr().say("This write has since been undone.")
