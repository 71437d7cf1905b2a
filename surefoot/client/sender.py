"""Sends a signal, reopening the run where that is called for, and finds out what became of it."""

import asyncio
import contextlib
import copy
import time
import uuid
from datetime import UTC, datetime

from pydantic_core import PydanticSerializationError, to_json
from temporalio.client import Client as Temporal
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from surefoot.client.ancestors import stopped_ancestor
from surefoot.client.chain import deleted_successor, newest_is_deleted
from surefoot.client.changes import changes
from surefoot.client.descendants import update_from_children
from surefoot.client.reader import NEWEST, Reader, RunHistory
from surefoot.client.views import Receipt, moment
from surefoot.client.workers import pollers
from surefoot.core.base import Json
from surefoot.core.effects import idle_claims, to_undo, undoable
from surefoot.core.entries import Answered, SignalEntry, SignalIgnored
from surefoot.core.errors import SurefootError
from surefoot.core.memo import MEMO, markdown_literal, memo_for
from surefoot.core.request import WORKFLOW, next_workflow
from surefoot.core.signals import (
    Approve,
    AskResponse,
    Cancel,
    Resolve,
    RollbackSignal,
    Send,
    Signal,
    Unreadable,
    read_signal,
    reason_to_ignore,
)
from surefoot.core.state import State
from surefoot.workflows.run.checkpoints import checkpoint

# A killed worker stays listed for minutes, so only silence tells. A live one takes over its runs in 2 seconds.
_PATIENCE = 5.0
_VETTING = 60.0


async def patience(temporal: Temporal, queue: str) -> float:
    """How long to wait for a worker before saying that there is none. One may be starting just now."""
    return _PATIENCE if await pollers(temporal, queue) else 1.0


class Sender:
    def __init__(self, temporal: Temporal, reader: Reader) -> None:
        self._temporal = temporal
        self._reader = reader

    async def send(self, run: str, name: str, **fields: Json) -> Receipt:
        signal = _signal(name, fields)
        while True:
            reading = await self._reader.read(run, since=NEWEST)
            if owner := _owner(reading, signal):
                run = owner
                continue
            if reading.open:
                if reason := await self._stopped_earlier(reading, signal):
                    return Receipt(status="ignored", reason=reason)
                sent = await self._signal(reading, signal)
            elif receipt := await self._without_reopening(reading, signal):
                return receipt
            else:
                sent = await self._reopen(reading, signal)
            if sent:
                return await self._receipt(run, signal, reading.execution)

    async def _stopped_earlier(self, reading: RunHistory, signal: Signal) -> str | None:
        """Why an approval of a call comes too late. Workers enforce this too, but could not tell the approver."""
        state = reading.state
        ask = state.asks.get(signal.ask) if isinstance(signal, Approve) else None
        if ask is None or ask.subject != "call":
            return None
        stops = (
            each
            for each in reading.queued
            if isinstance(each, Cancel | RollbackSignal) and not reason_to_ignore(state, each)
        )
        own = reading.cancel_requested or any(True for _ in stops)
        stopped = state.run if own else await stopped_ancestor(self._temporal, reading.workflow)
        return stopped and f"The run {stopped} was cancelled or rolled back first, so this call will not run."

    async def _without_reopening(self, reading: RunHistory, signal: Signal) -> Receipt | None:
        """The receipt for a signal to a closed run, or None if the run must be reopened for it."""
        state = reading.state
        reason = reason_to_ignore(state, signal) if isinstance(signal, AskResponse | RollbackSignal | Send) else None
        if reason or not isinstance(signal, Resolve | Send | RollbackSignal):
            return Receipt(status="ignored", reason=f"The run has ended ({state.status}). {reason or ''}".strip())
        if reading.cannot_reopen:
            raise SurefootError(reading.cannot_reopen)
        if deleted := await deleted_successor(self._temporal, reading.workflow, state.closed_at or 0):
            raise SurefootError(newest_is_deleted(deleted))
        if isinstance(signal, RollbackSignal) and not await self._has_work(reading, signal):
            return Receipt(status="accepted", reason="There is nothing that can be undone.")
        return None

    async def _has_work(self, reading: RunHistory, signal: RollbackSignal) -> bool:
        def can_undo(state: State) -> bool:
            return any(call.unknown_cause or undoable(state, call) for call in to_undo(state, [signal.to]))

        if idle_claims(reading.state) or can_undo(reading.state):
            return True
        # A copy, because the run is reopened from what its own journal says.
        current = copy.deepcopy(reading)
        await update_from_children(self._reader, current)
        if can_undo(current.state):
            return True
        tools = {call.tool for call in to_undo(current.state, [signal.to])}
        return bool(tools and tools.intersection(await self._reader.undoable_tools(reading) or ()))

    async def _signal(self, reading: RunHistory, signal: Signal) -> bool:
        try:
            await self._temporal.get_workflow_handle(reading.workflow).signal(signal.name, _body(signal))
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND:  # It closed just now.
                return False
            raise
        return True

    async def _reopen(self, reading: RunHistory, signal: Signal) -> bool:
        """No id is used twice. Of two who reopen a run at once, one starts the workflow and the other signals it."""
        try:
            await self._temporal.start_workflow(
                WORKFLOW,
                {"checkpoint": checkpoint(reading.state)},
                id=next_workflow(reading.workflow),
                task_queue=reading.queue,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                memo={MEMO: memo_for(reading.state.request.goal)},
                static_summary=markdown_literal(f"{signal.name}: {reading.state.request.goal}", 180),
                start_signal=signal.name,
                start_signal_args=[_body(signal)],
            )
        except WorkflowAlreadyStartedError:
            return False
        return True

    async def _receipt(self, run: str, signal: Signal, since: str) -> Receipt:
        latest = (await self._reader.chain(run))[-1]
        began = time.monotonic()
        seconds = await patience(self._temporal, latest.task_queue)
        async with changes(self._temporal, latest.id) as changed:
            while True:
                reading = await self._reader.read(run, since)
                if receipt := _recorded(reading, signal):
                    return receipt
                unread = any(queued.token == signal.token for queued in reading.queued)
                left = began + (seconds if unread else _VETTING) - time.monotonic()
                if left <= 0 or not reading.open:
                    return _foreseen(reading, signal)
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(changed(), left)


