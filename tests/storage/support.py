import base64
import contextlib
import os
import uuid
from unittest import mock

import psycopg
from temporalio.api.workflowservice.v1 import RegisterNamespaceRequest
from temporalio.client import Client as Temporal
from temporalio.service import RPCError

from surefoot.cli import main
from surefoot.server.connection import connect
from surefoot.storage.keys import Keys
from tests.engine.support import until
from tests.processes import Done

KEYS = "SUREFOOT_ENCRYPTION_KEYS"
OLD, NEW = (base64.b64encode(bytes([n]) * 32).decode() for n in (1, 251))


def id_of(key):
    return Keys([base64.b64decode(key)]).ids[0]


async def connected(server, **settings):
    """As a process with these settings would be."""
    with mock.patch.dict(os.environ, {"TEMPORAL_ADDRESS": server.address} | {k: str(v) for k, v in settings.items()}):
        return await connect()


async def new_namespace(server):
    name, temporal = f"n{uuid.uuid4().hex[:8]}", await Temporal.connect(server.address)
    request = RegisterNamespaceRequest(namespace=name, workflow_execution_retention_period={"seconds": 86400})
    await temporal.workflow_service.register_namespace(request)

    async def known():
        with contextlib.suppress(RPCError):
            return await (await Temporal.connect(server.address, namespace=name)).count_workflows()

    await until(known)
    return name


def sql(url, statement, *values):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement, values or None)
        return cursor.fetchall() if cursor.description else None


def command(capsys, *arguments, code=0):
    """The command line, in this process."""
    capsys.readouterr()
    try:
        main(list(map(str, arguments)))
    except SystemExit as exited:
        return Done(exited.code, *capsys.readouterr()).expect(code)
    raise AssertionError


async def listed(client, *runs):
    """Visibility lags."""

    async def shown():
        return {run.id for run in runs} <= {row.id for row in await client.list(limit=None)}

    await until(shown)
