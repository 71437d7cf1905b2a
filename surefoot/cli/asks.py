"""Prints an ask, and the commands that answer it."""

from datetime import UTC, datetime

from surefoot.cli import values
from surefoot.cli.screen import Screen
from surefoot.cli.text import command, format_span, one_line
from surefoot.client.views import Ask, Basis, SentSignal
from surefoot.core.base import format_call

_TITLES = {
    "approval": "Approval needed",
    "question": "Question",
    "resolution": "Did it happen?",
    "blocked": "Blocked",
}


def approves_a_call(ask: Ask) -> bool:
    return (ask.kind, ask.subject) == ("approval", "call")


def local_time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S}"


def describe_signal(sent: SentSignal) -> str:
    said = format_call(sent.signal, sent.arguments) if sent.arguments else sent.signal
    return one_line(f"{said} by {sent.by or 'no name'}" + (f": {sent.text}" if sent.text else ""))


def print_ask(screen: Screen, ask: Ask, within: str | None = None) -> None:
    """`within` is the id of the run being shown. If the ask is from one of its sub-agents, that is named."""
    screen.verbatim((f"? {_TITLES[ask.kind]}", "bold yellow"), (f"  {ask.id}", "dim"))
    if within not in (None, ask.run):
        screen.verbatim(("From the sub-agent ", "dim"), ask.agent, (", run ", "dim"), ask.run, indent=2)
    # Remove the shortened call from the engine's prompt, because the whole call is printed below.
    prompt = ask.prompt
    if ask.kind == "question":
        prompt = str(ask.arguments.get("question", prompt))
    elif approves_a_call(ask):
        prompt = prompt.removeprefix(f"Approve {format_call(ask.tool or '', ask.arguments, 600)}?").strip()
    if prompt:
        screen.say(prompt if ask.kind == "question" else one_line(prompt), indent=2)
    if ask.tool and ask.kind != "question":
        facts = [f"{ask.risk} risk"] if ask.risk else []
        if approves_a_call(ask):
            facts.append("can be undone" if ask.undoable else "has no undo")
        style = "red" if ask.risk == "high" else "dim"
        screen.say((ask.tool, "bold"), (f"  {', '.join(facts)}", style), indent=2, hang=2)
        values.print_arguments(screen, ask.arguments, indent=4)
    notes = {
        "Reason": ask.reason,
        "For the role": ask.approver,
        "Not by": ", ".join(ask.not_by),
        "Expires": f"{local_time(ask.expires_at)}, which counts as a rejection" if ask.expires_at else None,
        "User": ask.user,
        "Queued": ask.queued and f"an answer ({ask.queued}) waits for a worker",
        "Sent": "; ".join(map(describe_signal, ask.waiting)),
        "Refused": " ".join(f"{describe_signal(each)}. {one_line(each.refusal)}" for each in ask.refused),
    }
    screen.notes(notes)
    for basis in ask.evidence:
        screen.say(("Evidence: ", "dim"), f"{basis.id} {one_line(basis.tool)}, ", _age(basis), indent=2, hang=2)


def _age(basis: Basis) -> tuple[str, str]:
    now = datetime.now(UTC)
    read = f"read {format_span(now - basis.read_at)} ago"
    if basis.expires_at is None:
        return read, ""
    if basis.expires_at <= now:
        return f"{read}, expired: it is read again before the call runs", "yellow"
    return f"{read}, fresh for {format_span(basis.expires_at - now)} more", ""


def print_commands(screen: Screen, ask: Ask) -> None:
    ids = (ask.run, ask.id)
    if ask.kind == "question":
        lines = [command("answer", *ids, "YOUR ANSWER"), command("reject", *ids)]
    elif ask.subject == "result":
        lines = [command("resolve", *ids, options=["--happened", *more]) for more in (["--result", "JSON"], [])]
    elif ask.kind == "resolution":
        lines = [command("resolve", *ids, options=[option]) for option in ("--happened", "--not-happened")]
    else:
        lines = [command("approve", *ids), command("reject", *ids)]
    for line in lines:
        screen.verbatim((line, "bold"), indent=2)
