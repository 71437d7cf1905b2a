"""How values become Temporal payloads: pydantic's JSON, encrypted if there is a key, and stored aside if too large."""

import asyncio
import dataclasses
from collections.abc import Sequence

from temporalio.api.common.v1 import Payload
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client as Temporal
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.converter import DataConverter, ExternalStorage, StorageDriver, StorageDriverClaim

from surefoot.storage.codec import Codec
from surefoot.storage.failures import EncryptedFailures, Failures
from surefoot.store import Store

# Temporal refuses a payload of 2 MiB. Only the checkpoint of a run with very many effects gets this far.
_ASIDE_BYTES = 1_500_000


def converter(store: Store) -> DataConverter:
    return dataclasses.replace(
        pydantic_data_converter,
        payload_codec=Codec(store.keys),
        failure_converter_class=EncryptedFailures if store.keys else Failures,
        external_storage=ExternalStorage(drivers=[_Driver(store)], payload_size_threshold=_ASIDE_BYTES),
    )


def for_replay(given: DataConverter) -> DataConverter:
    """A replay encodes its commands again, and then drops them. They must not be left in the store."""
    if given.external_storage is None:
        return given
    storage = dataclasses.replace(given.external_storage, driver_selector=lambda context, payload: None)
    return dataclasses.replace(given, external_storage=storage)


def store_of(temporal: Temporal) -> Store:
    """The one that this connection uses, which in a test is not the one that the settings name."""
    storage = temporal.data_converter.external_storage
    ours = [driver.results for driver in (storage.drivers if storage else ()) if isinstance(driver, _Driver)]
    return ours[0] if ours else Store.configured()


async def open_store_of(temporal: Temporal) -> Store:
    """The connection's store, ready for a worker."""
    store = store_of(temporal)
    if not store.namespace:
        request = DescribeNamespaceRequest(namespace=temporal.namespace)
        store.namespace = (await temporal.workflow_service.describe_namespace(request, retry=True)).namespace_info.id
    await asyncio.to_thread(store.open)
    return store


class _Driver(StorageDriver):
    def __init__(self, store: Store) -> None:
        self.results = store

    def name(self) -> str:
        return "surefoot"

    async def store(self, context: object, payloads: Sequence[Payload]) -> list[StorageDriverClaim]:
        # The store encrypts for itself. As ciphertext, a checkpoint would get a new name at each attempt.
        plain = [Codec(self.results.keys).opened(payload).SerializeToString(deterministic=True) for payload in payloads]
        names = [await asyncio.to_thread(self.results.publish, data) for data in plain]
        return [StorageDriverClaim(claim_data={"digest": name}) for name in names]

    async def retrieve(self, context: object, claims: Sequence[StorageDriverClaim]) -> list[Payload]:
        stored = [await asyncio.to_thread(self.results.get, claim.claim_data["digest"]) for claim in claims]
        return [Payload.FromString(data) for data in stored]
