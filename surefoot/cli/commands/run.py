import contextlib
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from surefoot.cli import options
from surefoot.cli.inputs import read_request
from surefoot.cli.options import AGENT_HELP, GOAL_HELP, MODEL_HELP, UsageError
from surefoot.cli.screen import Screen, stderr, stdout, stdout_reserved
from surefoot.core.errors import RunNotFound

if TYPE_CHECKING:
    from surefoot import Agent, Client, Run


def run(
    agent: Annotated[str, Argument(metavar="AGENT", help=AGENT_HELP)],
    goal: Annotated[str | None, Argument(metavar="GOAL", help=f"{GOAL_HELP} Not needed with a known --id.")] = None,
    id: options.Id = None,
    input: options.Input = None,
    file: options.Files = None,
    user: options.User = None,
    tenant: options.Tenant = None,
    role: options.Role = None,
    env: options.Env = None,
    allow: options.Allow = None,
    forbid: options.Forbid = None,
    model: Annotated[str | None, Option("--model", metavar="MODEL", help=f"For this run: {MODEL_HELP}")] = None,
    as_json: options.AsJson = False,
    yes: options.Yes = False,
) -> int:
    """Run an agent here, with live steps and prompts.

    It starts the server if need be, a worker, and the run. Exit codes: 0 ok, 1 stopped or failed, 2 usage, 3 left
    waiting for a person, or asleep.
    """
    from surefoot.cli import logs
    from surefoot.cli.runs import check_has_model
    from surefoot.runtime import loading

    request = read_request(
        id=id,
        input=input,
        files=file or None,
        user=user,
        tenant=tenant,
        role=role,
        environment=env,
        allow=allow,
        forbid=forbid,
        model=model,
    )
    goal = "" if goal is None and file else goal
    if goal is None and list(request) != ["id"]:
        raise UsageError("GOAL is missing. Say what the agent should do, or give only --id to pick a run up again.")
    with stdout_reserved() if as_json else contextlib.nullcontext(stdout()) as out:
        loaded = loading.load_agent(agent)
        if goal is not None:
            check_has_model(loaded, model)
        return logs.execute(_run_locally(agent, loaded, goal, request, out, as_json=as_json, yes=yes))


async def _run_locally(
    spec: str, agent: "Agent", goal: str | None, request: dict[str, Any], out: Screen, *, as_json: bool, yes: bool
) -> int:
    from surefoot.cli.follower import RunFollower
    from surefoot.cli.runs import local_worker, print_result, start_run
    from surefoot.client.client import Client, internals

    client, err = await Client.connect(), stderr()
    known = await _existing_run(client, agent, request["id"]) if goal is None else None
    scope = await internals(client).scope_of_run(known.id) if known else ""
    async with local_worker(client, [agent], scope) as (stop, _):
        run = known or await start_run(client, agent, goal or "", request)
        err.verbatim(("Run ", "dim"), (run.id, "bold"))
        await stop.interrupts(RunFollower(client, run.id, err, approve_as="--yes" if yes else None).follow())
    return print_result(await client.show(run), spec, stop, out, as_json=as_json, yes=yes)


async def _existing_run(client: "Client", agent: "Agent", id: str) -> "Run":
    try:
        run = await client.show(id)
    except RunNotFound as error:
        raise UsageError(f"{error} To start a new one, give a GOAL.") from None
    if run.agent != agent.name:
        raise UsageError(f"The run {id!r} belongs to the agent {run.agent!r}, not {agent.name!r}. Give that agent.")
    return run
