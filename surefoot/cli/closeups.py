"""What `show` prints for `--step`, `--packet` and `--card`."""

from surefoot.cli import cards
from surefoot.cli.report import COLOURS, decider, heading
from surefoot.cli.screen import Screen
from surefoot.cli.text import as_json, counted, one_line, signature
from surefoot.client.parts import Step
from surefoot.core.model import Packet


def show_step(screen: Screen, step: Step) -> None:
    decision = step.decision
    screen.verbatim((f"{step.run}  step {step.step}", "bold"))
    tokens = decision.usage.input_tokens + decision.usage.output_tokens
    facts = {
        "Model": decider(decision.model) + (f", {counted(tokens, 'token')}" if tokens else ""),
        "Context": decision.context,
        "Thought": decision.reasoning,
        "Said": decision.text,
        "Warning": decision.warning,
        "Refused": step.correction or decision.problem,
    }
    for label, fact in facts.items():
        if fact:
            screen.say((f"{label:9}", "dim"), fact, hang=9)
    proposals = {proposal.id: proposal for proposal in decision.calls}
    for call in step.calls:
        proposal = proposals.pop(call.id, None)
        screen.verbatim()
        screen.verbatim((f"{call.id} ", "dim"), (one_line(call.tool), "bold"), "  ", (call.state, COLOURS[call.state]))
        cards.arguments(screen, call.arguments, indent=4)
        notes = {
            "Not run": {"stub": "a stub", "inherited": "the original's result"}.get(call.origin, ""),
            "Reason": call.reason,
            "Evidence": ", ".join(proposal.evidence) if proposal else "",
            "Error": f"({call.error}) {call.message}" if call.error else "",
            "Sub-agents": f"{len(call.children):,}, the first being {call.children[0]}" if call.children else "",
        }
        for label, note in notes.items():
            if note:
                screen.say((f"{label}: ", "dim"), one_line(note), indent=2, hang=2)
        if call.state == "ok":
            screen.verbatim(("Result: ", "dim"), as_json(call.result, indent=2).replace("\n", "\n  "), indent=2)
    for ending in proposals.values():
        screen.verbatim()
        screen.verbatim((f"{ending.id} ", "dim"), (ending.tool, "bold"))
        cards.arguments(screen, ending.arguments, indent=4)


def show_packet(screen: Screen, packet: Packet) -> None:
    """Nothing is wrapped or cut. The gutter keeps a line of a result from passing for a heading."""

    def quoted(title: str, text: str) -> None:
        if text:
            heading(screen, title)
            for line in text.split("\n"):
                screen.verbatim(screen.mark("│ "), line)

    quoted("Instructions", packet.instructions)
    for tool in packet.tools:
        quoted(f"Tool {tool.name}", f"{tool.description}\n{as_json(tool.parameters)}")
    quoted("Task", packet.task)
    for number, turn in enumerate(packet.turns, packet.step - len(packet.turns)):
        calls = [f"{call.id} {signature(call.tool, call.arguments)}" for call in turn.calls]
        quoted(f"Step {number}: the model", "\n".join(filter(None, [turn.text, *calls])))
        for call in turn.calls:
            quoted(f"Step {number}: the outcome of {call.id}", call.content)
        quoted(f"Step {number}: the engine", turn.correction)
        for message in turn.messages:
            quoted(f"Step {number}: the user", message)


def show_card(screen: Screen, card: dict[str, list[str]]) -> None:
    if not card:
        screen.say("There is no state card: no worker has taken the run in.")
    for title, lines in card.items():
        screen.verbatim((title, "bold"))
        for line in lines:
            screen.say(screen.mark("• "), line, indent=2, hang=2)
