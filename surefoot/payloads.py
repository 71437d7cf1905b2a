"""How values become Temporal payloads: pydantic's JSON, with those too large for history kept in the store."""

import asyncio
import dataclasses
from collections.abc import Sequence

from temporalio.api.common.v1 import Payload
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.converter import DataConverter, ExternalStorage, StorageDriver, StorageDriverClaim

from surefoot.store import Store

# Temporal refuses a payload of 2 MiB. Only the checkpoint of a run with very many effects gets this far.
_ASIDE_BYTES = 1_500_000


def converter(store: Store) -> DataConverter:
    storage = ExternalStorage(drivers=[_Driver(store)], payload_size_threshold=_ASIDE_BYTES)
    return dataclasses.replace(pydantic_data_converter, external_storage=storage)


class _Driver(StorageDriver):
    def __init__(self, store: Store) -> None:
        self._store = store

    def name(self) -> str:
        return "surefoot"

    async def store(self, context: object, payloads: Sequence[Payload]) -> list[StorageDriverClaim]:
        names = [await asyncio.to_thread(self._store.put, payload.SerializeToString()) for payload in payloads]
        return [StorageDriverClaim(claim_data={"digest": name}) for name in names]

    async def retrieve(self, context: object, claims: Sequence[StorageDriverClaim]) -> list[Payload]:
        stored = [await asyncio.to_thread(self._store.get, claim.claim_data["digest"]) for claim in claims]
        return [Payload.FromString(data) for data in stored]
