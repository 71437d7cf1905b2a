"""Encrypts Temporal's payloads. Unencrypted ones are accepted too, for older histories and the Temporal CLI."""

import re
from collections.abc import Iterator, Sequence

from google.protobuf.message import Message
from temporalio.api.common.v1 import Payload
from temporalio.api.history.v1 import HistoryEvent
from temporalio.converter import PayloadCodec

from surefoot.storage.keys import Keys

# Temporal's samples use "binary/encrypted", which a user's own codec may be using in the same namespace.
_ENCODING = b"binary/surefoot-encrypted"
_KEY_ID = re.compile(rb"encryption-key-id\x12\x08([0-9a-f]{8})")


class Codec(PayloadCodec):
    """Installed even with no keys. Without it, a run would treat an encrypted input as malformed, and fail."""

    def __init__(self, keys: Keys) -> None:
        self.keys = keys

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [self._encrypted(payload) for payload in payloads] if self.keys else list(payloads)

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [self._decrypted(payload) for payload in payloads]

    def _decrypted(self, payload: Payload) -> Payload:
        if payload.metadata.get("encoding") == _ENCODING:
            return Payload.FromString(self.keys.decrypt(payload.data))
        return payload

    def decrypt(self, message: Message) -> None:
        """Decrypt every payload of a history or any other message, in place."""
        for payload in payloads_in(message):
            payload.CopyFrom(self._decrypted(payload))

    def require_keys(self, events: Sequence[HistoryEvent]) -> None:
        """Raise a clear error for a missing key now. During a replay, the error would be hidden in a traceback."""
        known = {each.encode() for each in self.keys.ids}
        for event in events:
            # Skip failed tasks: a replay never decodes them, and the worker that failed may have had any key.
            unread = event.HasField("workflow_task_failed_event_attributes")
            if not unread and set(_KEY_ID.findall(event.SerializeToString())) - known:
                for payload in payloads_in(event):
                    self._decrypted(payload)

    def _encrypted(self, payload: Payload) -> Payload:
        metadata = {"encoding": _ENCODING, "encryption-key-id": self.keys.ids[0].encode()}
        return Payload(metadata=metadata, data=self.keys.encrypt(payload.SerializeToString()))


def payloads_in(message: Message) -> Iterator[Payload]:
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
                yield from payloads_in(each)
