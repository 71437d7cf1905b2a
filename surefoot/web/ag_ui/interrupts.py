"""A chat's questions and waits as AG-UI interrupts, and what the answer to each one does."""

import base64
from typing import Literal, Self

from ag_ui import core as ag
from pydantic import Field, StrictBool

from surefoot.client.answers import ask_status
from surefoot.client.client import internals
from surefoot.client.views import Ask
from surefoot.core import signals
from surefoot.core.base import Arguments, Record
from surefoot.core.errors import SurefootError
from surefoot.web import bodies
from surefoot.web.callers import Caller
from surefoot.web.chats import Chat
from surefoot.web.errors import ApiError
from surefoot.web.signal_routes import answer_ask

_CANCEL = "Resume it as `cancelled` to go on."


class InterruptId(Record):
    """An interrupt's id holds all that is needed to resume it, so that any server can. It grants no right."""

    kind: Literal["question", "approval", "wait"]
    after: str
    """The id of the event that ended the turn."""
    message: str
    """The id of the user's newest message at that time."""
    count: int = 1
    """How many interrupts were sent together."""
    ask: str = ""
    run: str = ""
    """The run that the ask belongs to, which may be a sub-agent's."""
    seen: int = 0
    """How many of the user's messages the ask had."""

    @classmethod
    def of(cls, id: str) -> Self:
        try:
            return cls.model_validate_json(base64.urlsafe_b64decode(id))
        except ValueError:
            raise SurefootError(f"This thread has no interrupt {id[:80]!r}. Use the id that you were sent.") from None

    def __str__(self) -> str:
        return base64.urlsafe_b64encode(self.model_dump_json(exclude_defaults=True).encode()).decode()


class Approval(bodies.Body):
    approved: StrictBool
    edited: Arguments | None = Field(None, alias="editedArgs")
    """Replaces all of the call's arguments."""
    reason: str | None = None


async def answerable_approvals(chat: Chat) -> list[Ask]:
    """The open approvals that the caller may give. A customer gets none, and so sees no argument and no approver."""
    if "approve" not in chat.caller.rights:
        return []
    pending = (await chat.client.show(chat.id)).pending
    return [ask for ask in pending if ask.kind == "approval" and not ask.queued and _may_approve(chat.caller, ask)]


def approval_interrupt(ask: Ask, id: InterruptId, *, is_own_call: bool) -> ag.Interrupt:
    details = {"kind": "approval", "ask": ask.id, "run": ask.run, "seen": len(ask.messages)}
    return ag.Interrupt(
        id=str(id.model_copy(update=details)),
        reason="tool_call" if is_own_call else "confirmation",
        message=ask.prompt,
        tool_call_id=ask.call if is_own_call else None,
        response_schema=Approval.model_json_schema(),
        expires_at=ask.expires_at.isoformat() if ask.expires_at else None,
    )


def read_resume(entries: list[ag.ResumeEntry]) -> list[tuple[InterruptId, Approval | str | None]]:
    """Each interrupt with its answer, which is None if it was cancelled. All are checked before any takes effect."""
    found = {each.interrupt_id: (InterruptId.of(each.interrupt_id), each) for each in entries}.values()
    if any(id.count != len(found) for id, _ in found):
        raise SurefootError("The resume must have exactly one entry for each interrupt of the last run.")
    return [(id, None if each.status == "cancelled" else _answer(id, each.payload)) for id, each in found]


async def decide(chat: Chat, id: InterruptId, approval: Approval | None) -> None:
    """A cancelled approval is rejected. This is safe to repeat."""
    chat.caller.need("approve", "answer an approval")
    is_approved = bool(approval and approval.approved)
    ask = next((ask for ask in (await chat.client.show(chat.id)).pending if ask.id == id.ask), None)
    if ask is None:
        answer = approval and ask_status(await internals(chat.client).read(id.run), id.ask).answer
        if approval and not (answer and answer.verdict == ("approved" if is_approved else "rejected")):
            raise SurefootError(f"The approval has ended as {answer.verdict if answer else 'withdrawn'}. {_CANCEL}")
    elif not (ask.queued or (is_approved and chat.caller.name in ask.approved_by)):
        kind: type[signals.AskResponse] = signals.Reject
        body: bodies.Body = bodies.Reject(reason=approval.reason if approval else None)
        if approval and is_approved:
            kind = signals.Approve
            body = bodies.Approve(arguments=_edits(ask, approval.edited), seen=id.seen, reason=approval.reason)
        if (receipt := await answer_ask(chat.client, chat.caller, chat.id, ask.id, kind, body)).status == "ignored":
            raise SurefootError(receipt.reason)


def _answer(id: InterruptId, payload: object) -> Approval | str | None:
    if id.kind == "approval":
        return Approval.model_validate(payload)
    if id.kind == "question":
        if not (isinstance(payload, str) and payload.strip()):
            raise SurefootError("The payload for a question must be the answer, as text.")
        return payload
    if payload not in (None, {}):
        raise SurefootError("This interrupt only waits, and this caller cannot decide it. Resume it with no payload.")
    return None


def _edits(ask: Ask, edited: Arguments | None) -> Arguments | None:
    """Only what has changed, because the caller was shown a secret argument masked."""
    if edited is None:
        return None
    if missing := sorted(ask.arguments.keys() - edited.keys()):
        raise SurefootError(f"editedArgs replaces all of the arguments, and it lacks {missing[0]!r}. Add it.")
    return {name: value for name, value in edited.items() if (name, value) not in ask.arguments.items()} or None


def _may_approve(caller: Caller, ask: Ask) -> bool:
    try:
        caller.need_to_answer(ask, approving=True)
    except ApiError:
        return False
    return caller.name not in ask.approved_by
