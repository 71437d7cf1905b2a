"""What a chat's client, workflow and worker agree on: the keys of messages, and the draft of a reply."""

import re
from typing import NamedTuple, Self

from surefoot.core import entries as e
from surefoot.core.agent_spec import Timing
from surefoot.core.base import Json, Record, digest
from surefoot.core.state import State

MAX_KEYS = 100
"""A run remembers the keys of this many messages, so that its checkpoint does not grow with them."""
STREAM_TIMEOUTS = 4
"""A reply that keeps arriving may take this many times the timeout of a model call."""

_TOKEN = re.compile(r"chat:(\w{16}):(\w{8})")


class MessageKey(NamedTuple):
    """Digests of a message's key and of its content. They travel as the token of the request or of the signal."""

    key: str
    content: str

    @classmethod
    def of(cls, key: str, *content: Json) -> Self:
        return cls(digest(key)[:16], digest(*content)[:8])

    @classmethod
    def in_token(cls, token: str | None) -> Self | None:
        found = _TOKEN.fullmatch(token or "")
        return cls(*found.groups()) if found else None

    @classmethod
    def in_entry(cls, entry: e.Entry) -> Self | None:
        if isinstance(entry, e.Requested):
            return cls.in_token(entry.request.chat)
        return cls.in_token(entry.token) if isinstance(entry, e.Messaged | e.Answered) else None

    @property
    def token(self) -> str:
        return f"chat:{self.key}:{self.content}"


def remember_key(state: State, entry: e.Entry) -> None:
    if found := MessageKey.in_entry(entry):
        state.chat_keys = dict([*state.chat_keys.items(), found][-MAX_KEYS:])


def deciding_timing(state: State) -> Timing:
    """The server's limit for a decision. In a chat, the agent's own timeout limits each gap in the stream."""
    timing = state.agent_spec.deciding
    return timing.model_copy(update={"timeout": timing.timeout * STREAM_TIMEOUTS}) if state.chat_keys else timing


class Draft(Record):
    """The text that a model has written so far, for a decision that is not in the journal yet."""

    step: int
    said: int
    """How many things the user had said. A cancelled turn leaves its step's number to the next turn."""
    text: str = ""

    @classmethod
    def for_next_step(cls, state: State) -> Self:
        return cls(step=state.spent.steps + 1, said=len(state.said))
