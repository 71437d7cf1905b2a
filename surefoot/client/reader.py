"""Reads a whole run, across the workflows that it has been reopened as, and follows it as it goes."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, AsyncIterator
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from temporalio.api.enums.v1 import EventType
from temporalio.client import Client as Temporal
from temporalio.client import WorkflowExecutionDescription, WorkflowHandle, WorkflowQueryFailedError
from temporalio.service import RPCError, RPCStatusCode

from surefoot.client.replay import Replayed, replay
from surefoot.contracts.entries import Closed, Entry
from surefoot.contracts.fold import apply
from surefoot.contracts.messages import JOURNAL_QUERY, Beat, Page
from surefoot.contracts.request import WORKFLOW, id_problem, next_workflow, run_of
from surefoot.contracts.signals import Signal
from surefoot.contracts.state import State
from surefoot.errors import SurefootError
from surefoot.workflows.display import MEMO, Memo
from surefoot.workflows.reopening import seal

_QUIET = 0.03


@dataclass
class Reading:
    workflow: str
    """The newest."""
    queue: str
    state: State = field(default_factory=State)
    entries: list[Entry] = field(default_factory=list)
    offset: int = 0
    """Where the newest workflow's entries begin."""
    queued: list[Signal] = field(default_factory=list)
    progress: dict[str, str] = field(default_factory=dict)

    @property
    def open(self) -> bool:
        return self.state.closed_at is None


class Reader:
    def __init__(self, temporal: Temporal) -> None:
        self._temporal = temporal
        self._last_closed: dict[str, Replayed] = {}

    async def chain(self, run: str) -> list[WorkflowExecutionDescription]:
        """The run's workflows, oldest first."""
        found: list[WorkflowExecutionDescription] = []
        name = run = run_of(run)
        while not id_problem(run) and (described := await self._describe(name)):
            found.append(described)
            if described.close_time is None:
                break
            name = next_workflow(name)
        if not found:
            raise SurefootError(f"There is no run {run!r}. `surefoot list` shows the runs on this server.")
        if found[0].workflow_type != WORKFLOW:
            raise SurefootError(f"{run!r} is a workflow of the type {found[0].workflow_type}, and not a Surefoot run.")
        return found

    async def read(self, run: str) -> Reading:
        chain = await self.chain(run)
        reading, closed = Reading(chain[-1].id, chain[-1].task_queue), {}
        for described in chain:
            replayed = self._last_closed.get(described.run_id) or await self._replay(described)
            reading.offset = len(reading.entries)
            for entry in replayed.entries:
                reading.entries.append(entry)
                apply(reading.state, entry)
            if described.close_time:
                closed[described.run_id] = replayed
                if reading.state.closed_at is None:
                    how = described.status.name.lower().replace("_", " ") if described.status else "closed"
                    reading.entries += seal(reading.state, described.close_time.timestamp(), how)
            reading.queued = replayed.queued if reading.open else []
        self._last_closed = closed
        reading.progress = await self._progress(chain[-1])
        return reading

    async def at_rest(self, run: str, *, asks: bool) -> Reading:
        """Wait until the run has closed or, with `asks`, waits for a person with no answer on its way."""
        while True:
            latest = (await self.chain(run))[-1]
            async with self.changes(latest.id) as changed:
                while True:
                    # The memo saves a replay for each step of a run that is only working.
                    memo = await latest.memo_value(MEMO, Memo(goal=""), type_hint=Memo)
                    if latest.close_time or (asks and memo.status == "needs_human"):
                        reading = await self.read(run)
                        if not reading.open or (asks and reading.state.asks and not reading.queued):
                            return reading
                    if latest.close_time:  # And has been reopened since.
                        break
                    await changed()
                    latest = await self._temporal.get_workflow_handle(latest.id).describe()

    async def picked_up(self, workflow_id: str) -> bool:
        async for event in self._temporal.get_workflow_handle(workflow_id).fetch_history_events(wait_new_event=True):
            if event.event_type == EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED:
                break
        return True

    async def follow(self, run: str) -> AsyncGenerator[Entry]:
        """The entries so far, and then each new one, until the run's workflow closes."""
        reading = await self.read(run)
        for entry in reading.entries:
            yield entry
        if not reading.open:
            return
        seen = len(reading.entries)
        async with self.changes(reading.workflow) as changed:
            while True:
                await changed()
                news = await self._query(reading.workflow, seen - reading.offset)
                for entry in (await self.read(run)).entries[seen:] if news is None else news:
                    seen += 1
                    yield entry
                    if isinstance(entry, Closed):
                        return

    @contextlib.asynccontextmanager
    async def changes(self, workflow_id: str) -> AsyncIterator["Changes"]:
        changes = Changes(self._temporal.get_workflow_handle(workflow_id))
        try:
            yield changes
        finally:
            changes.task.cancel()
            await asyncio.gather(changes.task, return_exceptions=True)

    async def _query(self, workflow_id: str, start: int) -> list[Entry] | None:
        """New entries from a worker, which is quicker than a replay. None if history must be read after all."""
        handle = self._temporal.get_workflow_handle(workflow_id)
        if (await handle.describe()).close_time:
            return None
        entries: list[Entry] = []
        try:
            while True:
                at = start + len(entries)
                page = await handle.query(JOURNAL_QUERY, at, result_type=Page, rpc_timeout=timedelta(seconds=2))
                entries += page.entries
                if start + len(entries) >= page.length:
                    return entries
        except (RPCError, WorkflowQueryFailedError):
            return None

    async def _describe(self, workflow_id: str) -> WorkflowExecutionDescription | None:
        try:
            return await self._temporal.get_workflow_handle(workflow_id).describe()
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND:
                return None
            raise

    async def _replay(self, described: WorkflowExecutionDescription) -> Replayed:
        history = await self._temporal.get_workflow_handle(described.id, run_id=described.run_id).fetch_history()
        return await replay(history, self._temporal.data_converter)

    async def _progress(self, described: WorkflowExecutionDescription) -> dict[str, str]:
        beats: list[Beat] = []
        for pending in described.raw_description.pending_activities:
            if details := pending.heartbeat_details.payloads:
                beats += await self._temporal.data_converter.decode(details, [Beat])
        return {beat.call: beat.progress for beat in beats if beat.call and beat.progress}


class Changes:
    """Await it to wait until a worker has moved the workflow on, or it has closed. It can wake early, never late."""

    def __init__(self, handle: WorkflowHandle[Any, Any]) -> None:
        self._moved = asyncio.Event()
        self.task = asyncio.create_task(self._watch(handle))
        self.task.add_done_callback(lambda _: self._moved.set())

    async def __call__(self) -> None:
        if not self.task.done():
            await self._moved.wait()
        await asyncio.sleep(_QUIET)
        self._moved.clear()
        if self.task.done():
            self.task.result()

    async def _watch(self, handle: WorkflowHandle[Any, Any]) -> None:
        async for event in handle.fetch_history_events(wait_new_event=True):
            if event.event_type == EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED:
                self._moved.set()
