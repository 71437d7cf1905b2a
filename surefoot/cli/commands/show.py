from typing import TYPE_CHECKING, Annotated

from typer import Option

from surefoot.cli.options import AsJson, RunId, UsageError
from surefoot.cli.screen import Screen, stdout
from surefoot.core.errors import SurefootError

if TYPE_CHECKING:
    from surefoot import Client


async def show(
    run: RunId,
    step: Annotated[
        int | None, Option("--step", metavar="N", min=1, help="Only that step: its decision, calls and results.")
    ] = None,
    packet: Annotated[bool, Option("--packet", help="With --step: exactly what the model saw.")] = False,
    card: Annotated[bool, Option("--card", help="Only the state card, as it now stands.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show one run: its answer, asks, calls and effects."""
    if packet and step is None:
        raise UsageError("--packet needs a step. Add --step N.")
    if card and step is not None:
        raise UsageError("--card is the run's as it now stands. For the card that a step saw, use --step N --packet.")
    from surefoot import Client
    from surefoot.cli.report import print_run
    from surefoot.cli.step_details import print_card, print_step

    client, out = await Client.connect(), stdout()
    if step is None:
        view = await client.show(run)
        if as_json:
            out.json(view.card if card else view.model_dump(mode="json"))
        elif card:
            print_card(out, view.card)
        else:
            print_run(out, view, await client.children(view) if any(call.children for call in view.calls) else [])
    elif packet:
        await _packet(client, run, step, out, as_json=as_json)
    elif as_json:
        out.json((await client.step(run, step)).model_dump(mode="json"))
    else:
        print_step(out, await client.step(run, step))


async def _packet(client: "Client", run: str, number: int, out: "Screen", *, as_json: bool) -> None:
    from surefoot.cli.step_details import print_packet
    from surefoot.core.prompt.packet import version

    view, packet = await client.show(run), await client.packet(run, number)
    # A step that got no decision has no digest on record.
    context = (await client.step(run, number)).decision.context if number <= view.usage.steps else None
    digest = version(packet)
    if as_json:
        marks = {"run": view.id, "step": number, "digest": digest, "context": context}
        out.json(marks | {"packet": packet.model_dump(mode="json")})
    else:
        out.verbatim((f"{view.id}  the packet of step {number}", "bold"))
        out.verbatim(("Digest ", "dim"), digest, ", as in the trace" if digest == context else "")
        if context is None:
            out.say("The model gave no decision for this step.")
        print_packet(out, packet)
    if context not in (None, digest):
        raise SurefootError(
            f"This is not what the model saw: its digest is {digest}, and the trace has {context}. "
            "Use the version of Surefoot that the run's worker had."
        )
