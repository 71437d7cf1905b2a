"""Prints one step, a packet or a state card, for `show` and `replay`."""

from surefoot.cli import values
from surefoot.cli.report import COLOURS, describe_model
from surefoot.cli.screen import Screen
from surefoot.cli.text import counted, one_line, signature, to_json
from surefoot.client.details import Step
from surefoot.core.model import Attachment, Packet


def print_step(screen: Screen, step: Step) -> None:
    decision = step.decision
    screen.verbatim((f"{step.run}  step {step.step}", "bold"))
    tokens = decision.usage.input_tokens + decision.usage.output_tokens
    facts = {
        "Model": describe_model(decision.model) + (f", {counted(tokens, 'token')}" if tokens else ""),
        "Context": decision.context,
        "Thought": decision.reasoning,
        "Said": decision.text,
        "Warning": decision.warning,
        "Refused": step.correction or decision.problem,
    }
    screen.facts(facts)
    proposals = {proposal.id: proposal for proposal in decision.calls}
    for call in step.calls:
        proposal = proposals.pop(call.id, None)
        screen.verbatim()
        screen.verbatim((f"{call.id} ", "dim"), (one_line(call.tool), "bold"), "  ", (call.state, COLOURS[call.state]))
        values.print_arguments(screen, call.arguments, indent=4)
        notes = {
            "Not run": {"stub": "a stub", "inherited": "the original's result"}.get(call.origin, ""),
            "Reason": call.reason,
            "Evidence": ", ".join(proposal.evidence) if proposal else "",
            "Error": f"({call.error}) {call.message}" if call.error else "",
            "Sub-agents": f"{len(call.children):,}, the first being {call.children[0]}" if call.children else "",
        }
        screen.notes(notes)
        if call.state == "ok":
            screen.verbatim(("Result: ", "dim"), to_json(call.result, indent=2).replace("\n", "\n  "), indent=2)
    for ending in proposals.values():
        screen.verbatim()
        screen.verbatim((f"{ending.id} ", "dim"), (ending.tool, "bold"))
        values.print_arguments(screen, ending.arguments, indent=4)


def print_packet(screen: Screen, packet: Packet) -> None:
    """Nothing is wrapped or cut. The bar at the left stops a line of a result from looking like a heading."""

    def quoted(title: str, text: str) -> None:
        if text:
            screen.heading(title)
            for line in text.split("\n"):
                screen.verbatim(screen.mark("│ "), line)

    quoted("Instructions", packet.instructions)
    for tool in packet.tools:
        quoted(f"Tool {tool.name}", f"{tool.description}\n{to_json(tool.parameters)}")
    quoted("Task", packet.task)
    quoted("The task's files", _names(packet.files))
    for number, turn in enumerate(packet.turns, packet.step - len(packet.turns)):
        calls = [f"{call.id} {signature(call.tool, call.arguments)}" for call in turn.calls]
        quoted(f"Step {number}: the model", "\n".join(filter(None, [turn.text, *calls])))
        for call in turn.calls:
            quoted(f"Step {number}: the outcome of {call.id}", call.content)
            quoted(f"Step {number}: the files of {call.id}", _names(call.files))
        quoted(f"Step {number}: the engine", turn.correction)
        for message in turn.messages:
            quoted(f"Step {number}: the user", message)
        quoted(f"Step {number}: the user's files", _names(turn.files))


def _names(files: list[Attachment]) -> str:
    return "\n".join(f"{file.name} ({file.media_type}, about {file.tokens:,} tokens)" for file in files)


def print_card(screen: Screen, card: dict[str, list[str]]) -> None:
    if not card:
        screen.say("There is no state card: no worker has taken the run in.")
    for title, lines in card.items():
        screen.verbatim((title, "bold"))
        for line in lines:
            screen.say(screen.mark("• "), line, indent=2, hang=2)
