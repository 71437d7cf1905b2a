"""The text of a notice. Each part is made one line, so that a goal or a result cannot fake another part."""

from datetime import UTC, datetime

from surefoot.core.base import truncate
from surefoot.core.entries import StoredAsk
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
    "run.halted": "has halted",
    "undo.failed": "could not undo a write",
}
# Zero-width joiners are not printable, but writing systems such as Persian need them.
_JOINERS = "\u200c\u200d"


def headline(delivery: Delivery) -> str:
    """The headline has no text from a user, a model or a tool."""
    notice, ask = delivery.notice, delivery.notice.ask
    what = _WAITS[ask.kind] if ask and notice.type == "ask.opened" else _EVENTS[notice.type]
    about = (f"{len(ask.calls)} calls" if ask.calls else ask.tool) if ask else notice.stop_reason
    return _line(f"{'Reminder: ' * bool(delivery.reminder)}{notice.agent} {what}{f': {about}' if about else ''}", 300)


def facts(delivery: Delivery) -> dict[str, str]:
    notice, ask = delivery.notice, delivery.notice.ask
    parts = {
        **(_of_ask(ask) if ask else {"What": notice.detail}),
        "Writes that stand": ", ".join(f"{each.call} {each.tool} ({each.state})" for each in notice.standing),
        "Goal": notice.goal,
        "Run": notice.run,
    }
    return {label: line for label, text in parts.items() if (line := _line(text, 2000))}


def _of_ask(ask: StoredAsk) -> dict[str, str]:
    whom = f"the role{'s' * (len(ask.roles) > 1)} {' and '.join(ask.roles)}" if ask.roles else "any approver"
    whom += "".join(f", or {role}" for _, role in ask.escalation[: ask.escalated])
    previews = {"Would change": ask.preview} | {f"{each.call} would change": each.preview for each in ask.calls}
    undo = "It can be undone." if ask.undoable else "It cannot be undone."
    return {
        "What": ask.prompt,
        **{f"About {each.call}": each.note for each in ask.calls},
        **{label: " | ".join(filter(None, [each.text, *each.diff])) for label, each in previews.items() if each},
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
    shown = (each if each.isprintable() or each in _JOINERS else "\ufffd" for each in " ".join(text.split()))
    return truncate("".join(shown), size)
