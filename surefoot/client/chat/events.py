"""The events of a chat, and the position that each event's id stands for."""

import re
from typing import Literal, NamedTuple, Self, TypeAlias

from surefoot.client.views import Message
from surefoot.core.base import Json, Record, truncate
from surefoot.core.chat import MessageKey
from surefoot.core.errors import SurefootError

WaitReason: TypeAlias = Literal["approval", "staff", "pause", "timer", "model", "worker"]
EndReason: TypeAlias = Literal["file", "limit", "cancelled", "other"]

_ID = re.compile(r"([\w-]{1,64})\.(\d{1,9})\.(\w{0,16})\.(\d{1,9})(?:\.(\w{0,12})(?:\.(\w{0,12}))?)?", re.ASCII)
_AWAITING_ID = re.compile(r"unread\.(\w{16})\.(\w{8})(?:\.(\w{0,12}))?", re.ASCII)


class ChatEvent(Record):
    """One thing that a customer may see. A turn's last event, and no other, is `waiting`, `question` or `done`."""

    type: Literal["history", "text", "reset", "tool", "waiting", "question", "done"]
    id: str
    """Pass it as `after=` to get the events that follow this one, in any process."""
    text: str = ""
    """For `text`, the next piece of `message`. For `question`, the question. For `done`, the whole answer."""
    message: str | None = None
    """Names one message of the agent's. `text` adds to it, and `reset` takes back all of its text so far."""
    tool: str | None = None
    call: str | None = None
    state: Literal["running", "done", "failed", "cancelled"] | None = None
    """For `tool`. A call that was rejected or withdrawn is `cancelled`. A cached call is never `running`."""
    reason: WaitReason | EndReason | None = None
    """For `waiting`: what the run waits for. For `done`: why there is no answer."""
    unanswered: bool = False
    """For `waiting`: the customer has written since the waiting calls were proposed, and has had no reply to that."""
    ask: str | None = None
    """The id of the question, or of the approval that the run waits for."""
    status: Literal["ok", "stopped", "failed"] | None = None
    """For `done`."""
    answer: Json = None
    """For `done`, if the agent has an output type."""
    messages: list[Message] = []
    """For `history`: the chat up to the customer's newest message. The events of that message's turn follow."""


class Cursor(NamedTuple):
    """How far a customer has read. It is enough to go on with no repeated or missing text."""

    execution: str = ""
    entry: int = 0
    """The index, in that execution's journal, of the last entry whose events have all been given."""
    message: str = ""
    length: int = 0
    text_digest: str = ""
    """With `length`, what the customer has of the newest message."""
    ending: str = ""
    """If the event ended a turn, a digest of its cause, so that the same cause does not end the turn again."""
    awaited: MessageKey | None = None
    """Set in place of a position while the turn's message has no entry yet. The cursor is then before that message."""

    @classmethod
    def of(cls, id: str) -> Self:
        if isinstance(id, str) and (found := _AWAITING_ID.fullmatch(id)):
            key, content, ending = found.groups("")
            return cls(awaited=MessageKey(key, content), ending=ending)
        if isinstance(id, str) and (found := _ID.fullmatch(id)):
            execution, entry, message, length, text_digest, ending = found.groups("")
            return cls(execution, int(entry), message, int(length), text_digest, ending)
        raise not_an_event(id)

    @property
    def id(self) -> str:
        place = f"{self.execution}.{self.entry}.{self.message}.{self.length}.{self.text_digest}"
        if self.awaited:
            place = f"unread.{self.awaited.key}.{self.awaited.content}"
        # A person who copies an id would take a final dot for punctuation, and leave it out.
        return f"{place}.{self.ending}".rstrip(".")


def not_an_event(id: str) -> SurefootError:
    return SurefootError(
        f"{truncate(str(id), 100)!r} is not the id of an event of this chat. Pass the `id` of the last event that you "
        "got, or leave it out to get the newest turn from its beginning."
    )
