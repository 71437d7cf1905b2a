"""How values become Temporal payloads: pydantic's JSON, encrypted if there is a key, and stored aside if too large."""

import asyncio
import dataclasses
import json
from collections.abc import Sequence
from typing import Self

from temporalio.api.common.v1 import Payload
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client as Temporal
from temporalio.contrib.pydantic import PydanticPayloadConverter
from temporalio.converter import CompositePayloadConverter, DataConverter, SerializationContext

from surefoot.storage.codec import Codec
from surefoot.storage.failures import EncryptedFailures, Failures
from surefoot.storage.store import Store

# Temporal refuses a payload of 2 MiB. Only the checkpoint of a run with very many effects gets this far.
_ASIDE_BYTES = 1_500_000
_ASIDE = b"json/surefoot-stored"
_ENCODINGS = tuple(PydanticPayloadConverter().converters.values())


def converter(store: Store) -> DataConverter:
    return _Converter(
        payload_converter_class=_Json,
        payload_codec=_Storing(store),
        failure_converter_class=EncryptedFailures if store.keys else Failures,
    )


def for_replay(given: DataConverter) -> DataConverter:
    """A replay encodes its commands again, and then drops them. They must not be left in the store."""
    codec = given.payload_codec
    return dataclasses.replace(given, payload_codec=_Reading(codec.store)) if isinstance(codec, _Storing) else given


def store_of(temporal: Temporal) -> Store:
    """The one that this connection uses, which in a test is not the one that the settings name."""
    codec = temporal.data_converter.payload_codec
    return codec.store if isinstance(codec, _Storing) else Store.configured()


async def open_store_of(temporal: Temporal) -> Store:
    """The connection's store, ready for a worker."""
    store = store_of(temporal)
    if not store.namespace:
        request = DescribeNamespaceRequest(namespace=temporal.namespace)
        store.namespace = (await temporal.workflow_service.describe_namespace(request, retry=True)).namespace_info.id
    await asyncio.to_thread(store.open)
    return store


class _Converter(DataConverter):
    def with_context(self, context: SerializationContext) -> Self:
        """No part of it takes a context, and the SDK would find that out again for each payload."""
        return self


class _Json(CompositePayloadConverter):
    """The SDK makes a converter for each run, and several for each workflow task. These share their type adapters."""

    def __init__(self) -> None:
        super().__init__(*_ENCODINGS)


class _Storing(Codec):
    """In place of the SDK's external storage, whose format is experimental and which walks each task twice more."""

    def __init__(self, store: Store) -> None:
        super().__init__(store.keys)
        self.store = store

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return await super().encode(
            [payload if payload.ByteSize() < _ASIDE_BYTES else await self._stowed(payload) for payload in payloads]
        )

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [await self._fetched(payload) for payload in await super().decode(payloads)]

    async def _stowed(self, payload: Payload) -> Payload:
        name = await asyncio.to_thread(self.store.publish, payload.SerializeToString(deterministic=True))
        return Payload(metadata={"encoding": _ASIDE}, data=json.dumps({"stored_payload": name}).encode())

    async def _fetched(self, payload: Payload) -> Payload:
        if payload.metadata.get("encoding") != _ASIDE:
            return payload
        return Payload.FromString(await asyncio.to_thread(self.store.get, json.loads(payload.data)["stored_payload"]))


class _Reading(_Storing):
    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return list(payloads)
