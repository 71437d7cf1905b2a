"""Reads a whole run, across continue-as-new and the workflows that reopened it."""

import contextlib
import time
from collections import deque
from collections.abc import AsyncGenerator
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, NamedTuple

from temporalio.client import Client as Temporal
from temporalio.client import WorkflowExecutionDescription, WorkflowQueryFailedError
from temporalio.service import RPCError, RPCStatusCode

from surefoot.client.chain import (
    Chain,
    consecutive,
    describe,
    find_chains,
    has_ended,
    id_in_use,
    newest_is_deleted,
    read_memo,
)
from surefoot.client.changes import Changes
from surefoot.client.replay import Replayed, close_terminated, replay_execution
from surefoot.client.stored import StoredJournals
from surefoot.client.workers import is_stalled, pollers
from surefoot.core.asks import LateMessage
from surefoot.core.entries import Compacted, Entry, SignalIgnored
from surefoot.core.errors import RunNotFound, SurefootError
from surefoot.core.executions import Execution, is_same_time
from surefoot.core.fold import apply
from surefoot.core.late_messages import late_messages
from surefoot.core.masking import Mask
from surefoot.core.messages import Heartbeat
from surefoot.core.names import UNDOABLE_TOOLS_QUERY, id_problem, next_workflow, number_of, run_of
from surefoot.core.signal_rules import reason_to_ignore
from surefoot.core.signals import Cancel, RollbackSignal, Send, Signal
from surefoot.core.state import Call, State

NEWEST = "newest"
_SHORT_HISTORY = 200
"""An open run with fewer events than this is quicker to replay than to look up."""


