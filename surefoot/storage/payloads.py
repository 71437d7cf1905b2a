"""Converts values to Temporal payloads: JSON, encrypted if there is a key, and moved to the store if too large."""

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
from surefoot.storage.failures import EncryptingFailureConverter, FailureConverter
from surefoot.storage.store import Store

# Temporal refuses a payload of 2 MiB. Only the checkpoint of a run with very many effects gets this far.
_ASIDE_BYTES = 1_500_000
_STORED_ENCODING = b"json/surefoot-stored"
_ENCODINGS = tuple(PydanticPayloadConverter().converters.values())


def converter(store: Store) -> DataConverter:
    return _Converter(
        payload_converter_class=_JsonConverter,
        payload_codec=_Storing(store),
        failure_converter_class=EncryptingFailureConverter if store.keys else FailureConverter,
    )


def for_replay(given: DataConverter) -> DataConverter:
    """A converter that stores nothing. A replay encodes its commands again, which must not add to the store."""
    codec = given.payload_codec
    return dataclasses.replace(given, payload_codec=_ReplayCodec(codec.store)) if isinstance(codec, _Storing) else given


def stored_name(payload: Payload) -> str | None:
    """The name in the store of the payload that this decrypted one stands for, if it stands for one."""
    return json.loads(payload.data)["stored_payload"] if payload.metadata.get("encoding") == _STORED_ENCODING else None


def store_of(temporal: Temporal) -> Store:
    """The store that this connection uses. In a test, that is not the store that the settings name."""
    codec = temporal.data_converter.payload_codec
    return codec.store if isinstance(codec, _Storing) else Store.configured()


async def open_store_of(temporal: Temporal) -> Store:
    """The connection's store, ready for a worker."""
    store = store_of(temporal)
    store.namespace = await namespace_of(temporal)
    await asyncio.to_thread(store.open)
    return store


async def namespace_of(temporal: Temporal) -> str:
    """The id of the connection's namespace."""
    store = store_of(temporal)
    if not store.namespace:
        request = DescribeNamespaceRequest(namespace=temporal.namespace)
        store.namespace = (await temporal.workflow_service.describe_namespace(request, retry=True)).namespace_info.id
    return store.namespace


class _Converter(DataConverter):
    def with_context(self, context: SerializationContext) -> Self:
        """No part of this converter uses a context. Returning `self` spares the SDK a check for each payload."""
        return self


class _JsonConverter(CompositePayloadConverter):
    """Shares pydantic's type adapters, because the SDK makes several new converters for each workflow task."""

    def __init__(self) -> None:
        super().__init__(*_ENCODINGS)


class _Storing(Codec):
    """Stores large payloads. The SDK's external storage has an experimental format, and walks each task twice more."""

    def __init__(self, store: Store) -> None:
        super().__init__(store.keys)
        self.store = store

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return await super().encode(
            [payload if payload.ByteSize() < _ASIDE_BYTES else await self._stored(payload) for payload in payloads]
        )

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [await self._fetched(payload) for payload in await super().decode(payloads)]

    async def _stored(self, payload: Payload) -> Payload:
        name = await asyncio.to_thread(self.store.publish, payload.SerializeToString(deterministic=True))
        return Payload(metadata={"encoding": _STORED_ENCODING}, data=json.dumps({"stored_payload": name}).encode())

    async def _fetched(self, payload: Payload) -> Payload:
        name = stored_name(payload)
        return payload if name is None else Payload.FromString(await asyncio.to_thread(self.store.get, name))


class _ReplayCodec(_Storing):
    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return list(payloads)
