"""`start` and `run`."""

import contextlib
import sys
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from surefoot.cli.options import AGENT_HELP, MODEL_HELP, AsJson, UsageError

if TYPE_CHECKING:
    from surefoot.cli.running import Request

GOAL_HELP = "What the agent should do."
Id = Annotated[str | None, Option("--id", metavar="ID", help="The run's id. A known id gives that run again.")]
Input = Annotated[str | None, Option("--input", metavar="JSON", help="The run's input: JSON, or @FILE.")]
User = Annotated[str | None, Option("--user", metavar="NAME", help="Whom the run acts for. Tools see it.")]
Role = Annotated[str | None, Option("--role", metavar="NAME", help="The role that the run acts in. Tools see it.")]
Env = Annotated[str | None, Option("--env", metavar="NAME", help="Its environment. Tools can be bound to one.")]
Yes = Annotated[bool, Option("--yes", help="Approve its calls, and its sub-agents'. Other asks still need a person.")]
Startable = Annotated[str, Argument(metavar="AGENT", help=f"{AGENT_HELP} Or the name of one that a worker serves.")]
Allow = Annotated[list[str] | None, Option("--allow", metavar="TOOL", help="Offer only these tools. Repeatable.")]
Forbid = Annotated[list[str] | None, Option("--forbid", metavar="TOOL", help="Withhold these tools. Repeatable.")]


def start(
    agent: Startable,
    goal: Annotated[str, Argument(metavar="GOAL", help=GOAL_HELP)],
    id: Id = None,
    input: Input = None,
    user: User = None,
    role: Role = None,
    env: Env = None,
    allow: Allow = None,
    forbid: Forbid = None,
) -> int:
    """Start a run for a worker to take, and print its id."""
    from surefoot.cli import logs, running
    from surefoot.cli.screen import stdout_reserved
    from surefoot.runtime import loading

    request = read_request(id=id, input=input, user=user, role=role, environment=env, allow=allow, forbid=forbid)
    with stdout_reserved() as out:
        # A worker may serve an agent of its own under a ready-made name, so a name is left for the worker to judge.
        target = agent if loading.is_name(agent) else loading.load_agent(agent)
        return logs.execute(running.hand_over(None if isinstance(target, str) else agent, target, goal, request, out))


def run(
    agent: Annotated[str, Argument(metavar="AGENT", help=AGENT_HELP)],
    goal: Annotated[str | None, Argument(metavar="GOAL", help=f"{GOAL_HELP} Not needed with a known --id.")] = None,
    id: Id = None,
    input: Input = None,
    user: User = None,
    role: Role = None,
    env: Env = None,
    allow: Allow = None,
    forbid: Forbid = None,
    model: Annotated[str | None, Option("--model", metavar="MODEL", help=f"For this run: {MODEL_HELP}")] = None,
    as_json: AsJson = False,
    yes: Yes = False,
) -> int:
    """Run an agent here, with live steps and prompts.

    It starts the server if need be, a worker, and the run. Exit codes: 0 ok, 1 stopped or failed, 2 usage, 3 left
    waiting for a person, or asleep.
    """
    from surefoot.cli import logs, running
    from surefoot.cli.screen import Screen, stdout_reserved
    from surefoot.environment import settings
    from surefoot.runtime import loading

    request = read_request(
        id=id, input=input, user=user, role=role, environment=env, allow=allow, forbid=forbid, model=model
    )
    if goal is None and list(request) != ["id"]:
        raise UsageError("GOAL is missing. Say what the agent should do, or give only --id to pick a run up again.")
    with stdout_reserved() if as_json else contextlib.nullcontext(Screen(sys.stdout)) as out:
        loaded = loading.load_agent(agent)
        if goal is not None and not (model or loaded.model or settings.default_model() or loaded.rules):
            raise UsageError(f"Agent {loaded.name!r} has no model. Pass --model or set SUREFOOT_MODEL: {MODEL_HELP}")
        return logs.execute(running.run_here(agent, loaded, goal, request, out, as_json=as_json, yes=yes))


def read_request(**given: Any) -> "Request":
    from surefoot.cli.inputs import read_json

    request = {name: value for name, value in given.items() if value is not None}
    if "input" in request:
        request["input"] = read_json(request["input"], "--input")
    for name in request.keys() & {"allow", "forbid"}:
        request[name] = [tool.strip() for listed in request[name] for tool in listed.split(",") if tool.strip()]
    return request
