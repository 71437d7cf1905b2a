"""What the embedded server's namespace needs before its first run."""

import asyncio
from datetime import timedelta

from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest, ListSearchAttributesRequest
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest, UpdateNamespaceRequest
from temporalio.service import ConnectConfig, OperatorService, RPCError, ServiceClient

from surefoot.core.names import STATUS_ATTRIBUTE

NAME = "default"
RETENTION = timedelta(days=3650)
ANSWER_SECONDS = 10.0


async def prepare(address: str) -> bool:
    """Make sure that closed runs are kept, and can be found by status. False if the server does not answer yet."""
    try:
        async with asyncio.timeout(ANSWER_SECONDS):
            client = await ServiceClient.connect(ConnectConfig(address))
            service = client.workflow_service
            found = await service.describe_namespace(DescribeNamespaceRequest(namespace=NAME))
            if found.config.workflow_execution_retention_ttl.ToTimedelta() < RETENTION:
                update = UpdateNamespaceRequest(namespace=NAME)
                update.config.workflow_execution_retention_ttl.FromTimedelta(RETENTION)
                await service.update_namespace(update)
            await _register(client.operator_service)
    except (RuntimeError, RPCError, TimeoutError):
        return False
    return True


async def _register(operator: OperatorService) -> None:
    known = await operator.list_search_attributes(ListSearchAttributesRequest(namespace=NAME))
    if STATUS_ATTRIBUTE not in known.custom_attributes:
        wanted = {STATUS_ATTRIBUTE: IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD}
        await operator.add_search_attributes(AddSearchAttributesRequest(namespace=NAME, search_attributes=wanted))
