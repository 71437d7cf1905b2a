"""Reads a whole run, across continue-as-new and the workflows that reopened it, and follows its new entries."""

import contextlib
from collections.abc import AsyncGenerator
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from temporalio.client import Client as Temporal
from temporalio.client import WorkflowExecutionDescription, WorkflowQueryFailedError
from temporalio.service import RPCError, RPCStatusCode

from surefoot.client.chain import Chain, describe, find_chains, has_ended, number_of, read_memo
from surefoot.client.changes import changes
from surefoot.client.replay import Replayed, close_terminated, replay
from surefoot.client.workers import is_stalled, pollers
from surefoot.core.entries import Closed, Compacted, Entry
from surefoot.core.fold import apply
from surefoot.core.masking import Mask
from surefoot.core.messages import JOURNAL_QUERY, Heartbeat, JournalPage
from surefoot.core.request import UNDOABLE_TOOLS_QUERY
from surefoot.core.signals import Cancel, RollbackSignal, Signal, reason_to_ignore
from surefoot.core.state import Call, State

NEWEST = "newest"


@dataclass
class RunHistory:
    workflow: str
    """The id of the run's newest workflow."""
    queue: str
    state: State = field(default_factory=State)
    entries: list[Entry] = field(default_factory=list)
    execution: str = ""
    offset: int = 0
    """The index in `entries` at which the newest execution begins."""
    calls: dict[str, Call] = field(default_factory=dict)
    """Every call, including those that compaction has dropped from the state."""
    queued: list[Signal] = field(default_factory=list)
    read: list[Signal] = field(default_factory=list)
    cancel_requested: bool = False
    stalled: bool = False
    progress: dict[str, str] = field(default_factory=dict)
    cannot_reopen: str | None = None
    """Why the run must not be continued from this state."""
    warnings: list[str] = field(default_factory=list)

    @property
    def open(self) -> bool:
        return self.state.closed_at is None

    def mask(self) -> Mask:
        return Mask(self.state, self.calls.values())

    def stop_is_queued(self) -> bool:
        """Whether a valid cancel or rollback has been sent, and no worker has read it yet."""
        stops = (signal for signal in self.queued if isinstance(signal, Cancel | RollbackSignal))
        return self.cancel_requested or any(not reason_to_ignore(self.state, signal) for signal in stops)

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
        self.read += replayed.read
        self.cancel_requested = replayed.cancel_requested and self.open


