"""The work of a `send` that stays for the reply."""

import contextlib
import sys

from surefoot.authoring.agent import Agent
from surefoot.cli.answers import told
from surefoot.cli.attending import Attendant
from surefoot.cli.options import MODEL_HELP, UsageError
from surefoot.cli.running import agents_of, part_with
from surefoot.cli.screen import Screen
from surefoot.cli.stopping import stoppable
from surefoot.client.client import Client
from surefoot.client.views import Run
from surefoot.environment import settings
from surefoot.runtime.worker import serve
from surefoot.server.connection import connect


async def converse(
    id: str,
    text: str,
    by: str | None,
    spec: str | None,
    agents: list[Agent],
    model: str | None,
    out: Screen,
    *,
    as_json: bool,
    yes: bool,
) -> int:
    connection, err = await connect(), Screen(sys.stderr)
    client = Client(connection)
    run, events = await client.show(id), await client.trace(id)
    own, scope = agents_of(run, agents), await client._scope_of(run)
    if own:
        _check_model(run, own[0], model, started_with=events[0].get("model"))
    # A run with work in hand must have the message before our worker lets it go on.
    early = not own or not (run.closed_at or await client._idle(run))
    receipt = await client.send(run, text, by=by) if early else None
    with stoppable(lambda notice: err.say(f"\n{notice}" if own else "")) as stop:
        async with serve(connection.temporal, own, model=model, scope=scope) if own else contextlib.nullcontext():
            receipt = receipt or await client.send(run, text, by=by)
            if not (own and receipt.status == "queued") and told(receipt, sys.stderr):
                return 1
            if own or receipt.status == "accepted" or (await client._workers()).get(run.agent):
                attendant = Attendant(client, run.id, err, approve_as="--yes" if yes else None, after=len(events))
                await stop.interrupts(attendant.attend())
    return part_with(await client.show(run), spec, stop, out, as_json=as_json, yes=yes)


def _check_model(run: Run, agent: Agent, model: str | None, started_with: str | None) -> None:
    """A run that has ended takes its worker's model when it goes on, unless it was started with one of its own."""
    kept = started_with or (None if run.closed_at else run.model)
    if model and kept and model != kept:
        raise UsageError(f"This run keeps its model, {kept}. Leave out --model, or start another run.")
    if not (kept or model or agent.model or settings.default_model() or agent.rules):
        raise UsageError(f"Agent {agent.name!r} has no model. Pass --model or set SUREFOOT_MODEL: {MODEL_HELP}")
