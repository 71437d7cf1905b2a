"""The work of `fork`."""

import contextlib
import sys
from itertools import zip_longest
from typing import NamedTuple

from rich.cells import cell_len, chop_cells

from surefoot.authoring.agent import Agent
from surefoot.cli.attending import Attendant
from surefoot.cli.options import UsageError, signer
from surefoot.cli.report import heading, show_asks, show_effects
from surefoot.cli.running import EXIT_CODES, agents_of, as_usage
from surefoot.cli.screen import Screen
from surefoot.cli.stopping import stoppable
from surefoot.cli.text import as_json, command, counted, one_line, printable, signature
from surefoot.client.client import Client
from surefoot.client.comparison import Comparison
from surefoot.client.forks import Writes, new_id
from surefoot.client.views import Run
from surefoot.core.base import digest, truncate
from surefoot.core.entries import Decision
from surefoot.runtime import loading
from surefoot.runtime.loading import READY_MADE
from surefoot.runtime.worker import serve
from surefoot.server.connection import connect

_LONGEST = 1500


class Wanted(NamedTuple):
    run: str
    at: int
    model: str | None
    instructions: str | None
    writes: Writes
    id: str | None


async def fork_here(
    wanted: Wanted, spec: str | None, agents: list[Agent], out: Screen, *, as_json: bool, yes: bool
) -> int:
    connection, err = await connect(), Screen(sys.stderr)
    client, stubbed = Client(connection), wanted.writes == "stub"
    original = await client.show(wanted.run)
    if not agents and original.agent in READY_MADE:
        agents = [loading.load_agent(original.agent)]
    own = agents_of(original, agents)
    if not (own or (await client._workers()).get(original.agent)):
        raise UsageError(f"A fork needs the code of {original.agent!r}, and no worker serves it. Add --agent AGENT.")
    id = new_id(original.agent) if wanted.id is None else wanted.id
    # It follows from the id, so that the same command picks the fork up again.
    scope = f"fork-{digest(id)[:12]}" if own and stubbed else ""
    client = Client(connection, scope)
    with stoppable(lambda notice: err.say(f"\n{notice}" if own else "")) as stop:
        async with serve(connection.temporal, own, scope=scope) if own else contextlib.nullcontext() as hosts:
            for host in hosts or ():
                if wanted.model:  # One that is misspelt is refused before there is a run.
                    host.models.get(wanted.model)
            with as_usage():
                fork = await client.fork(
                    original,
                    wanted.at,
                    model=wanted.model,
                    instructions=wanted.instructions,
                    writes=wanted.writes,
                    id=id,
                    by=signer(),
                )
            err.verbatim(("Run ", "dim"), (id, "bold"), (f", a fork of {original.id} at step {wanted.at}", "dim"))
            err.say("Its writes are stubs, and its reads are real." if stubbed else ("Its new writes are real.", "red"))
            if not own:
                err.say(f"It runs on the worker that serves {original.agent!r}." + " That is sent no write." * stubbed)
            await stop.interrupts(Attendant(client, id, err, approve_as="--yes" if yes else None).attend())
    compared = await client.compare(fork)
    report, fork = err if as_json else out, compared.fork
    _show(report, compared)
    if not fork.closed_at:
        report.verbatim()
        report.say(f"The fork has not ended. To pick it up, give the same command with --id {id}.")
    report.verbatim()
    report.verbatim(("In full: ", "dim"), command("show", id))
    if as_json:
        out.json(compared.model_dump(mode="json"))
    return stop.code if stop.code and not fork.closed_at else EXIT_CODES[fork.status]


def _show(screen: Screen, compared: Comparison) -> None:
    original, fork, parting = compared.original, compared.fork, compared.parting
    if parting:
        heading(screen, f"They part at step {parting.step}")
        _beside(screen, _decided(original, parting.original), _decided(fork, parting.fork))
    else:
        so_far = "" if original.closed_at and fork.closed_at else ", so far"
        heading(screen, f"They do not part: every decision from step {compared.at} is the same{so_far}")
    heading(screen, "Endings")
    _beside(screen, _ending(original), _ending(fork))
    show_effects(screen, fork)
    show_asks(screen, fork)


def _decided(run: Run, decision: Decision | None) -> list[str]:
    if decision is None:
        return [run.id, "It had ended."]
    calls = [line for call in decision.calls for line in (signature(call.tool, call.arguments), call.reason)]
    return [f"{run.id} ({decision.model})", *(calls or [f"Answers: {decision.text}"])]


def _ending(run: Run) -> list[str]:
    status = run.status + (f" ({run.stop_reason})" if run.stop_reason else "")
    answer = "" if run.answer is None else run.answer if isinstance(run.answer, str) else as_json(run.answer)
    return [run.id, f"{status}, after {counted(run.usage.steps, 'step')}", run.stop_detail or "", answer]


def _beside(screen: Screen, left: list[str], right: list[str]) -> None:
    width = max((min(screen.width, 160) - 5) // 2, 16)
    columns = (_wrapped(["Original", *left], width), _wrapped(["Fork", *right], width))
    for row, (theirs, ours) in enumerate(zip_longest(*columns, fillvalue="")):
        style, padding = "" if row else "dim", " " * (width - cell_len(theirs))
        screen.verbatim((theirs + padding, style), screen.mark(" │ "), (ours, style), indent=2)


def _wrapped(texts: list[str], width: int) -> list[str]:
    lines: list[str] = []
    for text in filter(None, texts):
        lines.append("")
        for word in printable(truncate(one_line(text), _LONGEST)).split(" "):
            for piece in chop_cells(word, width):
                if lines[-1] and cell_len(f"{lines[-1]} {piece}") > width:
                    lines.append("")
                lines[-1] = f"{lines[-1]} {piece}".lstrip()
    return lines
