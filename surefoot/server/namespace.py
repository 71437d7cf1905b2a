"""What the embedded server's namespace needs before its first run."""

import asyncio
from datetime import timedelta

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest, UpdateNamespaceRequest
from temporalio.service import ConnectConfig, RPCError, ServiceClient

NAME = "default"
RETENTION = timedelta(days=3650)
ANSWER_SECONDS = 10.0


async def prepare(address: str) -> bool:
    """Make sure that closed runs are kept. False if the server does not answer yet."""
    try:
        async with asyncio.timeout(ANSWER_SECONDS):
            service = (await ServiceClient.connect(ConnectConfig(address))).workflow_service
            found = await service.describe_namespace(DescribeNamespaceRequest(namespace=NAME))
            if found.config.workflow_execution_retention_ttl.ToTimedelta() < RETENTION:
                update = UpdateNamespaceRequest(namespace=NAME)
                update.config.workflow_execution_retention_ttl.FromTimedelta(RETENTION)
                await service.update_namespace(update)
    except (RuntimeError, RPCError, TimeoutError):
        return False
    return True
