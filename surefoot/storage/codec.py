"""Encrypts Temporal's payloads. Plain ones pass, so older histories and signals from the Temporal CLI still count."""

import re
from collections.abc import Iterator, Sequence

from google.protobuf.message import Message
from temporalio.api.common.v1 import Payload
from temporalio.api.history.v1 import HistoryEvent
from temporalio.converter import PayloadCodec

from surefoot.storage.keys import Keys

# Not the "binary/encrypted" of Temporal's samples, which a team's own codec may be using in the same namespace.
_ENCODING = b"binary/surefoot-encrypted"
_KEY_ID = re.compile(rb"encryption-key-id\x12\x08([0-9a-f]{8})")


class Codec(PayloadCodec):
    """Needed with no keys too: a run would take an encrypted input for a malformed one, and fail."""

    def __init__(self, keys: Keys) -> None:
        self.keys = keys

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [self._sealed(payload) for payload in payloads] if self.keys else list(payloads)

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [self.opened(payload) for payload in payloads]

    def opened(self, payload: Payload) -> Payload:
        if payload.metadata.get("encoding") == _ENCODING:
            return Payload.FromString(self.keys.open(payload.data))
        return payload

    def decrypt(self, message: Message) -> None:
        """Open every payload of a history or any other message, in place."""
        for payload in _payloads_in(message):
            payload.CopyFrom(self.opened(payload))

    def require_keys(self, events: Sequence[HistoryEvent]) -> None:
        """Name a missing key before a replay does, which would bury it in a traceback."""
        known = {each.encode() for each in self.keys.ids}
        for event in events:
            # A replay never reads why a task failed, and the worker that failed it may have had any key.
            unread = event.HasField("workflow_task_failed_event_attributes")
            if not unread and set(_KEY_ID.findall(event.SerializeToString())) - known:
                for payload in _payloads_in(event):
                    self.opened(payload)

    def _sealed(self, payload: Payload) -> Payload:
        metadata = {"encoding": _ENCODING, "encryption-key-id": self.keys.ids[0].encode()}
        return Payload(metadata=metadata, data=self.keys.seal(payload.SerializeToString()))


def _payloads_in(message: Message) -> Iterator[Payload]:
    if isinstance(message, Payload):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type is None:
            continue
        if field.message_type.GetOptions().map_entry:
            value = value.values()
        for each in [value] if isinstance(value, Message) else value:
            if isinstance(each, Message):
                yield from _payloads_in(each)
