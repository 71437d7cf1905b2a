"""`rollback`."""

from typing import Annotated

from typer import Option

from surefoot.cli.options import AGENT_HELP, RunId


def rollback(
    run: RunId,
    to: Annotated[
        str | None, Option("--to", metavar="CALL", help="Keep this call's effect, and those before it.")
    ] = None,
    yes: Annotated[bool, Option("--yes", help="Do not ask first.")] = False,
    agent: Annotated[
        str | None, Option("--agent", metavar="AGENT", help=f"Serve the agent meanwhile. {AGENT_HELP}")
    ] = None,
) -> int:
    """Undo a run's effects, newest first.

    It shows its plan, asks, and waits for the undos. An open run is stopped. It exits with 1 if anything in the plan
    still stands.
    """
    from surefoot.cli import logs, undoing
    from surefoot.runtime import loading

    agents = [] if agent is None else loading.load_all(agent)
    return logs.execute(undoing.roll_back(run, to, agent, agents, yes=yes))
