import os
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from surefoot.cli.keyboard import at_terminal, read_key
from surefoot.cli.options import AsJson
from surefoot.cli.screen import Screen, stderr, stdout
from surefoot.cli.text import counted
from surefoot.core.errors import SurefootError

if TYPE_CHECKING:
    from surefoot.cli.event_printer import EventPrinter
    from surefoot.client.step_replay import Replay, ReplayedStep
    from surefoot.core.model import Packet


_PRINTED_WITH_STEP = ("decided", "returned")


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

    is_file = os.path.exists(run) and not os.path.isdir(run)  # noqa: PTH110, PTH112  Path raises on long ids.
    if is_file or run.lower().endswith(".json"):
        played = await Client.replay_file(run)
    else:
        played = await (await Client.connect()).replay(run)
    return _print_replay(played, step, whole=packet, as_json=as_json)


def _print_replay(played: "Replay", only: int | None, *, whole: bool, as_json: bool) -> int:
    from surefoot.cli.report import print_ending
    from surefoot.client.details import no_such_step

    out, err = stdout(), stderr()
    steps = [step for each in played.runs for step in each.steps]
    own = [step for step in steps if step.run == played.run]
    chosen = steps if only is None else [step for step in own if step.step == only]
    if only and not chosen and played.ok:
        raise SurefootError(no_such_step(played.run, only, [step.step for step in own]))
    if as_json:
        runs = [each.model_copy(update={"steps": chosen}) for each in played.runs[:1]] if only else played.runs
        out.json(played.model_copy(update={"runs": runs}).model_dump(mode="json"))
    elif _print_steps(out, chosen, {(step.run, step.step): step.packet for step in steps if not whole}) and not only:
        for each in played.runs[:1] if played.ok else ():
            print_ending(out, each.run, commands=False)
    _print_verdict(err if as_json or not played.ok else out, played, len(steps))
    return 0 if played.ok else 1


def _print_steps(screen: Screen, steps: list["ReplayedStep"], packets: "dict[tuple[str, int], Packet]") -> bool:
    """Print the steps, pausing after each on a terminal. Return False if the person quits."""
    from surefoot.cli.event_printer import EventPrinter
    from surefoot.cli.step_details import print_packet

    pausing, printers = screen.terminal and at_terminal(), dict[str, EventPrinter]()
    for step in steps:
        printer = printers.setdefault(step.run, EventPrinter(screen))
        _print_step(screen, printer, step, packets.get((step.run, step.step - 1)))
        while pausing and len(steps) > 1:
            key = read_key(screen, "Any key: next. [p] whole packet, [c] to the end, [q] quit")
            if key in ("q", "\x04", ""):
                return False
            pausing = key != "c"
            if key != "p":
                break
            print_packet(screen, step.packet)
    return True


def _print_step(screen: Screen, printer: "EventPrinter", step: "ReplayedStep", earlier: "Packet | None") -> None:
    from surefoot.cli.step_details import print_packet, print_step

    same = step.digest == step.decision.context
    screen.heading(f"{'New in the' if earlier else 'The'} packet of step {step.step} of {step.run}")
    verdict = (", as recorded", "dim") if same else (", which is not what the model saw", "red")
    screen.verbatim(("Digest ", "dim"), step.digest, verdict)
    print_packet(screen, _changes_since(step.packet, earlier) if earlier else step.packet)
    screen.verbatim()
    print_step(screen, step)
    screen.heading("Gate and validation")
    for event in step.events:
        valid = (screen.mark("✓ ", "green"), (f"{event.get('call')} ", "dim"), f"{event.get('tool')}: valid ")
        if event["event"] == "admitted":
            kind = f"a write of {event['risk']} risk" if event["writes"] else "a read"
            screen.say(*valid, f"arguments, {kind}", indent=2)
        elif event["event"] == "validated" and event["what"] == "result" and event["passed"]:
            screen.say(*valid, "result", indent=2)
        elif event["event"] not in _PRINTED_WITH_STEP:
            printer.print_event(event)


def _changes_since(packet: "Packet", earlier: "Packet") -> "Packet":
    seen = dict(enumerate(earlier.turns, earlier.step - len(earlier.turns)))
    numbered = enumerate(packet.turns, packet.step - len(packet.turns))
    first = next((index for index, (number, turn) in enumerate(numbered) if seen.get(number) != turn), None)
    return packet.model_copy(
        update={
            "instructions": "" if packet.instructions == earlier.instructions else packet.instructions,
            "task": "" if packet.task == earlier.task else packet.task,
            "tools": [tool for tool in packet.tools if tool not in earlier.tools],
            "turns": [] if first is None else packet.turns[first:],
        }
    )


def _print_verdict(screen: Screen, played: "Replay", steps: int) -> None:
    screen.verbatim()
    for gap in played.missing:
        screen.say(("Left out: ", "yellow"), gap)
    for problem in played.problems:
        screen.say(("Does not replay: ", "bold red"), problem, hang=2)
    if played.ok:
        parts = [counted(steps, "step"), counted(sum(each.executions for each in played.runs), "execution")]
        parts += [counted(len(played.runs) - 1, "sub-agent")] * (len(played.runs) > 1)
        said = f"Today's code replays this history ({', '.join(parts)}), and each packet has its recorded digest."
        screen.say((said, "green"))
