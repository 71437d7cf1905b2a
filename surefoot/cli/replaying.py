"""The work of `replay`."""

import os
import sys

from surefoot.cli.closeups import show_packet, show_step
from surefoot.cli.keyboard import at_terminal
from surefoot.cli.report import heading, show_ending
from surefoot.cli.screen import Screen
from surefoot.cli.steps import Steps
from surefoot.cli.text import counted
from surefoot.client.playback import Replay, ReplayedStep
from surefoot.core.errors import SurefootError
from surefoot.core.model import Packet

_TOLD_ABOVE = ("decided", "returned")


def present(played: Replay, only: int | None, *, whole: bool, as_json: bool) -> int:
    out, err = Screen(sys.stdout), Screen(sys.stderr)
    steps = [step for each in played.runs for step in each.steps]
    own = [step for step in steps if step.run == played.run]
    chosen = steps if only is None else [step for step in own if step.step == only]
    if only and not chosen and played.ok:
        known = f"Its steps are {own[0].step} to {own[-1].step}." if own else "It has made no decision yet."
        raise SurefootError(f"The run {played.run} has no step {only}. {known}")
    if as_json:
        runs = [each.model_copy(update={"steps": chosen}) for each in played.runs[:1]] if only else played.runs
        out.json(played.model_copy(update={"runs": runs}).model_dump(mode="json"))
    elif _walk(out, chosen, {(step.run, step.step): step.packet for step in steps if not whole}) and not only:
        for each in played.runs[:1] if played.ok else ():
            show_ending(out, each.run, commands=False)
    _verdict(err if as_json or not played.ok else out, played, len(steps))
    return 0 if played.ok else 1


def _walk(screen: Screen, steps: list[ReplayedStep], packets: dict[tuple[str, int], Packet]) -> bool:
    """Whether the person stayed to the end."""
    pausing, tellers = screen.terminal and at_terminal(), dict[str, Steps]()
    for step in steps:
        _show(screen, tellers.setdefault(step.run, Steps(screen)), step, packets.get((step.run, step.step - 1)))
        while pausing and len(steps) > 1:
            key = _key(screen, "Any key: next. [p] whole packet, [c] to the end, [q] quit")
            if key in ("q", "\x04", ""):
                return False
            pausing = key != "c"
            if key != "p":
                break
            show_packet(screen, step.packet)
    return True


def _show(screen: Screen, teller: Steps, step: ReplayedStep, earlier: Packet | None) -> None:
    same = step.digest == step.decision.context
    heading(screen, f"{'New in the' if earlier else 'The'} packet of step {step.step} of {step.run}")
    verdict = (", as recorded", "dim") if same else (", which is not what the model saw", "red")
    screen.verbatim(("Digest ", "dim"), step.digest, verdict)
    show_packet(screen, _news(step.packet, earlier) if earlier else step.packet)
    screen.verbatim()
    show_step(screen, step)
    heading(screen, "Gate and validation")
    for event in step.events:
        if event["event"] == "admitted":
            kind = f"a write of {event['risk']} risk" if event["writes"] else "a read"
            call = (f"{event['call']} ", "dim")
            screen.say(screen.mark("✓ ", "green"), call, f"{event['tool']}: valid arguments, {kind}", indent=2)
        elif event["event"] == "validated" and event["what"] == "result" and event["passed"]:
            call = (f"{event['call']} ", "dim")
            screen.say(screen.mark("✓ ", "green"), call, f"{event['tool']}: valid result", indent=2)
        elif event["event"] not in _TOLD_ABOVE:
            teller.tell(event)


def _news(packet: Packet, earlier: Packet) -> Packet:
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


def _key(screen: Screen, prompt: str) -> str:
    screen.verbatim()
    if sys.platform == "win32":
        import msvcrt

        screen.verbatim((prompt, "bold"))
        return msvcrt.getwch().lower()
    import termios
    import tty

    before = termios.tcgetattr(sys.stdin)
    try:
        tty.setcbreak(sys.stdin)
        screen.verbatim((prompt, "bold"))
        # An arrow is several bytes, and one key.
        return os.read(sys.stdin.fileno(), 16).decode(errors="replace")[:1].lower()
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSANOW, before)


def _verdict(screen: Screen, played: Replay, steps: int) -> None:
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
