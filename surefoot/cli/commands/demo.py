import contextlib
import tempfile
import uuid
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument

from surefoot.cli.keyboard import at_terminal
from surefoot.cli.screen import stderr, stdout
from surefoot.cli.text import command
from surefoot.environment import settings


async def demo(
    scene: Annotated[
        Literal["crash"] | None,
        Argument(metavar="[crash]", help="Kill a worker in the middle of a refund, and see that the money moved once."),
    ] = None,
) -> int:
    """Watch an agent diagnose this machine, and ask before it acts.

    It uses SUREFOOT_MODEL if that is set, and its own rules otherwise. It can write only in a scratch folder.
    """
    if scene is None:
        return await _diagnose()
    from surefoot.cli.crash_demo import crash_demo

    return await crash_demo()


async def _diagnose() -> int:
    from surefoot import Client
    from surefoot.agents.ops import DEMO_GOAL, demo_agent
    from surefoot.cli.follower import RunFollower
    from surefoot.cli.report import print_ending
    from surefoot.cli.runs import local_worker
    from surefoot.server.connection import connect

    connection, out, err = await connect(), stdout(), stderr()
    scope = f"demo-{uuid.uuid4().hex[:12]}"
    client, approver = Client(connection, scope), None if at_terminal() else "the demo itself (no terminal)"
    with tempfile.TemporaryDirectory(prefix="surefoot-demo-", ignore_cleanup_errors=True) as scratch:
        agent = demo_agent(Path(scratch))
        err.say(f"The {agent.name} agent looks at this machine. It can write only in a scratch folder: {scratch}")
        err.say("Logs are untrusted text, so the file that it changes must come from its own search of the disk.")
        if approver:
            err.say("There is no terminal to ask on, so the demo approves its own action in that folder.")
        async with local_worker(client, [agent], scope, settings.default_model() or "rules") as (stop, _):
            run = await client.start(agent, DEMO_GOAL, id=scope)
            err.verbatim(("\nRun ", "dim"), (run.id, "bold"))
            err.say(("Goal: ", "dim"), DEMO_GOAL, hang=2)
            await stop.interrupts(RunFollower(client, run.id, err, approve_as=approver).follow())
            if not (run := await client.show(run)).closed_at:
                # No worker will serve this queue again, so cancel the run instead of leaving it open.
                causes = [ask.prompt for ask in run.pending if ask.kind == "blocked"]
                await client.cancel(run, reason=" ".join(["the demo was left.", *causes])[:500])
                with contextlib.suppress(TimeoutError):
                    run = await client.wait(run, timeout=30)
    print_ending(out, run, commands=False)
    out.verbatim()
    out.suggest("Write an agent of your own:", command("init", "my-agent"))
    if connection.embedded:
        out.suggest("The server stays up, so that the link works. To stop it:", command("down"))
    return stop.code or int(run.status != "ok")
