"""The text of a notice. A part is one line, or has its later lines marked, so that no text can fake another part."""

from datetime import UTC, datetime

from surefoot.core.asks import Preview, StoredAsk
from surefoot.core.base import truncate
from surefoot.core.notices import Delivery

_WAITS = {
    "approval": "needs an approval",
    "question": "has a question",
    "resolution": "needs to be told what happened",
    "blocked": "is blocked",
}
_EVENTS = {
    "ask.escalated": "still needs an approval",
    "ask.expired": "was not answered in time",
    "ask.withdrawn": "no longer needs an answer",
    "run.halted": "has halted",
    "undo.failed": "could not undo a write",
}
# Zero-width joiners are not printable, but writing systems such as Persian need them.
_JOINERS = "\u200c\u200d"


def headline(delivery: Delivery) -> str:
    """The headline has no text from a user, a model or a tool."""
    notice, ask = delivery.notice, delivery.notice.ask
    what = _WAITS[ask.kind] if ask and notice.type == "ask.opened" else _EVENTS[notice.type]
    about = (
        (f"{len(ask.calls) + notice.calls_left_out} calls" if ask.calls else ask.tool) if ask else notice.stop_reason
    )
    return _line(f"{'Reminder: ' * bool(delivery.reminder)}{notice.agent} {what}{f': {about}' if about else ''}", 300)


def facts(delivery: Delivery) -> dict[str, str]:
    notice, ask = delivery.notice, delivery.notice.ask
    parts = {
        **(_of_ask(ask, notice.calls_left_out) if ask else {"What": notice.detail}),
        "Withdrawn, in the model's words": notice.detail if notice.type == "ask.withdrawn" else "",
        "Writes in effect": ", ".join(f"{each.call} {each.tool} ({each.state})" for each in notice.standing),
        "Goal": notice.goal,
        "Run": notice.run,
    }
    lines = {label: _line(text, 2000) for label, text in parts.items()}
    for label, preview in _previews(ask) if ask else ():
        lines[label] = truncate("\n| ".join([f"{lines[label]} It would change:".strip(), *_lines_of(preview)]), 2900)
    return {label: line for label, line in lines.items() if line}


def _previews(ask: StoredAsk) -> list[tuple[str, Preview]]:
    """Each preview goes under its call's label, because a Slack message can have only 50 blocks."""
    previews = {"What": ask.preview} | {f"{each.call} {each.tool}": each.preview for each in ask.calls}
    return [(label, preview) for label, preview in previews.items() if preview]


def _lines_of(preview: Preview) -> list[str]:
    return [_printable(line.expandtabs(4)) for line in (*preview.text.splitlines(), *preview.diff)]


def _of_ask(ask: StoredAsk, calls_left_out: int) -> dict[str, str]:
    whom = f"the role{'s' * (len(ask.roles) > 1)} {' and '.join(ask.roles)}" if ask.roles else "any approver"
    whom += "".join(f", or {role}" for _, role in ask.escalation[: ask.escalated])
    undo = "It can be undone." if ask.undoable else "It cannot be undone."
    return {
        "What": ask.prompt,
        **{f"{each.call} {each.tool}": each.note for each in ask.calls},
        "Not shown here": f"the last {calls_left_out} of its calls" if calls_left_out else "",
        "The model's reason": ask.reason,
        "Risk": f"{ask.risk}. {undo}" if ask.risk and ask.kind == "approval" else "",
        "For": whom + (f", but not {' or '.join(ask.not_by)}" if ask.not_by else ""),
        "Approved so far by": ", ".join(each.by or "" for each in ask.signatures),
        "Since": _when(ask.opened_at),
        "Until": "it is answered" if ask.expires_at is None else f"{_when(ask.expires_at)}, when it counts as rejected",
    }


def _when(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%d %H:%M UTC")


def _line(text: str, size: int) -> str:
    return truncate(_printable(" ".join(text.split())), size)


def _printable(text: str) -> str:
    return "".join(each if each.isprintable() or each in _JOINERS else "\ufffd" for each in text)
