"""Which agents have workers, as far as the server can tell."""

import time
from collections.abc import Iterable

from temporalio.api.enums.v1 import TaskQueueType, WorkerStatus
from temporalio.api.taskqueue.v1 import PollerInfo, TaskQueue
from temporalio.api.worker.v1 import WorkerHeartbeat
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest, ListWorkersRequest
from temporalio.client import Client as Temporal
from temporalio.service import RPCError

from surefoot.contracts.request import agent_of, task_queue

# An idle worker polls once a minute, and one that has gone stays listed for several.
RECENT_SECONDS = 90


async def count_workers(temporal: Temporal, scope: str, agents: Iterable[str]) -> dict[str, int]:
    """For these agents, and any other whose worker has reported to the server."""
    reports = await _reports(temporal)
    queues = {report.task_queue for report in reports} | {task_queue(agent, scope) for agent in agents}
    running = {
        (report.task_queue, report.worker_identity): report.status == WorkerStatus.WORKER_STATUS_RUNNING
        for report in sorted(reports, key=lambda report: report.start_time.ToNanoseconds())
    }
    counts = {}
    for queue in (queue for queue in queues if queue == task_queue(agent_of(queue), scope)):
        counts[agent_of(queue)] = sum(
            running.get((queue, poller.identity), True)
            and time.time() - poller.last_access_time.seconds < RECENT_SECONDS
            for poller in await pollers(temporal, queue)
        )
    return counts


async def pollers(temporal: Temporal, queue: str) -> list[PollerInfo]:
    request = DescribeTaskQueueRequest(
        namespace=temporal.namespace,
        task_queue=TaskQueue(name=queue),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
    )
    return list((await temporal.workflow_service.describe_task_queue(request, retry=True)).pollers)


async def _reports(temporal: Temporal) -> list[WorkerHeartbeat]:
    try:
        listed = await temporal.workflow_service.list_workers(ListWorkersRequest(namespace=temporal.namespace))
    except RPCError:  # Older servers keep no such list.
        return []
    return [info.worker_heartbeat for info in listed.workers_info]
