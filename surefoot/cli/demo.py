"""`demo`."""

import sys
from typing import Annotated, Literal

from typer import Argument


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
    from surefoot.cli.crash import crash_demo

    return await crash_demo()


async def _diagnose() -> int:
    import contextlib
    import tempfile
    import uuid
    from pathlib import Path

    from surefoot import Client
    from surefoot.agents.ops import DEMO_GOAL, demo_agent
    from surefoot.cli.attending import Attendant
    from surefoot.cli.keyboard import at_terminal
    from surefoot.cli.report import show_ending
    from surefoot.cli.screen import Screen
    from surefoot.cli.stopping import stoppable
    from surefoot.cli.text import command
    from surefoot.environment import settings
    from surefoot.runtime.worker import serve
    from surefoot.server.connection import connect

    connection, out, err = await connect(), Screen(sys.stdout), Screen(sys.stderr)
    scope = f"demo-{uuid.uuid4().hex[:12]}"
    client, approver = Client(connection, scope), None if at_terminal() else "the demo itself (no terminal)"
    with (
        tempfile.TemporaryDirectory(prefix="surefoot-demo-", ignore_cleanup_errors=True) as scratch,
        stoppable(lambda notice: err.say(f"\n{notice}")) as stop,
    ):
        agent = demo_agent(Path(scratch))
        err.say(f"The {agent.name} agent looks at this machine. It can write only in a scratch folder: {scratch}")
        if approver:
            err.say("There is no terminal to ask on, so the demo approves its own action in that folder.")
        async with serve(connection.temporal, [agent], model=settings.default_model() or "rules", scope=scope):
            run = await client.start(agent, DEMO_GOAL, id=scope)
            err.verbatim(("\nRun ", "dim"), (run.id, "bold"))
            err.say(("Goal: ", "dim"), DEMO_GOAL, hang=2)
            await stop.interrupts(Attendant(client, run.id, err, approve_as=approver).attend())
            if not (run := await client.show(run)).closed_at:
                # No worker will ever serve this queue again, so the run must not be left waiting.
                causes = [ask.prompt for ask in run.pending if ask.kind == "blocked"]
                await client.cancel(run, reason=" ".join(["the demo was left.", *causes])[:500])
                with contextlib.suppress(TimeoutError):
                    run = await client.wait(run, timeout=30)
    show_ending(out, run, commands=False)
    out.verbatim()
    out.say("Write an agent of your own:")
    out.verbatim((command("init", "my-agent"), "bold"), indent=2)
    if connection.embedded:
        out.say("The server stays up, so that the link works. To stop it:")
        out.verbatim((command("down"), "bold"), indent=2)
    return stop.code or int(run.status != "ok")