class PlacedEntry(NamedTuple):
    execution: str
    number: int
    """The entry's index in that execution's journal."""
    entry: Entry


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
    starts: dict[str, int] = field(default_factory=dict)
    """The same for each execution that was read, oldest first."""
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
    outlived: bool = False
    """Temporal has deleted the run's newest workflow, so this comes from the record."""

    @property
    def open(self) -> bool:
        return self.state.closed_at is None

    def mask(self) -> Mask:
        return Mask(self.state, self.calls.values())

    def placed_entries(self) -> list[PlacedEntry]:
        ends = [*list(self.starts.values())[1:], len(self.entries)]
        return [
            PlacedEntry(execution, number, entry)
            for (execution, start), end in zip(self.starts.items(), ends, strict=True)
            for number, entry in enumerate(self.entries[start:end])
        ]

    def stop_is_queued(self) -> bool:
        """Whether a valid cancel or rollback has been sent, and no worker has read it yet."""
        stops = (signal for signal in self.queued if isinstance(signal, Cancel | RollbackSignal))
        return self.cancel_requested or any(not reason_to_ignore(self.state, signal) for signal in stops)

    def late_messages(self) -> list[LateMessage]:
        """Masked, and with those that no worker has read. The first of those answer the run's open questions."""
        questions = sum(ask.kind == "question" for ask in self.state.asks.values())
        queued = [signal for signal in self.queued if isinstance(signal, Send) and not self.state.request.guard]
        return late_messages(self.state) + [
            LateMessage(
                text=self.mask().text(each.text), by=each.by, at=each.at.timestamp() if each.at else time.time()
            )
            for each in queued[questions:]
        ]

    def add(self, replayed: Replayed) -> None:
        self.execution, self.offset = replayed.execution, len(self.entries)
        self.starts[self.execution] = self.offset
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
    """Reads each execution from the record if it has all of it, and otherwise by replay."""

    def __init__(self, temporal: Temporal, *, use_record: bool = True) -> None:
        self._temporal = temporal
        self._finished: dict[str, Replayed] = {}
        self._stored = StoredJournals(temporal) if use_record else None
        self._recent: deque[str] = deque(maxlen=8)

    def note(self, workflow_id: str) -> None:
        if workflow_id not in self._recent:
            self._recent.append(workflow_id)

    def take_recent(self) -> list[str]:
        """The workflows that this client has just started or read. Temporal's list may not show their state yet."""
        recent = list(self._recent)
        self._recent.clear()
        return recent

    async def is_recorded(self, run: str) -> bool:
        """Whether the record has a run with this id. A database that fails has none."""
        return bool(await self._recorded(run))

    async def chain(self, run: str) -> list[WorkflowExecutionDescription]:
        """The run's workflows, oldest first."""
        return (await self._find(run)).workflows

    async def newest(self, run: str) -> WorkflowExecutionDescription:
        return (await self._find(run, whole=False)).workflows[-1]

    async def _find(self, run: str, *, whole: bool = True) -> Chain:
        """Find the run's chain. If two runs share an id, RUN~N selects the run that has that workflow."""
        try:
            newest, *older = await find_chains(self._temporal, run, whole=whole)
        except RunNotFound:
            # A run that only the record had may have been reopened just now, before Temporal lists its new workflow.
            recorded = await self._recorded(run)
            if recorded and (later := await consecutive(self._temporal, next_workflow(recorded[0][-1].workflow))):
                return Chain(later)
            raise
        if not older:
            return newest
        if number_of(run) > 1:
            return next((c for c in (newest, *older) if number_of(c.workflows[-1].id) >= number_of(run)), older[-1])
        # A worker refuses a run whose id is in use, so the id means the older run, unless 0.1 accepted the newer.
        last = newest.workflows[-1]
        history = RunHistory(last.id, last.task_queue)
        history.add(await replay_execution(self._temporal, last.id, last.run_id))
        return newest if history.state.accepted_spec else older[0]

    async def read(self, run: str, since: str | None = None) -> RunHistory:
        """Read the run from the execution `since`, or from its start. The state is complete either way."""
        found, recorded = await self._locate(run, whole=since is None)
        if found and found.is_partial and since not in (NEWEST, *(each.run_id for each in found.workflows)):
            found, recorded = await self._locate(run, whole=True)
        parts = []
        async with contextlib.aclosing(self._backwards(found, recorded)) as executions:
            async for part in executions:
                parts.append(part)
                if since in (NEWEST, part.execution):
                    break
        if found:
            last, end_deleted, cannot_reopen = found.workflows[-1], found.end_deleted, found.cannot_reopen
            history = RunHistory(last.id, last.task_queue, progress=await self._progress(last))
            history.stalled = is_stalled(last)
            self.note(last.id)
        else:
            end = recorded[-1]
            history, end_deleted = RunHistory(end.workflow, end.queue, outlived=True), not end.closed
            is_whole = end.closed and end.ending != "deleted" and number_of(run) <= number_of(end.workflow)
            cannot_reopen = None if is_whole else newest_is_deleted(max(end.workflow, run, key=number_of))
        for part in reversed(parts):
            history.add(part)
        if end_deleted and history.open:
            history.entries += close_terminated(history.state, history.entries[-1].at, "deleted")
        if cannot_reopen and not history.open:
            history.cannot_reopen = cannot_reopen
            history.warnings.append(cannot_reopen)
        # Cache only the run that was read last, since a client that waits or watches reads one run repeatedly.
        same_run = any(part.execution in self._finished for part in parts) or since is not None
        finished = {part.execution: part for part in parts if part.finished}
        self._finished = self._finished | finished if same_run and len(self._finished) < 100 else finished
        return history

    async def wait_until_closed_or_asking(self, run: str, *, asks: bool) -> RunHistory:
        """Wait until the run has closed or, with `asks`, waits for a person with no answer on its way."""
        while True:
            try:
                found = await self._find(run, whole=False)
            except RunNotFound:
                return await self.read(run)
            if found.end_deleted:
                return await self.read(run)
            latest = found.workflows[-1]
            async with Changes(self._temporal, latest.id, since=latest) as changes:
                while True:
                    # Check the memo first, to avoid a replay after every step of a run that is still working.
                    is_asking = asks and (await read_memo(latest)).status == "needs_human"
                    if has_ended(latest) or is_asking:
                        history = await self.read(run)
                        if not history.open or (asks and not history.queued and await self._waits(history.state)):
                            return history
                    if has_ended(latest):  # The run has been reopened since, so find its new workflow.
                        break
                    await (changes.progress() if is_asking else changes.new_memo())
                    latest = await self._temporal.get_workflow_handle(latest.id).describe()

    async def _waits(self, state: State) -> bool:
        """Whether the run really waits for a person. A parent still lists a child's ask briefly after its answer."""
        for below in (each for asks in state.child_asks.values() for each in asks):
            described = await self.describe(below.workflow)
            if described and below.ask.id not in (await read_memo(described)).open:
                return False
        return bool(state.asks or state.child_asks) and not state.validating_answers and state.replying is None

    async def _locate(self, run: str, *, whole: bool) -> tuple[Chain | None, list[Execution]]:
        """The run's workflows in Temporal, and its executions in the record. None if only the record has the newest."""
        try:
            found = await self._find(run, whole=whole)
        except RunNotFound:
            # If the database fails here, the error must not be that there is no such run.
            chains = await self._stored.chains(run_of(run)) if self._stored and not id_problem(run_of(run)) else []
            if not chains or await id_in_use(self._temporal, run):
                raise
            return None, chains[0]
        last = found.workflows[-1]
        is_first = last.id == run_of(run) and last.raw_info.first_run_id == last.run_id
        if is_first and not last.close_time and last.history_length < _SHORT_HISTORY:
            return found, []
        chains, ids = await self._recorded(run), {each.run_id for each in found.workflows}
        recorded = next((chain for chain in chains if any(each.id in ids for each in chain)), None)
        if recorded is None:  # The record may have only earlier executions, which `_backwards` joins by their ids.
            return found, next(iter(chains), [])
        goes_further = last.close_time and last.run_id in (each.id for each in recorded[:-1])
        if goes_further and await self.describe(recorded[-1].workflow) is None:
            return None, recorded
        return found, recorded

    async def _recorded(self, run: str) -> list[list[Execution]]:
        with contextlib.suppress(SurefootError):
            if self._stored and not id_problem(run_of(run)):
                return await self._stored.chains(run_of(run))
        return []

    async def _backwards(self, found: Chain | None, recorded: list[Execution]) -> AsyncGenerator[Replayed]:
        """Each execution, newest first. If an older one is lost, the next one's checkpoint has every effect."""
        known = {each.id: each for each in recorded}
        last = {number_of(each.workflow): (each.workflow, each.id) for each in recorded}
        described = {each.run_id: each for each in found.workflows} if found else {}
        if found:
            first = number_of(found.workflows[0].id)
            last = {number: each for number, each in last.items() if number < first and known[each[1]].closed}
            last |= {number_of(each.id): (each.id, each.run_id) for each in found.workflows}
        newest = number = max(last)
        while number in last:
            workflow_id, execution = last[number]
            while execution:
                try:
                    part = await self._part(
                        workflow_id, execution, known.get(execution), described.get(execution), found
                    )
                except RPCError as error:
                    if error.status == RPCStatusCode.NOT_FOUND and execution != last[newest][1]:
                        return
                    raise
                yield part
                execution = part.previous
            number -= 1

    async def _part(
        self,
        workflow_id: str,
        execution: str,
        stored: Execution | None,
        described: WorkflowExecutionDescription | None,
        found: Chain | None,
    ) -> Replayed:
        if execution in self._finished:
            return self._finished[execution]
        if self._stored and stored and (not found or _is_up_to_date(stored, described)):
            try:
                part = await self._stored.load(stored)
                # An open ask shows the answers that were refused, and only history has their content.
                if part.finished or not found or not any(isinstance(each, SignalIgnored) for each in part.entries):
                    return part
            except SurefootError:
                if not found:
                    raise
        return await replay_execution(self._temporal, workflow_id, execution)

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

    async def _progress(self, described: WorkflowExecutionDescription) -> dict[str, str]:
        beats: list[Heartbeat] = []
        for pending in described.raw_description.pending_activities:
            # A tool may send heartbeats of its own, of any shape.
            with contextlib.suppress(Exception):
                beats += await self._temporal.data_converter.decode(pending.heartbeat_details.payloads[:1], [Heartbeat])
        return {beat.call: beat.progress for beat in beats if beat.call and beat.progress}


def _is_up_to_date(stored: Execution, described: WorkflowExecutionDescription | None) -> bool:
    """Whether the record has what the history has. It may also have more, if Temporal was restored from a backup."""
    if described is None:
        return stored.finished
    if described.close_time or stored.finished:
        return is_same_time(stored.ended_at, described.close_time)
    # A signal that no worker has read leaves a task pending.
    return described.history_length == stored.events and not described.raw_description.HasField("pending_workflow_task")