class Reader:
    def __init__(self, temporal: Temporal) -> None:
        self._temporal = temporal
        self._finished: dict[str, Replayed] = {}

    async def chain(self, run: str) -> list[WorkflowExecutionDescription]:
        """The run's workflows, oldest first."""
        return (await self._find(run)).workflows

    async def _find(self, run: str) -> Chain:
        """Find the run's chain. If two runs share an id, RUN~N selects the run that has that workflow."""
        newest, *older = await find_chains(self._temporal, run)
        if not older:
            return newest
        if number_of(run) > 1:
            return next((c for c in (newest, *older) if number_of(c.workflows[-1].id) >= number_of(run)), older[-1])
        # A worker refuses a run whose id is in use, so the id means the older run, unless 0.1 accepted the newer.
        last = newest.workflows[-1]
        history = RunHistory(last.id, last.task_queue)
        history.add(await self._replay(last.id, last.run_id))
        return newest if history.state.accepted_spec else older[0]

    async def read(self, run: str, since: str | None = None) -> RunHistory:
        """Read the run from the execution `since`, or from its start. The state is complete either way."""
        found = await self._find(run)
        chain = found.workflows
        parts = []
        async with contextlib.aclosing(self._backwards(chain)) as executions:
            async for part in executions:
                parts.append(part)
                if since in (NEWEST, part.execution):
                    break
        history = RunHistory(chain[-1].id, chain[-1].task_queue, progress=await self._progress(chain[-1]))
        history.stalled = is_stalled(chain[-1])
        for part in reversed(parts):
            history.add(part)
        if found.end_deleted:
            history.entries += close_terminated(history.state, history.entries[-1].at, "deleted")
        if found.cannot_reopen and not history.open:
            history.cannot_reopen = found.cannot_reopen
            history.warnings.append(found.cannot_reopen)
        # Cache only the run that was read last, since a client that waits or watches reads one run repeatedly.
        same_run = any(part.execution in self._finished for part in parts) or since is not None
        finished = {part.execution: part for part in parts if part.finished}
        self._finished = self._finished | finished if same_run and len(self._finished) < 100 else finished
        return history

    async def wait_until_closed_or_asking(self, run: str, *, asks: bool) -> RunHistory:
        """Wait until the run has closed or, with `asks`, waits for a person with no answer on its way."""
        while True:
            found = await self._find(run)
            if found.end_deleted:
                return await self.read(run)
            latest = found.workflows[-1]
            async with changes(self._temporal, latest.id) as changed:
                while True:
                    # Check the memo first, to avoid a replay after every step of a run that is still working.
                    memo = await read_memo(latest)
                    if has_ended(latest) or (asks and memo.status == "needs_human"):
                        history = await self.read(run)
                        if not history.open or (asks and not history.queued and await self._waits(history.state)):
                            return history
                    if has_ended(latest):  # The run has been reopened since, so find its new workflow.
                        break
                    await changed()
                    latest = await self._temporal.get_workflow_handle(latest.id).describe()

    async def follow(self, history: RunHistory) -> AsyncGenerator[Entry]:
        """The entries so far, and then each new one, until the run closes."""
        seen = 0
        while True:
            for entry in history.entries[seen:]:
                seen += 1
                yield entry
            if not history.open:
                return
            async with changes(self._temporal, history.workflow) as changed:
                await changed()
                while (news := await self._query(history, seen - history.offset)) is not None:
                    for entry in news:
                        seen += 1
                        yield entry
                        if isinstance(entry, Closed):
                            return
                    await changed()
            history = await self.read(history.workflow)

    async def _waits(self, state: State) -> bool:
        """Whether the run really waits for a person. A parent still lists a child's ask briefly after its answer."""
        for below in (each for asks in state.relayed.values() for each in asks):
            described = await self.describe(below.workflow)
            if described and below.ask.id not in (await read_memo(described)).open:
                return False
        return bool(state.asks or state.relayed) and not state.vetting

    async def _backwards(self, chain: list[WorkflowExecutionDescription]) -> AsyncGenerator[Replayed]:
        for described in reversed(chain):
            execution = described.run_id
            while execution:
                try:
                    part = self._finished.get(execution) or await self._replay(described.id, execution)
                except RPCError as error:
                    # Retention has deleted the older executions. The next one's checkpoint has every effect.
                    if error.status == RPCStatusCode.NOT_FOUND and execution != chain[-1].run_id:
                        return
                    raise
                yield part
                execution = part.previous

    async def _query(self, history: RunHistory, start: int) -> list[Entry] | None:
        """Query a worker for new entries, which is quicker than a replay. Return None if that is not possible."""
        handle = self._temporal.get_workflow_handle(history.workflow, run_id=history.execution)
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

    async def undoable_tools(self, history: RunHistory) -> list[str] | None:
        """The tools that have an undo hook on the worker now, even one added later. None if no worker answers."""
        tools: list[str] | None = await self.ask_worker(history, UNDOABLE_TOOLS_QUERY)
        return tools

    async def ask_worker(self, history: RunHistory, query: str) -> Any:
        """The answer of the run's worker to a query, or None if no worker answers."""
        handle = self._temporal.get_workflow_handle(history.workflow)
        with contextlib.suppress(RPCError, WorkflowQueryFailedError):
            if await pollers(self._temporal, history.queue):
                return await handle.query(query, rpc_timeout=timedelta(seconds=3))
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
