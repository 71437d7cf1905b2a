"""Reads a whole run, across its rollovers and the workflows that it was reopened as, and follows it as it goes."""

import contextlib
from collections.abc import AsyncGenerator
from dataclasses import dataclass, field
from datetime import timedelta

from temporalio.client import Client as Temporal
from temporalio.client import WorkflowExecutionDescription, WorkflowExecutionStatus, WorkflowQueryFailedError
from temporalio.service import RPCError, RPCStatusCode

from surefoot.client.changes import changes
from surefoot.client.replay import Replayed, replay
from surefoot.contracts.entries import Closed, Compacted, Entry
from surefoot.contracts.fold import apply
from surefoot.contracts.masking import Mask
from surefoot.contracts.memo import MEMO, Memo
from surefoot.contracts.messages import JOURNAL_QUERY, Beat, Page
from surefoot.contracts.request import WORKFLOW, id_problem, next_workflow, run_of
from surefoot.contracts.signals import Signal
from surefoot.contracts.state import Call, State
from surefoot.errors import RunNotFound
from surefoot.workflows.reopening import seal

NEWEST = "newest"


@dataclass
class Reading:
    workflow: str
    """The newest."""
    queue: str
    state: State = field(default_factory=State)
    entries: list[Entry] = field(default_factory=list)
    execution: str = ""
    offset: int = 0
    """Where the newest execution's entries begin."""
    calls: dict[str, Call] = field(default_factory=dict)
    """Every call, also those that compaction has dropped from the state."""
    queued: list[Signal] = field(default_factory=list)
    progress: dict[str, str] = field(default_factory=dict)

    @property
    def open(self) -> bool:
        return self.state.closed_at is None

    def mask(self) -> Mask:
        return Mask(self.state, self.calls.values())

    def add(self, replayed: Replayed) -> None:
        self.execution, self.offset = replayed.execution, len(self.entries)
        for entry in replayed.entries:
            if isinstance(entry, Compacted):
                self.calls |= self.state.calls
            self.entries.append(entry)
            apply(self.state, entry)
        if replayed.closed and self.open:
            self.entries += seal(self.state, *replayed.closed)
        self.calls |= self.state.calls
        self.queued = replayed.queued if self.open else []


class Reader:
    def __init__(self, temporal: Temporal) -> None:
        self._temporal = temporal
        self._finished: dict[str, Replayed] = {}

    async def chain(self, run: str) -> list[WorkflowExecutionDescription]:
        """The run's workflows, oldest first."""
        found: list[WorkflowExecutionDescription] = []
        name = run = run_of(run)
        while not id_problem(run) and (described := await self.describe(name)):
            found.append(described)
            if not _has_ended(described):
                break
            name = next_workflow(name)
        if not found:
            raise RunNotFound(f"There is no run {run!r}. `surefoot list` shows the runs on this server.")
        if found[0].workflow_type != WORKFLOW:
            raise RunNotFound(f"{run!r} is a workflow of the type {found[0].workflow_type}, and not a Surefoot run.")
        return found

    async def read(self, run: str, since: str | None = None) -> Reading:
        """All of it, or from one execution on. Each starts from a checkpoint, so the state is whole either way."""
        chain = await self.chain(run)
        parts = []
        async with contextlib.aclosing(self._backwards(chain)) as executions:
            async for part in executions:
                parts.append(part)
                if since in (NEWEST, part.execution):
                    break
        reading = Reading(chain[-1].id, chain[-1].task_queue, progress=await self._progress(chain[-1]))
        for part in reversed(parts):
            reading.add(part)
        # Only the run that was read last is kept, which is what a client that waits or watches needs.
        same_run = any(part.execution in self._finished for part in parts) or since is not None
        finished = {part.execution: part for part in parts if part.finished}
        self._finished = self._finished | finished if same_run and len(self._finished) < 100 else finished
        return reading

    async def at_rest(self, run: str, *, asks: bool) -> Reading:
        """Wait until the run has closed or, with `asks`, waits for a person with no answer on its way."""
        while True:
            latest = (await self.chain(run))[-1]
            async with changes(self._temporal, latest.id) as changed:
                while True:
                    # The memo saves a replay for each step of a run that is only working.
                    memo = await latest.memo_value(MEMO, Memo(goal=""), type_hint=Memo)
                    if _has_ended(latest) or (asks and memo.status == "needs_human"):
                        reading = await self.read(run)
                        if not reading.open or (asks and not reading.queued and await self._waits(reading.state)):
                            return reading
                    if _has_ended(latest):  # And has been reopened since.
                        break
                    await changed()
                    latest = await self._temporal.get_workflow_handle(latest.id).describe()

    async def follow(self, reading: Reading) -> AsyncGenerator[Entry]:
        """The entries so far, and then each new one, until the run closes."""
        seen = 0
        while True:
            for entry in reading.entries[seen:]:
                seen += 1
                yield entry
            if not reading.open:
                return
            async with changes(self._temporal, reading.workflow) as changed:
                await changed()
                while (news := await self._query(reading, seen - reading.offset)) is not None:
                    for entry in news:
                        seen += 1
                        yield entry
                        if isinstance(entry, Closed):
                            return
                    await changed()
            reading = await self.read(reading.workflow)

    async def _waits(self, state: State) -> bool:
        """A parent hears of an answer to a child's ask a moment after the child does."""
        for below in (each for asks in state.relayed.values() for each in asks):
            described = await self.describe(below.workflow)
            if described and below.ask.id not in (await described.memo_value(MEMO, Memo(goal=""), type_hint=Memo)).open:
                return False
        return bool(state.asks or state.relayed) and not state.vetting

    async def _backwards(self, chain: list[WorkflowExecutionDescription]) -> AsyncGenerator[Replayed]:
        for described in reversed(chain):
            execution = described.run_id
            while execution:
                try:
                    part = self._finished.get(execution) or await self._replay(described.id, execution)
                except RPCError as error:
                    # Retention has deleted the older ones. The checkpoint after them still has every effect.
                    if error.status == RPCStatusCode.NOT_FOUND and execution != described.run_id:
                        return
                    raise
                yield part
                execution = part.previous

    async def _query(self, reading: Reading, start: int) -> list[Entry] | None:
        """New entries from a worker, which is quicker than a replay. None if history must be read after all."""
        handle = self._temporal.get_workflow_handle(reading.workflow, run_id=reading.execution)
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

    async def describe(self, workflow_id: str) -> WorkflowExecutionDescription | None:
        try:
            return await self._temporal.get_workflow_handle(workflow_id).describe()
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND:
                return None
            raise

    async def _replay(self, workflow_id: str, execution: str) -> Replayed:
        history = await self._temporal.get_workflow_handle(workflow_id, run_id=execution).fetch_history()
        return await replay(history, execution, self._temporal.data_converter)

    async def _progress(self, described: WorkflowExecutionDescription) -> dict[str, str]:
        beats: list[Beat] = []
        for pending in described.raw_description.pending_activities:
            # A tool may send heartbeats of its own, of any shape.
            with contextlib.suppress(Exception):
                beats += await self._temporal.data_converter.decode(pending.heartbeat_details.payloads[:1], [Beat])
        return {beat.call: beat.progress for beat in beats if beat.call and beat.progress}


def _has_ended(described: WorkflowExecutionDescription) -> bool:
    return described.status not in (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW)
