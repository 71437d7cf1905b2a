"""Stores the journals of a worker's runs in the record, in the background. It never delays or fails a run.

An entry counts only once Temporal has accepted the workflow task that made it. A task that fails, or arrives too late,
is run again and can make other entries. What the recorder loses or cannot confirm, catch-up adds by replay.
"""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Sequence
from datetime import timedelta
from functools import partial
from typing import Any

import structlog
from sqlalchemy import Connection
from temporalio import worker, workflow
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import EventType
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.workflowservice.v1 import GetWorkflowExecutionHistoryReverseRequest
from temporalio.bridge.proto.workflow_activation import WorkflowActivation
from temporalio.bridge.proto.workflow_completion import WorkflowActivationCompletion
from temporalio.client import Client as Temporal
from temporalio.service import RPCError, RPCStatusCode

from surefoot.client.live import LIVE, Watched
from surefoot.client.record import writing
from surefoot.client.record.catch_up import CatchUp
from surefoot.client.record.depths import DEEP, ROUTINE
from surefoot.client.record.space import Space
from surefoot.client.replay import ending_of
from surefoot.core import entries as e
from surefoot.core.errors import SurefootError
from surefoot.core.executions import Execution
from surefoot.core.names import WORKFLOW, id_problem, run_of
from surefoot.storage.database.engine import DatabaseUnavailable
from surefoot.storage.store import Store

_TICK_SECONDS = 0.2
# A run is stored once it has been quiet for a moment. A busy run is stored less often, because its record would be out
# of date again at once. Entries that change what a list shows are stored at the next tick.
_QUIET_SECONDS, _BUSY_SECONDS = 2.0, 10.0
_URGENT = (e.Asked, e.Answered, e.PartlyApproved, e.Escalated, e.Held, e.HoldEnded, e.ChildAsksChanged, e.Closed)
_TASK_COMPLETED = EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED
_BATCH = 50
_MAX_WAITING = 1000
_RETRY_SECONDS = 2.0
_EXIT_SECONDS = 5.0
_CATCH_UP_SECONDS = 15.0
_DEEP_EVERY = 40

log = structlog.get_logger("surefoot")


def confirmed(watched: Watched, events: Sequence[HistoryEvent]) -> Execution:
    """The execution with the entries that Temporal has accepted, given the end of its history, newest first."""
    # A retried task can have the same event id as the attempt that failed, so the time must match too.
    if _last_accepted_task(events) != watched.task:
        return watched.execution.model_copy(update={"length": watched.accepted})
    known = {"length": watched.length, "events": events[0].event_id}
    return watched.execution.model_copy(update=known | ending_of(events[0]))


def _last_accepted_task(events: Sequence[HistoryEvent]) -> tuple[int, int]:
    completed = next((each for each in events if each.event_type == _TASK_COMPLETED), None)
    started = completed.workflow_task_completed_event_attributes.started_event_id if completed else 0
    return started, next((each.event_time.ToNanoseconds() for each in events if each.event_id == started), 0)


