"""Reads a whole run, across its rollovers and the workflows that it was reopened as, and follows it as it goes."""

import contextlib
from collections.abc import AsyncGenerator
from dataclasses import dataclass, field
from datetime import timedelta

from temporalio.client import Client as Temporal
from temporalio.client import WorkflowExecutionDescription, WorkflowQueryFailedError
from temporalio.service import RPCError, RPCStatusCode

from surefoot.client.chain import Chain, describe, find_chains, has_ended, number_of
from surefoot.client.changes import changes
from surefoot.client.replay import Replayed, replay
from surefoot.client.workers import pollers
from surefoot.core.entries import Closed, Compacted, Entry
from surefoot.core.fold import apply
from surefoot.core.masking import Mask
from surefoot.core.memo import MEMO, Memo
from surefoot.core.messages import JOURNAL_QUERY, Heartbeat, JournalPage
from surefoot.core.request import UNDOABLE_TOOLS_QUERY
from surefoot.core.signals import Signal
from surefoot.core.state import Call, State
from surefoot.workflows.run.checkpoints import close_terminated

NEWEST = "newest"


@dataclass
class RunHistory:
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
    cancel_requested: bool = False
    progress: dict[str, str] = field(default_factory=dict)
    cannot_reopen: str | None = None
    """Why the run must not go on from this state."""
    warnings: list[str] = field(default_factory=list)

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
            self.entries += close_terminated(self.state, *replayed.closed)
        self.calls |= self.state.calls
        self.queued = replayed.queued if self.open else []
        self.cancel_requested = replayed.cancel_requested and self.open


class Reader:
    def __init__(self, temporal: Temporal) -> None:
        self._temporal = temporal
        self._finished: dict[str, Replayed] = {}

    async def chain(self, run: str) -> list[WorkflowExecutionDescription]:
        """The run's workflows, oldest first."""
        return (await self._find(run)).workflows

    async def _find(self, run: str) -> Chain:
        """Where two runs share an id, RUN~N names the run that has that workflow."""
        newest, *older = await find_chains(self._temporal, run)
        if not older:
            return newest
        if number_of(run) > 1:
            return next((c for c in (newest, *older) if number_of(c.workflows[-1].id) >= number_of(run)), older[-1])
        # A worker refuses a run whose id is in use, so the id stays with the older run. Only 0.1 let both go on.
        last = newest.workflows[-1]
        reading = RunHistory(last.id, last.task_queue)
        reading.add(await self._replay(last.id, last.run_id))
        return newest if reading.state.accepted_spec else older[0]

    async def read(self, run: str, since: str | None = None) -> RunHistory:
        """All of it, or from one execution on. Each starts from a checkpoint, so the state is whole either way."""
        found = await self._find(run)
        chain = found.workflows
        parts = []
        async with contextlib.aclosing(self._backwards(chain)) as executions:
            async for part in executions:
                parts.append(part)
                if since in (NEWEST, part.execution):
                    break
        reading = RunHistory(chain[-1].id, chain[-1].task_queue, progress=await self._progress(chain[-1]))
        for part in reversed(parts):
            reading.add(part)
        if found.end_deleted:
            reading.entries += close_terminated(reading.state, reading.entries[-1].at, "deleted")
        if found.cannot_reopen and not reading.open:
            reading.cannot_reopen = found.cannot_reopen
            reading.warnings.append(found.cannot_reopen)
        # Only the run that was read last is kept, which is what a client that waits or watches needs.
        same_run = any(part.execution in self._finished for part in parts) or since is not None
        finished = {part.execution: part for part in parts if part.finished}
        self._finished = self._finished | finished if same_run and len(self._finished) < 100 else finished
        return reading

    async def at_rest(self, run: str, *, asks: bool) -> RunHistory:
        """Wait until the run has closed or, with `asks`, waits for a person with no answer on its way."""
        while True:
            found = await self._find(run)
            if found.end_deleted:
                return await self.read(run)
            latest = found.workflows[-1]
            async with changes(self._temporal, latest.id) as changed:
                while True:
                    # The memo saves a replay for each step of a run that is only working.
                    memo = await latest.memo_value(MEMO, Memo(goal=""), type_hint=Memo)
                    if has_ended(latest) or (asks and memo.status == "needs_human"):
                        reading = await self.read(run)
                        if not reading.open or (asks and not reading.queued and await self._waits(reading.state)):
                            return reading
                    if has_ended(latest):  # And has been reopened since.
                        break
                    await changed()
                    latest = await self._temporal.get_workflow_handle(latest.id).describe()

    async def follow(self, reading: RunHistory) -> AsyncGenerator[Entry]:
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
                    if error.status == RPCStatusCode.NOT_FOUND and execution != chain[-1].run_id:
                        return
                    raise
                yield part
                execution = part.previous

    async def _query(self, reading: RunHistory, start: int) -> list[Entry] | None:
        """New entries from a worker, which is quicker than a replay. None if history must be read after all."""
        handle = self._temporal.get_workflow_handle(reading.workflow, run_id=reading.execution)
        if (await handle.describe()).close_time:
            return None
        entries: list[Entry] = []
        try:
            while True:
                at = start + len(entries)
                page = await handle.query(JOURNAL_QUERY, at, result_type=JournalPage, rpc_timeout=timedelta(seconds=2))
                entries += page.entries
                if start + len(entries) >= page.length:
                    return entries
        except (RPCError, WorkflowQueryFailedError):
            return None

    async def describe(self, workflow_id: str) -> WorkflowExecutionDescription | None:
        return await describe(self._temporal, workflow_id)

    async def undoable_tools(self, reading: RunHistory) -> list[str] | None:
        """The tools that the run's worker can undo now, whatever the run remembers. None if no worker answers."""
        handle = self._temporal.get_workflow_handle(reading.workflow)
        with contextlib.suppress(RPCError, WorkflowQueryFailedError):
            if await pollers(self._temporal, reading.queue):
                tools: list[str] = await handle.query(UNDOABLE_TOOLS_QUERY, rpc_timeout=timedelta(seconds=3))
                return tools
        return None

    async def _replay(self, workflow_id: str, execution: str) -> Replayed:
        history = await self._temporal.get_workflow_handle(workflow_id, run_id=execution).fetch_history()
        return await replay(history, execution, self._temporal.data_converter)

    async def _progress(self, described: WorkflowExecutionDescription) -> dict[str, str]:
        beats: list[Heartbeat] = []
        for pending in described.raw_description.pending_activities:
            # A tool may send heartbeats of its own, of any shape.
            with contextlib.suppress(Exception):
                beats += await self._temporal.data_converter.decode(pending.heartbeat_details.payloads[:1], [Heartbeat])
        return {beat.call: beat.progress for beat in beats if beat.call and beat.progress}
