import contextlib
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from surefoot.cli.options import AGENT_HELP, MODEL_HELP, AsJson, By, Files, RunId, UsageError, Yes, sender_name
from surefoot.cli.screen import stderr, stdout, stdout_reserved

if TYPE_CHECKING:
    from surefoot import Agent, Run


def send(
    run: RunId,
    text: Annotated[str, Argument(metavar="TEXT", help="The next message.")] = "",
    file: Files = None,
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
    if not (text.strip() or file):
        raise UsageError("TEXT is empty. Say what the agent should do next.")
    if model and agent is None:
        raise UsageError("--model is for the worker that --agent starts. Add --agent AGENT, or leave it out.")
    if yes and agent is None and not wait:
        raise UsageError("--yes approves calls while the command stays with the run. Add --agent AGENT or --wait.")
    from surefoot.cli import logs
    from surefoot.cli.follower import RunFollower
    from surefoot.cli.report import print_receipt
    from surefoot.cli.runs import agents_to_serve, local_worker, print_result
    from surefoot.client.client import Client, internals
    from surefoot.runtime import loading

    async def only_send() -> int:
        receipt = await (await Client.connect()).send(run, text, files=file or (), by=sender_name(by))
        if as_json:
            out.json(receipt.model_dump(mode="json"))
        return print_receipt(receipt, stderr() if as_json else None)

    async def send_and_follow() -> int:
        client, err = await Client.connect(), stderr()
        view, events = await client.show(run), await client.trace(run)
        own, scope = agents_to_serve(view, agents), await internals(client).scope_of_run(view.id)
        if own:
            _check_model(view, own[0], model, started_with=events[0].get("model"))
        # A run with work left to do must get the message before the local worker lets it continue.
        early = not own or not (view.closed_at or await internals(client).is_idle(view.id))
        receipt = await client.send(view, text, files=file or (), by=sender_name(by)) if early else None
        async with local_worker(client, own, scope, model) as (stop, _):
            receipt = receipt or await client.send(view, text, files=file or (), by=sender_name(by))
            if not (own and receipt.status == "queued") and print_receipt(receipt, err):
                return 1
            if own or receipt.status == "accepted" or (await internals(client).worker_counts()).get(view.agent):
                follower = RunFollower(client, view.id, err, approve_as="--yes" if yes else None, after=len(events))
                await stop.interrupts(follower.follow())
        return print_result(await client.show(view), agent, stop, out, as_json=as_json, yes=yes)

    with stdout_reserved() if as_json else contextlib.nullcontext(stdout()) as out:
        if agent is None and not wait:
            return logs.execute(only_send())
        agents = [] if agent is None else loading.load_all(agent)
        return logs.execute(send_and_follow())


def _check_model(run: "Run", agent: "Agent", model: str | None, started_with: str | None) -> None:
    """A run that has ended continues with its worker's model, unless it was started with a model of its own."""
    from surefoot.cli.runs import check_has_model

    kept = started_with or (None if run.closed_at else run.model)
    if model and kept and model != kept:
        raise UsageError(f"This run keeps its model, {kept}. Leave out --model, or start another run.")
    check_has_model(agent, kept or model)
