"""Servers, connections and workers for a recording, which leave nothing of this machine in it."""

import asyncio
import contextlib
import json
from datetime import timedelta
from unittest import mock

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client as Temporal

from surefoot import Client
from surefoot.server import embedded, namespace
from surefoot.server.connection import Connection
from surefoot.storage import payloads
from surefoot.storage.store import Store
from tests.engine.support import until

PATIENCE = 200


@contextlib.asynccontextmanager
async def server_in(home):
    try:
        # A closed run is deleted on a timer that is set when it closes, and a recording must outlive the usual one.
        with mock.patch.object(namespace, "RETENTION", timedelta(days=36500)):
            server = await asyncio.to_thread(embedded.up, home, scratch=True)
        # The SDK puts a stack, with this machine's paths, into each failure that it sends.
        with mock.patch("traceback.format_tb", return_value=[]):
            yield server
    finally:
        await asyncio.to_thread(embedded.down, home)


async def connected(server):
    """The default identity, which also names sticky queues, has the host's name in it."""
    store = Store.configured()
    converter = payloads.converter(store)
    temporal = await Temporal.connect(server.address, identity="recorder", data_converter=converter)
    described = await temporal.workflow_service.describe_namespace(
        DescribeNamespaceRequest(namespace=temporal.namespace)
    )
    store.namespace = described.namespace_info.id
    return Client(Connection(temporal, server.address, None, embedded=True))


def plain(view):
    return json.loads(view.model_dump_json())


class Stage:
    """Each method gives the run once it has ended or needs a person."""

    def __init__(self, client):
        self.client = client

    async def run(self, agent, id, goal="Do it", **request):
        return await self.wait(await self.client.start(agent, goal, id=id, by="support", **request))

    async def wait(self, run, asks=True):
        return await self.client.wait(run, timeout=PATIENCE, asks=asks)

    async def reply(self, run, signal, *arguments, **fields):
        """To its first open ask."""
        return await self.signal(run, signal, run.pending[0], *arguments, **fields)

    async def signal(self, run, signal, *arguments, by="finance-lead", **fields):
        await getattr(self.client, signal)(run, *arguments, by=by, **fields)
        return await self.wait(run)

    async def reaches(self, run, event):
        async with asyncio.timeout(PATIENCE), contextlib.aclosing(self.client.watch(run)) as events:
            async for each in events:
                if each["event"] == event:
                    return
        raise AssertionError(f"{run} closed with no {event!r}.")

    async def has(self, run, *events):
        missing = set(events) - {each["event"] for each in await self.client.trace(run)}
        assert not missing, f"The run has no {missing}."

    async def workflows(self, type):
        return [row async for row in self.client._temporal.list_workflows(f"WorkflowType = '{type}'")]

    async def until(self, condition):
        return await until(condition, PATIENCE)