class Recorder:
    def __init__(self, temporal: Temporal, space: Space) -> None:
        self._temporal = temporal
        self._space = space
        self._waiting: dict[str, Watched] = {}
        self._starting: Watched | None = None
        self._failing = False

    def worker_options(self) -> tuple[worker.WorkflowRunner, worker.Interceptor]:
        """The runner sees each workflow task, and the interceptor finds the journal."""
        recorder = self

        class Runner(worker.UnsandboxedWorkflowRunner):
            def create_instance(self, det: worker.WorkflowInstanceDetails) -> worker.WorkflowInstance:
                instance = super().create_instance(det)
                if det.info.workflow_type == WORKFLOW and not id_problem(run_of(det.info.workflow_id)):
                    return _WatchedInstance(instance, recorder)
                return instance

        class FindJournal(worker.WorkflowInboundInterceptor):
            async def execute_workflow(self, input: worker.ExecuteWorkflowInput) -> Any:
                recorder.found_instance(workflow.info().run_id, workflow.instance())
                return await self.next.execute_workflow(input)

        class Interceptor(worker.Interceptor):
            def workflow_interceptor_class(self, input: object) -> type[worker.WorkflowInboundInterceptor]:
                return FindJournal

        return Runner(), Interceptor()

    def found_instance(self, execution: str, instance: Any) -> None:
        if self._starting and self._starting.execution.id == execution:
            self._starting.entries, self._starting.digests = instance.journal.entries, instance.journal.digests
            LIVE[execution] = self._starting

    def activate(
        self, watched: Watched, instance: worker.WorkflowInstance, activation: WorkflowActivation
    ) -> WorkflowActivationCompletion:
        if not watched.started_at:
            start = next(job for job in activation.jobs if job.HasField("initialize_workflow")).initialize_workflow
            watched.started_at = start.start_time.ToNanoseconds() / 1e9
        self._starting = watched
        completion = instance.activate(activation)
        self._starting = None
        if completion.HasField("failed") or any(job.HasField("remove_from_cache") for job in activation.jobs):
            watched.evicted = True
        if watched.evicted or not watched.entries:
            return completion
        if activation.history_length > watched.task[0]:
            watched.task = activation.history_length, activation.timestamp.ToNanoseconds()
            watched.accepted = watched.length
        elif len(watched.entries) == watched.length:
            return completion
        known, watched.length = watched.length, len(watched.entries)
        self._store_later(watched, watched.entries[known:])
        return completion

    async def keep_storing(self) -> None:
        while not _is_cancelled():
            await asyncio.sleep(_RETRY_SECONDS if self._failing else _TICK_SECONDS)
            try:
                await self.flush(time.monotonic())
            except Exception:
                self._failing = True
                log.exception("The recorder failed, and will try again.")

    async def flush(self, now: float = float("inf")) -> None:
        due = [each for each in self._waiting.values() if min(each.due, each.quiet_at) <= now]
        for start in range(0, len(due), _BATCH):
            batch = due[start : start + _BATCH]
            for watched in batch:
                watched.due, watched.quiet_at, watched.is_new = float("inf"), float("inf"), False
            try:
                known = await asyncio.gather(*map(self._confirmed, batch))
                await self._store([(each, watched.journal()) for each, watched in zip(known, batch, strict=True)])
            except BaseException as error:
                for watched in batch:
                    self._wait(watched, 0)
                if not isinstance(error, DatabaseUnavailable):
                    raise
                if not self._failing:
                    log.warning("The record waits for the database. Runs go on.", cause=str(error))
                self._failing = True
                return
            self._failing = False
            for watched in batch:
                if watched.due == float("inf") and self._waiting.get(watched.execution.id) is watched:
                    del self._waiting[watched.execution.id]

    def _store_later(self, watched: Watched, new: Sequence[e.Entry]) -> None:
        is_urgent = any(isinstance(entry, _URGENT) for entry in new)
        watched.quiet_at = time.monotonic() + _QUIET_SECONDS
        self._wait(watched, 0 if is_urgent else _QUIET_SECONDS if watched.is_new else _BUSY_SECONDS)

    def _wait(self, watched: Watched, seconds: float) -> None:
        if len(self._waiting) < _MAX_WAITING or watched.execution.id in self._waiting:
            if not (watched.evicted and self._waiting.get(watched.execution.id, watched) is not watched):
                self._waiting[watched.execution.id] = watched
            watched.due = min(watched.due, time.monotonic() + seconds)

    async def _confirmed(self, watched: Watched) -> Execution:
        execution = watched.execution
        request = GetWorkflowExecutionHistoryReverseRequest(
            namespace=self._temporal.namespace,
            execution=WorkflowExecution(workflow_id=execution.workflow, run_id=execution.id),
            maximum_page_size=6,
        )
        try:
            service = self._temporal.workflow_service
            reply = await service.get_workflow_execution_history_reverse(request, timeout=timedelta(seconds=5))
        except RPCError as error:
            # A history that is gone may have been erased, so nothing of it is stored.
            gone = error.status == RPCStatusCode.NOT_FOUND
            return execution.model_copy(update={"length": 0 if gone else watched.accepted})
        events = sorted(reply.history.events, key=lambda event: -event.event_id)
        if _last_accepted_task(events)[0] < watched.task[0] and not (watched.evicted or ending_of(events[0])):
            watched.is_new = not watched.accepted
            self._store_later(watched, watched.entries[watched.accepted :])  # The newest task is still open.
        return confirmed(watched, events)

    async def _store(self, batch: list[tuple[Execution, Sequence[e.Entry]]]) -> None:
        # Locks are always taken in the order of ids, so two workers cannot deadlock.
        batch = sorted((each for each in batch if each[0].length), key=lambda each: run_of(each[0].workflow))
        try:
            if batch:
                await self._space.write(partial(self._write, batch))
        except Exception as error:
            # This raises if the database is down. If it is up, one run that it refuses must not hold back the others.
            await self._space.is_registered()
            if len(batch) == 1:
                cause = str(error) if isinstance(error, SurefootError) else type(error).__name__
                log.warning("A run could not be recorded.", run=batch[0][0].workflow, cause=cause)
                return
            for each in batch:
                await self._store([each])

    def _write(self, batch: list[tuple[Execution, Sequence[e.Entry]]], connection: Connection) -> None:
        for execution, entries in batch:
            writing.add(connection, self._space, execution, entries)


