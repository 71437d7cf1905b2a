"""What the commands that start, serve or follow a run share."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any

from surefoot.activities.host import Host
from surefoot.authoring.agent import Agent
from surefoot.authoring.family import family_of
from surefoot.authoring.guard import Guard
from surefoot.cli.interrupts import Stop, stoppable
from surefoot.cli.options import MODEL_HELP, UsageError, sender_name
from surefoot.cli.report import print_ending, worker_command
from surefoot.cli.screen import Screen, stderr
from surefoot.cli.text import command
from surefoot.client.client import Client, internals
from surefoot.client.views import Run
from surefoot.core.errors import SurefootError, TemporalUnavailable
from surefoot.core.guard_calls import CALLER
from surefoot.environment import settings
from surefoot.runtime.worker import serve

_EXIT_CODES = {"ok": 0, "stopped": 1, "failed": 1, "needs_human": 3, "running": 3}
_INTAKE_SECONDS = 10


async def print_started(client: Client, run: Run, spec: str | None, out: Screen) -> int:
    """Print a new run's id, and report if no worker takes the run or a worker refuses it."""
    err = stderr()
    out.verbatim(run.id)
    if run.model is None and not run.closed_at:
        if not await internals(client).wait_for_pickup(run.id):
            err.say(f"No worker serves {run.agent!r}. The run waits until one does:")
            err.verbatim(worker_command(run.agent, spec), indent=2)
            return 0
        run = await _wait_for_intake(client, run)
    if run.stop_reason in ("invalid_request", "intake_failed"):
        raise SurefootError(f"The run failed at intake. {run.stop_detail}")
    return 0


def print_result(run: Run, spec: str | None, stop: Stop, out: Screen, *, as_json: bool, yes: bool) -> int:
    """Print the run's state and how to continue it, and return the exit code. `spec` is the AGENT served here."""
    report = stderr() if as_json else out
    print_ending(report, run)
    next_message = command("send", run.id, "YOUR MESSAGE", options=["--agent", spec] if spec else ["--wait"])
    hints = {}
    if run.status in ("running", "needs_human"):
        if spec:
            again = command("run", spec, options=["--id", run.id, *(["--yes"] * yes)])
            hints["The run is kept on the server, and needs a worker to go on. To pick it up again:"] = again
        if not (spec and run.pending):
            hints["It goes on by itself wherever its agent is served:"] = worker_command(run.agent, spec)
        if run.asleep_until:
            hints["A message wakes it now:"] = next_message
    elif report.terminal and run.model not in (None, CALLER):
        hints["To continue the conversation:"] = next_message
    for hint, line in hints.items():
        report.verbatim()
        report.suggest(hint, line)
    if as_json:
        out.json(run.model_dump(mode="json"))
    return exit_code(run, stop)


def exit_code(run: Run, stop: Stop) -> int:
    return stop.code if stop.code and not run.closed_at else _EXIT_CODES[run.status]


@contextlib.asynccontextmanager
async def local_worker(
    client: Client, agents: list[Agent], scope: str, model: str | None = None
) -> AsyncIterator[tuple[Stop, Sequence[Host]]]:
    """Serve the agents in this process, if there are any, and handle Ctrl-C so that their writes can finish."""
    worker = serve(internals(client).temporal, agents, model=model, scope=scope) if agents else None
    with stoppable(lambda notice: stderr().say(f"\n{notice}" if agents else "")) as stop:
        async with worker or contextlib.nullcontext(()) as hosts:
            yield stop, hosts


def check_has_model(agent: Agent, model: str | None) -> None:
    if isinstance(agent, Guard):
        raise UsageError(f"{agent.name!r} is a guard, and has no model to take a goal. Use `surefoot call`.")
    if not (model or agent.model or settings.default_model() or agent.rules):
        raise UsageError(f"Agent {agent.name!r} has no model. Pass --model or set SUREFOOT_MODEL: {MODEL_HELP}")


def agents_to_serve(run: Run, agents: list[Agent]) -> list[Agent]:
    """Choose from the agents that `--agent` loaded: the run's own, or else one that has it as a sub-agent."""
    own = [agent for agent in agents if agent.name == run.agent]
    own = own or [agent for agent in agents if any(below.name == run.agent for below in family_of(agent))][:1]
    if agents and not own:
        raise UsageError(f"The run belongs to the agent {run.agent!r}, not {agents[0].name!r}. Give that agent.")
    return own


@contextlib.contextmanager
def as_usage_error() -> Iterator[None]:
    """Report a request that the client refuses as a usage error. A server failure is not one."""
    try:
        yield
    except TemporalUnavailable:
        raise
    except SurefootError as error:
        raise UsageError(str(error)) from None


async def start_run(client: Client, agent: str | Agent, goal: str, request: dict[str, Any]) -> Run:
    with as_usage_error():
        return await client.start(agent, goal, **request, by=sender_name())


async def _wait_for_intake(client: Client, run: Run) -> Run:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_INTAKE_SECONDS), contextlib.aclosing(client.watch(run)) as events:
            async for event in events:
                if event["event"] == "contracted":
                    return run
    return await client.show(run)
