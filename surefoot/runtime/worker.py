"""A worker for agents: one Temporal worker for each, on its own task queue."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence
from datetime import timedelta
from pathlib import Path

from temporalio.client import Client as Temporal
from temporalio.worker import PollerBehaviorSimpleMaximum, Worker

from surefoot.activities import rate_limits, workflow_calls
from surefoot.activities.agent.answers import AnswerActivities
from surefoot.activities.agent.built_ins import BuiltinActivities
from surefoot.activities.agent.decide import ModelActivities
from surefoot.activities.archived_writes import restore_writes
from surefoot.activities.bulk_undo import undo_batch
from surefoot.activities.cancel_watch import CancelWatch
from surefoot.activities.child_rollback import inspect_children, roll_back_child
from surefoot.activities.claims import read_claim
from surefoot.activities.controls.serving import worker_controls
from surefoot.activities.failures import from_exception
from surefoot.activities.host import Host
from surefoot.activities.intake import IntakeActivity
from surefoot.activities.lifespans import enter_lifespan
from surefoot.activities.notify import sending
from surefoot.activities.run_checks import RunChecks
from surefoot.activities.supervision import beat_interval
from surefoot.activities.tools import invocations
from surefoot.activities.tools.validation import ValidationActivities
from surefoot.authoring.agent import Agent
from surefoot.authoring.family import family_of, with_deferred_tools
from surefoot.client.visibility import indexed
from surefoot.core.base import Record, build_schemas, truncate
from surefoot.core.errors import SurefootError
from surefoot.core.model import Model
from surefoot.core.names import task_queue
from surefoot.core.state import MutableRecord
from surefoot.runtime.pending_notices import wait_for_notices
from surefoot.runtime.recorder import Recorder, recording
from surefoot.runtime.telemetry.worker import interceptors
from surefoot.storage.identity import worker_identity
from surefoot.storage.payloads import open_store_of
from surefoot.storage.store import Store
from surefoot.workflows.bulk_undo import UndoWorkflow
from surefoot.workflows.guard.claims import ClaimWorkflow
from surefoot.workflows.guard.controls import ReleaseWorkflow
from surefoot.workflows.run import notices
from surefoot.workflows.run.agent_run import AgentRun


@contextlib.asynccontextmanager
async def serve(
    temporal: Temporal,
    agents: Sequence[Agent],
    *,
    model: str | Model | None = None,
    scope: str = "",
    home: Path | None = None,
) -> AsyncIterator[list[Host]]:
    """Serve the agents during the block. On exit, wait for the writes in progress to finish."""
    build_schemas(Record)
    build_schemas(MutableRecord)
    async with contextlib.AsyncExitStack() as stack:
        store = Store(home) if home else await open_store_of(temporal)
        hosts = _hosts(await with_deferred_tools(agents, stack), model, store, scope)
        sql_memory = limiter = None
        if any(host.agent.memory is True for host in hosts):
            from surefoot.memory.store import open_memory

            sql_memory = await asyncio.to_thread(open_memory, store.database)
            stack.callback(sql_memory.close)
        if [host for host in hosts if host.has_limits()]:
            from surefoot.storage.rate_limits.rate_limiter import rate_limiter

            limiter = await stack.enter_async_context(rate_limiter(temporal, store.database, scope))
        served = [host.agent for host in hosts]
        controls = await stack.enter_async_context(worker_controls(temporal, store.database, scope, served))
        found = await indexed(temporal)
        for host in hosts:
            host.rate_limiter, host.controls = limiter, controls
            host.agent_spec = host.agent_spec.model_copy(update={"indexed": found})
            memory = host.agent.memory
            host.memory_store = (sql_memory if memory else None) if isinstance(memory, bool) else memory
            stack.push_async_callback(host.models.aclose)
            host.deps = await enter_lifespan(stack, host.agent)
        identity = await worker_identity(temporal, store.database)
        recorder = await stack.enter_async_context(recording(temporal, store, scope))
        workers = [_worker(temporal, host, identity, recorder) for host in hosts]
        running = [asyncio.create_task(worker.run()) for worker in workers]
        body = asyncio.current_task()
        for task in running:
            # If a worker dies, cancel the caller's block, so that the process does not go on looking healthy.
            task.add_done_callback(lambda task: body and not task.cancelled() and task.exception() and body.cancel())
        try:
            yield hosts
        finally:
            alive = [worker for worker, task in zip(workers, running, strict=True) if not task.done()]
            try:
                await wait_for_notices(temporal, [worker.task_queue for worker in alive])
            finally:
                await asyncio.gather(*(worker.shutdown() for worker in alive))
            for outcome in await asyncio.gather(*running, return_exceptions=True):
                if isinstance(outcome, Exception):
                    raise SurefootError(f"The worker failed: {from_exception(outcome).message}") from outcome


def _hosts(agents: Sequence[Agent], model: str | Model | None, store: Store, scope: str) -> list[Host]:
    # A sub-agent is served with its parent. It keeps a model of its own, and otherwise takes its parent's.
    models = dict.fromkeys(agents, model)
    for agent in agents:
        models |= {below: below.model or model or agent.model for below in family_of(agent) if below not in models}
    agents = list(models)
    names = [agent.name for agent in agents]
    if duplicates := {name for name in names if names.count(name) > 1}:
        raise SurefootError(f"Two agents are named {duplicates.pop()!r}. Rename one, or list it once.")
    return [Host(agent, models[agent], store, scope) for agent in agents]


def _worker(temporal: Temporal, host: Host, identity: str, recorder: Recorder) -> Worker:
    runner, find_journal = recorder.worker_options()
    tools = host.agent_spec.tools.values()
    longest = [
        tool.settle + timing.timeout
        for tool in tools
        for timing in (tool.timing, *(h.timing for h in tool.hooks.values()))
    ]
    # A scope holds the few runs of one test, eval or fork. Its worker starts and stops sooner with few open polls.
    pollers = PollerBehaviorSimpleMaximum(2) if host.agent_spec.scope else None
    return Worker(
        temporal,
        task_queue=task_queue(host.agent.name, host.agent_spec.scope),
        identity=identity,
        # With no build id, the SDK makes one by reading every loaded module's file, which slows the worker's start.
        build_id=truncate(host.agent_spec.version_label(), 100),
        workflows=[AgentRun, ClaimWorkflow, ReleaseWorkflow, UndoWorkflow, *notices.WORKFLOWS],
        interceptors=[*interceptors(host), RunChecks(host), CancelWatch(), find_journal],
        unsandboxed_workflow_runner=runner,
        activities=[
            IntakeActivity(host).intake,
            *ModelActivities(host).activities(),
            *BuiltinActivities(host).activities(),
            AnswerActivities(host).check,
            read_claim,
            restore_writes,
            roll_back_child,
            inspect_children,
            undo_batch,
            *ValidationActivities(host).activities(),
            *invocations.activities(host),
            *rate_limits.activities(host),
            *host.controls.activities(),
            *sending.activities(host),
            *workflow_calls.activities(temporal),
        ],
        # Replays share one interpreter. If many ran at once, as after a restart, all of them would time out.
        max_concurrent_workflow_tasks=6,
        workflow_task_poller_behavior=pollers,
        activity_task_poller_behavior=pollers,
        # Each cached run takes about 300 KB. A smaller cache would save memory, but more runs would need a replay.
        max_cached_workflows=400,
        # Despite its name, this only runs workflow code on the event loop, with no deadlock detector. Surefoot's
        # workflow code never blocks, and passing each activation to a thread cost a fifth of the worker's time.
        debug_mode=True,
        # The default of 10 seconds is added to each recovery from a dead worker.
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
        max_heartbeat_throttle_interval=timedelta(seconds=beat_interval(host.agent_spec.heartbeat)),
        graceful_shutdown_timeout=timedelta(seconds=max(longest, default=0) + 10),
    )
