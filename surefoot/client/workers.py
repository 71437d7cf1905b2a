"""Which agents have workers, as far as the server can tell."""

import time
from collections.abc import Iterable
from datetime import timedelta

from temporalio.api.enums.v1 import PendingActivityState, PendingWorkflowTaskState, TaskQueueType, WorkerStatus
from temporalio.api.taskqueue.v1 import PollerInfo, TaskQueue
from temporalio.api.worker.v1 import WorkerHeartbeat
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest, ListWorkersRequest
from temporalio.client import Client as Temporal
from temporalio.client import WorkflowExecutionDescription, WorkflowQueryFailedError
from temporalio.service import RPCError

from surefoot.client.chain import describe
from surefoot.core.messages import JOURNAL_QUERY, JournalPage
from surefoot.core.names import WORKFLOW, agent_of, scope_of, task_queue

# An idle worker polls once a minute, and a worker that has exited stays listed for several minutes.
RECENT_SECONDS = 90
STALLED_SECONDS = 3.0
# A killed worker is still listed. A workflow task that waits this long shows that the worker is gone.
_ABANDONED_SECONDS = 20.0
_MAX_CHILDREN_CHECKED = 5
_PROBE_TIMEOUT = timedelta(seconds=4)
_PAST_THE_END = 10**9


def no_worker(agent: str) -> str:
    return f"No worker serves the sub-agent {agent!r}. The run continues when you start a worker for it."


def _task_wait(described: WorkflowExecutionDescription) -> float:
    task = described.raw_description.pending_workflow_task
    unstarted = task.state == PendingWorkflowTaskState.PENDING_WORKFLOW_TASK_STATE_SCHEDULED
    return time.time() - task.scheduled_time.ToMilliseconds() / 1000 if unstarted else 0


def is_stalled(described: WorkflowExecutionDescription, seconds: float = STALLED_SECONDS) -> bool:
    """Whether the workflow has a task that no worker has taken for some seconds. Its workers may only be busy."""
    raw, now = described.raw_description, time.time()
    stalled = _task_wait(described) > seconds or any(
        each.state == PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED
        and now - each.scheduled_time.ToMilliseconds() / 1000 > seconds
        for each in raw.pending_activities
    )
    return stalled and not described.close_time


async def lacks_worker(temporal: Temporal, described: WorkflowExecutionDescription) -> bool:
    """Whether the workflow has a task that waits, and no worker to take it."""
    if not is_stalled(described):
        return False
    agent, scope = agent_of(described.task_queue), scope_of(described.task_queue)
    abandoned = _task_wait(described) > _ABANDONED_SECONDS
    return abandoned or not (await count_workers(temporal, scope, [agent])).get(agent)


async def no_worker_answers(temporal: Temporal, workflow_id: str) -> bool:
    """Whether the workflow or a sub-agent lacks a worker. This finds a killed worker sooner than `lacks_worker` does.

    A killed worker stays listed, and a busy worker leaves tasks waiting. Only a query tells them apart.
    """
    described = await describe(temporal, workflow_id)
    if described and is_stalled(described, seconds=1):
        try:
            handle = temporal.get_workflow_handle(workflow_id)
            await handle.query(JOURNAL_QUERY, _PAST_THE_END, result_type=JournalPage, rpc_timeout=_PROBE_TIMEOUT)
        except RPCError:
            described = await describe(temporal, workflow_id)
            return described is not None and is_stalled(described)
        except WorkflowQueryFailedError:
            return False
    has_children = described and described.raw_description.pending_children
    return bool(has_children and await missing_workers_below(temporal, workflow_id))


async def missing_workers_below(temporal: Temporal, workflow_id: str) -> list[str]:
    """The agents with no worker among the open sub-agents of this workflow, at any depth."""
    described = await describe(temporal, workflow_id)
    pending = described.raw_description.pending_children if described else ()
    agents = []
    for each in [each for each in pending if each.workflow_type_name == WORKFLOW][:_MAX_CHILDREN_CHECKED]:
        if (child := await describe(temporal, each.workflow_id)) and await lacks_worker(temporal, child):
            agents.append(agent_of(child.task_queue))
        agents += await missing_workers_below(temporal, each.workflow_id)
    return list(dict.fromkeys(agents))


async def count_workers(temporal: Temporal, scope: str, agents: Iterable[str]) -> dict[str, int]:
    return {agent: len(workers) for agent, workers in (await live_workers(temporal, scope, agents)).items()}


async def live_workers(temporal: Temporal, scope: str, agents: Iterable[str]) -> dict[str, list[str]]:
    """The identities of the workers of these agents, and of any other agent whose worker has reported to the server."""
    reports = await _reports(temporal)
    queues = {report.task_queue for report in reports} | {task_queue(agent, scope) for agent in agents}
    running = {
        (report.task_queue, report.worker_identity): report.status == WorkerStatus.WORKER_STATUS_RUNNING
        for report in sorted(reports, key=lambda report: report.start_time.ToNanoseconds())
    }
    found = {}
    for queue in (queue for queue in queues if queue == task_queue(agent_of(queue), scope)):
        found[agent_of(queue)] = [
            poller.identity
            for poller in await pollers(temporal, queue)
            if running.get((queue, poller.identity), True)
            and time.time() - poller.last_access_time.seconds < RECENT_SECONDS
        ]
    return found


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
