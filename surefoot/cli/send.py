"""`send`."""

import contextlib
import sys
from typing import Annotated

from typer import Argument, Option

from surefoot.cli.options import AGENT_HELP, MODEL_HELP, AsJson, By, RunId, UsageError, signer
from surefoot.cli.starting import Yes


def send(
    run: RunId,
    text: Annotated[str, Argument(metavar="TEXT", help="The next message.")],
    by: By = None,
    agent: Annotated[
        str | None, Option("--agent", metavar="AGENT", help=f"Serve the agent, and show its reply. {AGENT_HELP}")
    ] = None,
    wait: Annotated[bool, Option("--wait", help="Show the reply, where another worker serves the agent.")] = False,
    model: Annotated[str | None, Option("--model", metavar="MODEL", help=f"For --agent's worker: {MODEL_HELP}")] = None,
    as_json: AsJson = False,
    yes: Yes = False,
) -> int:
    """Continue a run, open or finished, with a message.

    Alone, it reports accepted, ignored or queued. With --agent or --wait it stays for the reply, and exits as `run`
    does.
    """
    if not text.strip():
        raise UsageError("TEXT is empty. Say what the agent should do next.")
    if model and agent is None:
        raise UsageError("--model is for the worker that --agent starts. Add --agent AGENT, or leave it out.")
    if yes and agent is None and not wait:
        raise UsageError("--yes approves calls while the command stays with the run. Add --agent AGENT or --wait.")

    from surefoot import Client
    from surefoot.cli import conversing, logs
    from surefoot.cli.answers import told
    from surefoot.cli.screen import Screen, stdout_reserved
    from surefoot.runtime import loading

    async def only_send() -> int:
        receipt = await (await Client.connect()).send(run, text, by=signer(by))
        if as_json:
            out.json(receipt.model_dump(mode="json"))
        return told(receipt, sys.stderr if as_json else None)

    with stdout_reserved() if as_json else contextlib.nullcontext(Screen(sys.stdout)) as out:
        if agent is None and not wait:
            return logs.execute(only_send())
        agents = [] if agent is None else loading.load_all(agent)
        return logs.execute(
            conversing.converse(run, text, signer(by), agent, agents, model, out, as_json=as_json, yes=yes)
        )
