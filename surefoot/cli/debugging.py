"""`replay`, `export` and `fork`."""

import os
import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from surefoot.cli.options import AGENT_HELP, MODEL_HELP, AsJson, RunId, UsageError
from surefoot.cli.starting import Id, Yes
from surefoot.core.errors import SurefootError


async def replay(
    run: Annotated[str, Argument(metavar="RUN|FILE", help="A run's id, or a file from `export`.")],
    step: Annotated[int | None, Option("--step", metavar="N", min=1, help="Only that step.")] = None,
    packet: Annotated[bool, Option("--packet", help="Each whole packet, and not just what is new in it.")] = False,
    as_json: AsJson = False,
) -> int:
    """Step through a run, with no model, tool or worker.

    It exits with 1 if today's code does not replay the history, or builds another packet than the model saw.
    """
    from surefoot import Client
    from surefoot.cli.replaying import present

    is_file = os.path.exists(run) and not os.path.isdir(run)  # noqa: PTH110, PTH112  A long id is no error.
    if is_file or run.lower().endswith(".json"):
        played = await Client.replay_file(run)
    else:
        played = await (await Client.connect()).replay(run)
    return present(played, step, whole=packet, as_json=as_json)


async def export(
    run: RunId,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Where to. The default is standard output.")
    ] = None,
) -> None:
    """Write a run as one file that replays on another machine.

    The file holds the run's data: its goal, instructions, arguments and results.
    """
    import json

    from surefoot import Client
    from surefoot.cli.screen import Screen
    from surefoot.cli.text import command

    text, err = await (await Client.connect()).export(run), Screen(sys.stderr)
    for gap in json.loads(text)["missing"]:
        err.say(("Left out: ", "yellow"), gap)
    if output is None:
        Screen(sys.stdout).write(text)
        return
    _save(output, text)
    err.say(f"Wrote {output}. It holds the run's data, so share it with care. To step through it:")
    err.verbatim((command("replay", str(output)), "bold"), indent=2)


def _save(path: Path, text: str) -> None:
    try:
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
            file.write(text)
    except OSError as error:
        raise SurefootError(f"Cannot write {path}: {error.strerror}.") from None


def fork(
    run: RunId,
    at: Annotated[int, Option("--at", metavar="STEP", min=1, help="The first step to decide again.")],
    model: Annotated[str | None, Option("--model", metavar="MODEL", help=f"Another model: {MODEL_HELP}")] = None,
    instructions: Annotated[
        str | None, Option("--instructions", metavar="TEXT", help="In place of the agent's: text, or @FILE.")
    ] = None,
    agent: Annotated[str | None, Option("--agent", metavar="AGENT", help=f"The agent's code. {AGENT_HELP}")] = None,
    writes: Annotated[Literal["stub", "real"], Option("--writes", help="Whether new writes really run.")] = "stub",
    id: Id = None,
    yes: Yes = False,
    as_json: AsJson = False,
) -> int:
    """Run again from a step, and show where the two runs part.

    The fork never repeats or undoes the original's writes. Its reads are real. It exits as `run` does.
    """
    from surefoot.cli import logs
    from surefoot.cli.forking import Wanted, fork_here
    from surefoot.cli.inputs import _read
    from surefoot.cli.screen import stdout_reserved
    from surefoot.runtime import loading

    if instructions is not None:
        if instructions.startswith("@"):
            instructions = _read(instructions[1:], "--instructions")
        if not (instructions := instructions.lstrip("\ufeff").strip()):
            raise UsageError("--instructions is empty. Give the text, or leave it out to use the agent's own.")
    wanted = Wanted(run, at, model, instructions, writes, id)
    with stdout_reserved() as out:
        agents = [] if agent is None else loading.load_all(agent)
        return logs.execute(fork_here(wanted, agent, agents, out, as_json=as_json, yes=yes))
