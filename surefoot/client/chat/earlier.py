"""The messages that come before a chat's newest turn, as the customer saw them. It does no I/O."""

from datetime import UTC, datetime

from surefoot.client.chat.events import ChatEvent
from surefoot.client.chat.transcript import Transcript
from surefoot.client.reader import PlacedEntry
from surefoot.client.views import Message, file_views, utc_time
from surefoot.core import entries as e
from surefoot.core.base import Json
from surefoot.core.chat import MessageKey
from surefoot.core.masking import Mask
from surefoot.core.model import Attachment
from surefoot.core.signals import Send, Signal


class EarlierMessages:
    """The agent's messages are built from the chat's own events, so they hold nothing that an event would not."""

    def __init__(self, mask: Mask) -> None:
        self._mask = mask
        self._transcript = Transcript(lambda _: True, every_turn=True)
        self._messages: dict[object, Message] = {}

    def read(self, placed: PlacedEntry) -> None:
        entry, at = placed.entry, utc_time(placed.entry.at)
        for event in self._transcript.read(placed):
            if event.type == "text":
                known = self._messages.get(event.message)
                self._add_agents(event.message, f"{known.content if known else ''}{event.text}", at)
            elif event.type == "reset":
                self._messages.pop(event.message, None)
            elif event.answer is not None:
                self._add_agents(event.id, event.answer, at)
        if isinstance(entry, e.Asked) and entry.ask.kind == "question":
            self._add_agents(entry.ask.id, self._mask.text(entry.ask.prompt), at)
        # Staff can also start a run, write to it or answer its question. Only the customer's messages have a key.
        elif key := MessageKey.in_entry(entry):
            if isinstance(entry, e.Requested):
                self._add_users(key, entry.request.goal, entry.request.files, at)
            elif isinstance(entry, e.Messaged | e.Answered):
                self._add_users(key, entry.text, entry.files, at)

    def finish(self, queued: list[Signal], following: list[ChatEvent]) -> list[Message]:
        """With the messages that no worker has read, and without a question that the `following` events ask."""
        for each in queued:
            if isinstance(each, Send) and (key := MessageKey.in_token(each.token)):
                self._add_users(key, each.text, each.files, each.at or datetime.now(UTC))
        asked = {event.ask for event in following if event.type == "question"}
        return [message for id, message in self._messages.items() if id not in asked]

    def _add_agents(self, id: object, content: Json, at: datetime) -> None:
        self._messages[id] = Message(role="agent", content=content, at=at)

    def _add_users(self, key: MessageKey, text: str, files: list[Attachment], at: datetime) -> None:
        message = Message(role="user", content=self._mask.text(text), at=at, files=file_views(files))
        self._messages.setdefault(key.key, message)
