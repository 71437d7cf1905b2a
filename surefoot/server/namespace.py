"""What the embedded server's namespace needs before its first run."""

from datetime import timedelta

from google.protobuf.duration_pb2 import Duration
from temporalio.api.namespace.v1 import NamespaceConfig
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest, UpdateNamespaceRequest
from temporalio.service import ConnectConfig, RPCError, ServiceClient

NAME = "default"
RETENTION = timedelta(days=3650)
_PATIENCE = timedelta(seconds=5)


async def prepare(address: str) -> bool:
    """Make sure that closed runs are kept. False if the server does not answer yet."""
    try:
        service = (await ServiceClient.connect(ConnectConfig(address, connect_timeout=_PATIENCE))).workflow_service
        found = await service.describe_namespace(DescribeNamespaceRequest(namespace=NAME), timeout=_PATIENCE)
        if found.config.workflow_execution_retention_ttl.ToTimedelta() < RETENTION:
            config = NamespaceConfig(workflow_execution_retention_ttl=Duration(seconds=int(RETENTION.total_seconds())))
            await service.update_namespace(UpdateNamespaceRequest(namespace=NAME, config=config), timeout=_PATIENCE)
    except (RuntimeError, RPCError):
        return False
    return True