class _WatchedInstance(worker.WorkflowInstance):
    def __init__(self, instance: worker.WorkflowInstance, recorder: Recorder) -> None:
        self._instance, self._recorder, info = instance, recorder, instance.get_info()
        previous = info.continued_run_id or ""
        self._watched = Watched(
            Execution(id=info.run_id, workflow=info.workflow_id, queue=info.task_queue, previous=previous)
        )

    def activate(self, act: WorkflowActivation) -> WorkflowActivationCompletion:
        return self._recorder.activate(self._watched, self._instance, act)

    def get_serialization_context(self, command_info: Any) -> Any:
        return self._instance.get_serialization_context(command_info)

    def get_external_store_context(self, command_info: Any) -> Any:
        return self._instance.get_external_store_context(command_info)

    def get_info(self) -> workflow.Info:
        return self._instance.get_info()


@contextlib.asynccontextmanager
async def recording(temporal: Temporal, store: Store, scope: str) -> AsyncIterator[Recorder]:
    space = await Space.of(temporal, scope, store)
    with contextlib.suppress(SurefootError):  # A worker whose home cannot be written still starts.
        await space.register()
    recorder = Recorder(temporal, space)
    # The scope of a test or an eval is short-lived, and its queries catch up by themselves.
    work = [recorder.keep_storing(), *([] if scope else [_keep_catching_up(temporal, space)])]
    tasks = [asyncio.create_task(each) for each in work]
    try:
        yield recorder
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        with contextlib.suppress(Exception):  # Catch-up adds what is left.
            await asyncio.wait_for(recorder.flush(), _EXIT_SECONDS)


async def _keep_catching_up(temporal: Temporal, space: Space) -> None:
    catch_up, rounds = CatchUp(temporal, space), 0
    while not _is_cancelled():
        await asyncio.sleep(_CATCH_UP_SECONDS)
        try:
            await space.register()
            await catch_up.run(ROUTINE if rounds % _DEEP_EVERY else DEEP)
            rounds += 1
        except (SurefootError, RPCError) as error:
            log.warning("The record could not catch up, and will try again.", cause=str(error))
        except Exception:
            log.exception("The record could not catch up, and will try again.")


def _is_cancelled() -> bool:
    """A library can turn a cancel into an error. A loop that survived it would keep the worker from exiting."""
    task = asyncio.current_task()
    return bool(task and task.cancelling())
