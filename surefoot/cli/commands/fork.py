from itertools import zip_longest
from typing import TYPE_CHECKING, Annotated, Literal

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text
from typer import Option

from surefoot.cli.inputs import read_file
from surefoot.cli.options import AGENT_HELP, MODEL_HELP, AsJson, Id, RunId, UsageError, Yes, sender_name
from surefoot.cli.screen import Screen, stderr, stdout_reserved
from surefoot.cli.text import command, counted, one_line, printable, signature, to_json

if TYPE_CHECKING:
    from surefoot import Agent, Comparison, Run
    from surefoot.core.calls import Decision


_MAX_CHARACTERS = 1500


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
    from surefoot.cli.follower import RunFollower
    from surefoot.cli.runs import agents_to_serve, as_usage_error, exit_code, local_worker
    from surefoot.client.client import Client, internals
    from surefoot.client.forks import new_id
    from surefoot.core.base import digest
    from surefoot.core.guard_calls import CALLER
    from surefoot.runtime import loading

    if instructions is not None:
        if instructions.startswith("@"):
            instructions = read_file(instructions[1:], "--instructions")
        if not (instructions := instructions.lstrip("\ufeff").strip()):
            raise UsageError("--instructions is empty. Give the text, or leave it out to use the agent's own.")

    async def work(agents: list["Agent"]) -> int:
        client, err, stubbed = await Client.connect(), stderr(), writes == "stub"
        original = await client.show(run)
        if not agents and original.agent in loading.READY_MADE:
            agents = [loading.load_agent(original.agent)]
        own = agents_to_serve(original, agents)
        # `client.fork` refuses a guard's run, and its code would not change that.
        if not (own or original.model == CALLER or (await internals(client).worker_counts()).get(original.agent)):
            raise UsageError(
                f"A fork needs the code of {original.agent!r}, and no worker serves it. Add --agent AGENT."
            )
        fork = new_id(original.agent) if id is None else id
        # The scope is derived from the id, so that the same command can resume the fork.
        scope = f"fork-{digest(fork)[:12]}" if own and stubbed else ""
        client = Client(internals(client).connection, scope)
        async with local_worker(client, own, scope) as (stop, hosts):
            for host in hosts:
                if model:  # Refuse a misspelt model before the run exists.
                    host.models.get(model)
            with as_usage_error():
                await client.fork(
                    original, at, model=model, instructions=instructions, writes=writes, id=fork, by=sender_name()
                )
            err.verbatim(("Run ", "dim"), (fork, "bold"), (f", a fork of {original.id} at step {at}", "dim"))
            err.say("Its writes are stubs, and its reads are real." if stubbed else ("Its new writes are real.", "red"))
            if not own:
                err.say(f"It runs on the worker that serves {original.agent!r}." + " That is sent no write." * stubbed)
            await stop.interrupts(RunFollower(client, fork, err, approve_as="--yes" if yes else None).follow())
        compared = await client.compare(fork)
        _print_comparison(err if as_json else out, compared)
        if as_json:
            out.json(compared.model_dump(mode="json"))
        return exit_code(compared.fork, stop)

    with stdout_reserved() as out:
        return logs.execute(work([] if agent is None else loading.load_all(agent)))


def _print_comparison(screen: Screen, compared: "Comparison") -> None:
    from surefoot.cli.report import print_asks, print_effects

    original, fork, parting = compared.original, compared.fork, compared.parting
    if parting:
        screen.heading(f"They part at step {parting.step}")
        _print_columns(screen, _decided(original, parting.original), _decided(fork, parting.fork))
    else:
        so_far = "" if original.closed_at and fork.closed_at else ", so far"
        screen.heading(f"They do not part: every decision from step {compared.at} is the same{so_far}")
    screen.heading("Endings")
    _print_columns(screen, _ending(original), _ending(fork))
    print_effects(screen, fork)
    print_asks(screen, fork)
    if not fork.closed_at:
        screen.say(f"\nThe fork has not ended. To pick it up, give the same command with --id {fork.id}.")
    screen.verbatim(("\nIn full: ", "dim"), command("show", fork.id))


def _decided(run: "Run", decision: "Decision | None") -> list[str]:
    if decision is None:
        return [run.id, "It had ended."]
    calls = [line for call in decision.calls for line in (signature(call.tool, call.arguments), call.reason)]
    return [f"{run.id} ({decision.model})", *(calls or [f"Answers: {decision.text}"])]


def _ending(run: "Run") -> list[str]:
    status = run.status + (f" ({run.stop_reason})" if run.stop_reason else "")
    answer = "" if run.answer is None else run.answer if isinstance(run.answer, str) else to_json(run.answer)
    return [run.id, f"{status}, after {counted(run.usage.steps, 'step')}", run.stop_detail or "", answer]


def _print_columns(screen: Screen, left: list[str], right: list[str]) -> None:
    width = max((min(screen.width, 160) - 5) // 2, 16)
    columns = (_wrapped(["Original", *left], width), _wrapped(["Fork", *right], width))
    for row, (theirs, ours) in enumerate(zip_longest(*columns, fillvalue="")):
        style, padding = "" if row else "dim", " " * (width - cell_len(theirs))
        screen.verbatim((theirs + padding, style), screen.mark(" │ "), (ours, style), indent=2)


def _wrapped(texts: list[str], width: int) -> list[str]:
    from surefoot.core.base import truncate

    text = Text("\n".join(printable(truncate(one_line(each), _MAX_CHARACTERS)) for each in texts if each))
    return [line.plain.rstrip() for line in text.wrap(Console(), width, overflow="fold")]
