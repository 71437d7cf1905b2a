"""Prints an ask, and the commands that answer it."""

from datetime import UTC, datetime
from typing import Any

from surefoot.cli import values
from surefoot.cli.options import UsageError
from surefoot.cli.screen import Screen
from surefoot.cli.text import command, format_span, one_line
from surefoot.client.views import Ask, Basis, FileView, SentSignal
from surefoot.core.asks import AskedCall
from surefoot.core.base import Arguments, format_call

_TITLES = {
    "approval": "Approval needed",
    "question": "Question",
    "resolution": "Did it happen?",
    "blocked": "Blocked",
}


def approves_a_call(ask: Ask) -> bool:
    return ask.kind == "approval" and ask.subject in ("call", "calls")


def local_time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S}"


def file_names(files: list[FileView]) -> str:
    return ", ".join(f"{file.name} ({file.size:,} bytes)" for file in files[-20:])


def describe_signal(sent: SentSignal) -> str:
    said = format_call(sent.signal, sent.arguments) if sent.arguments else sent.signal
    said += "".join(f", editing {format_call(name, edit)}" for name, edit in sent.edits.items())
    said += f", striking out {' and '.join(sent.strike)}" if sent.strike else ""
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
    elif ask.calls:
        prompt = f"{len(ask.calls)} calls, which run in this order:"
    elif approves_a_call(ask):
        prompt = prompt.removeprefix(f"Approve {format_call(ask.tool or '', ask.arguments, 600)}?").strip()
    if prompt:
        screen.say(prompt if ask.kind == "question" else one_line(prompt), indent=2)
    if ask.tool and ask.kind != "question":
        _print_call(screen, ask.tool, ask, says_undo=approves_a_call(ask))
    for call in ask.calls:
        _print_call(screen, f"{call.call} {call.tool}", call, says_undo=True)
        if call.note:
            screen.say((one_line(call.note), "yellow"), indent=4)
    notes = {
        "Reason": ask.reason,
        "For the role": ask.approver if len(ask.approvers) == 1 else None,
        "Needs": " and ".join(ask.approvers) if len(ask.approvers) > 1 else None,
        "Approved by": ", ".join(ask.approved_by),
        "Before the last message": ", ".join(ask.approved_before_message),
        "Waits for": " or ".join(ask.waiting_for) if ask.approved_by else None,
        "Escalates": ", ".join(f"to {each.role} at {local_time(each.at)}" for each in ask.escalation),
        "Standing": "`approve --standing` can approve later calls too" if ask.allows_standing else None,
        "Not by": ", ".join(ask.not_by),
        "Expires": f"{local_time(ask.expires_at)}, which counts as a rejection" if ask.expires_at else None,
        "User": ask.user,
        "Files": file_names(ask.files),
        "Queued": ask.queued and f"an answer ({ask.queued}) waits for a worker",
        "Sent": "; ".join(map(describe_signal, ask.queued_signals)),
        "Ignored": " ".join(f"{describe_signal(each)}. {one_line(each.reason)}" for each in ask.ignored),
    }
    screen.notes(notes)
    for basis in ask.evidence:
        screen.say(("Evidence: ", "dim"), f"{basis.id} {one_line(basis.tool)}, ", _age(basis), indent=2, hang=2)
    for message in ask.messages:
        who = one_line(message.by) if message.by else "The user"
        screen.say((f"{who} has written since, at {local_time(message.at)}:", "bold yellow"), indent=2)
        for line in message.text.splitlines():
            screen.say(screen.mark("│ "), line, indent=4, hang=2)


def _print_call(screen: Screen, title: str, call: Ask | AskedCall, *, says_undo: bool) -> None:
    facts = [f"{call.risk} risk"] if call.risk else []
    if says_undo:
        facts.append("can be undone" if call.undoable else "has no undo")
    style = "red" if call.risk == "high" else "dim"
    screen.say((title, "bold"), (f"  {', '.join(facts)}", style), indent=2, hang=2)
    values.print_arguments(screen, call.arguments, indent=4)
    for origin in call.origins:
        places = ", ".join(each.place + " (untrusted)" * each.untrusted for each in origin.seen)
        said = f"The value of `{origin.argument}` " + (f"appears in {places}" if places else "was not seen in the run")
        screen.say((one_line(said), "red" if origin.only_untrusted else "dim"), indent=4, hang=2)
        if origin.only_untrusted:
            screen.say(screen.mark("│ "), one_line(origin.seen[0].excerpt), indent=6, hang=2)
    if call.preview:
        screen.say(("Would change:", "dim"), indent=4)
        for line in call.preview.text.splitlines():
            screen.verbatim(screen.mark("│ "), line, indent=6)
        for line in call.preview.diff:
            screen.verbatim(screen.mark("│ "), (line, {"-": "red", "+": "green"}.get(line[:1], "")), indent=6)


def editable_arguments(ask: Ask) -> Arguments:
    """The arguments by the names that `--set` takes. In an ask for several calls, a name is like c2.amount."""
    return ask.arguments | {
        f"{call.call}.{name}": value for call in ask.calls for name, value in call.arguments.items()
    }


def as_changes(ask: Ask, edits: Arguments) -> dict[str, Any]:
    """The edits as keywords of `Client.approve`."""
    if not ask.calls:
        return {"arguments": edits or None}
    by_call: dict[str, Arguments] = {}
    for key, value in edits.items():
        call, _, name = key.partition(".")
        if not name:
            raise UsageError(
                f"This ask has several calls, so name the call too, as in {ask.calls[0].call}.{key}=VALUE."
            )
        by_call.setdefault(call, {})[name] = value
    return {"edits": by_call}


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
