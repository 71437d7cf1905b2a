"""Two codecs in one history: Surefoot's for a child run's request and result, and the user's for everything else."""

import dataclasses
import itertools
import re
from collections.abc import Sequence

from temporalio.api.common.v1 import Payload
from temporalio.converter import DataConverter, PayloadCodec, SerializationContext, WithSerializationContext

from surefoot.core.names import PAYLOAD_MARKER
from surefoot.storage.payloads import converter
from surefoot.storage.store import Store

# Any worker may have served the run, so an unencrypted result has no marker. It is recognised by its first two fields.
_ENDING = re.compile(rb'\{"status":"(ok|stopped|failed)","stop_reason":')


def ours() -> DataConverter:
    return converter(Store.configured())


def with_surefoot_codec(theirs: DataConverter) -> DataConverter:
    return dataclasses.replace(theirs, payload_codec=_RoutingCodec(ours().payload_codec, theirs.payload_codec))


class _RoutingCodec(PayloadCodec, WithSerializationContext):
    def __init__(self, ours: PayloadCodec | None, theirs: PayloadCodec | None) -> None:
        self._ours = ours
        self._theirs = theirs

    def with_context(self, context: SerializationContext) -> "_RoutingCodec":
        ours, theirs = (
            codec.with_context(context) if isinstance(codec, WithSerializationContext) else codec
            for codec in (self._ours, self._theirs)
        )
        return _RoutingCodec(ours, theirs)

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        encoded: list[Payload] = []
        # Keep consecutive payloads together, because a codec may combine several payloads into one.
        for mine, group in itertools.groupby(payloads, lambda payload: PAYLOAD_MARKER in payload.metadata):
            codec, batch = self._ours if mine else self._theirs, list(group)
            encoded += await codec.encode(batch) if codec else batch
        return encoded

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        decoded: list[Payload] = []
        for mine, group in itertools.groupby(payloads, _is_ours):
            codec, batch = self._ours if mine else self._theirs, list(group)
            decoded += await codec.decode(batch) if codec else batch
        return decoded


def _is_ours(payload: Payload) -> bool:
    encoding = payload.metadata.get("encoding", b"")
    is_marked = b"surefoot" in encoding or PAYLOAD_MARKER in payload.metadata
    return is_marked or (encoding == b"json/plain" and _ENDING.match(payload.data) is not None)