def _signal(name: str, fields: dict[str, Json]) -> Signal:
    body = {key: value for key, value in fields.items() if value is not None}
    try:
        signal = read_signal(name, [to_json(body | {"at": datetime.now(UTC), "token": uuid.uuid4().hex})])
    except PydanticSerializationError as error:
        raise SurefootError(f"That cannot be sent as JSON ({error}). Use plain values.") from None
    if isinstance(signal, Unreadable):
        raise SurefootError(signal.reason)
    return signal


def _body(signal: Signal) -> dict[str, Json]:
    return signal.model_dump(mode="json", exclude_none=True)


def _owner(reading: RunHistory, signal: Signal) -> str | None:
    """The sub-agent whose ask this answers."""
    below = (each for asks in reading.state.relayed.values() for each in asks)
    return next(
        (each.workflow for each in below if isinstance(signal, AskResponse) and each.ask.id == signal.ask), None
    )


def _recorded(reading: RunHistory, signal: Signal) -> Receipt | None:
    for entry in reversed(reading.entries):
        if isinstance(entry, SignalEntry) and entry.token == signal.token:
            if isinstance(entry, SignalIgnored):
                return Receipt(status="ignored", reason=reading.mask().text(entry.reason))
            call = reading.state.calls.get(entry.ask.partition("-")[0]) if isinstance(entry, Answered) else None
            if isinstance(entry, Answered) and entry.verdict == "not_happened" and call and call.unknown_cause:
                until = f"{moment(call.settles_at):%H:%M:%S} UTC"
                return Receipt(status="accepted", reason=f"The attempt could land until {until}. It counts from then.")
            if isinstance(signal, Send) and signal.text in reading.state.inbox and reading.state.asks:
                return Receipt(status="accepted", reason="The model will read it once the open asks are answered.")
            return Receipt(status="accepted")
    return None


def _foreseen(reading: RunHistory, signal: Signal) -> Receipt:
    """With no worker to say, what the run is certain to make of the signal."""
    reason = reason_to_ignore(reading.state, signal) if reading.open else "The run ended before it read the signal."
    if reason is None and isinstance(signal, AskResponse):
        expires_at = reading.state.asks[signal.ask].expires_at
        if expires_at is not None and signal.at and signal.at.timestamp() > expires_at:
            reason = "The ask had expired."
        for earlier in reading.queued:
            if earlier.token == signal.token:
                break
            rival = isinstance(earlier, AskResponse) and earlier.ask == signal.ask and not earlier.needs_vetting
            if rival and not reason_to_ignore(reading.state, earlier):
                reason = reason or f"An earlier answer ({earlier.name}) waits for a worker, and will win."
    if reason:
        return Receipt(status="ignored", reason=reason)
    return Receipt(status="queued", reason=f"No worker for {reading.state.agent!r} has dealt with it yet.")
