"""Sends a signal, reopening a closed run if necessary, and reports whether the run accepted it."""

import asyncio
import contextlib
import copy
import time
import uuid
from datetime import UTC, datetime

from pydantic_core import PydanticSerializationError, to_json
from temporalio.client import Client as Temporal
from temporalio.exceptions import WorkflowAlreadyStartedError

from surefoot.client.ancestors import read_messages_above, stopped_ancestor
from surefoot.client.chain import deleted_successor, ignore_not_found, newest_is_deleted, start_workflow
from surefoot.client.changes import Changes
from surefoot.client.descendants import update_from_children
from surefoot.client.reader import NEWEST, Reader, RunHistory
from surefoot.client.replay import checkpoint
from surefoot.client.scoping import refuse_wider_standing
from surefoot.client.views import Receipt, utc_time
from surefoot.client.workers import pollers
from surefoot.core.approvers import needs_another_ask, open_places, reason_not_to_count, signature_for
from surefoot.core.asks import PersonApproval, StoredAsk, call_of_ask
from surefoot.core.base import Json
from surefoot.core.effects import idle_claims, to_undo, undoable
from surefoot.core.entries import Answered, PartlyApproved, SignalEntry, SignalIgnored
from surefoot.core.errors import SurefootError
from surefoot.core.late_messages import is_behind, reason_to_read_first
from surefoot.core.names import next_workflow
from surefoot.core.restriction import UNRESTRICTED, Restriction
from surefoot.core.signal_rules import reason_to_ignore
from surefoot.core.signals import (
    Approve,
    AskResponse,
    Cancel,
    Resolve,
    ResumeSignal,
    RollbackSignal,
    Send,
    Signal,
    UndoSignal,
    Unreadable,
    read_signal,
)
from surefoot.core.state import State

# A killed worker stays listed for minutes, so only a timeout shows that it is gone. A live worker takes over its runs
# within 2 seconds.
_WORKER_WAIT_SECONDS = 5.0
_EDIT_CHECK_SECONDS = 60.0
_UNREAD = "The user has written since this call was proposed, and you may not have read that. The approval counts."


async def seconds_to_wait_for_worker(temporal: Temporal, queue: str) -> float:
    """How long to wait before reporting that there is no worker. Even with no poller, one may be starting."""
    return _WORKER_WAIT_SECONDS if await pollers(temporal, queue) else 1.0


class Sender:
    def __init__(self, temporal: Temporal, reader: Reader, restriction: Restriction = UNRESTRICTED) -> None:
        self._restriction = restriction
        self._temporal = temporal
        self._reader = reader

    async def send(self, run: str, name: str, *, shown: int | None = None, **fields: Json) -> Receipt:
        """`shown` is how many messages the approver's copy of the ask has. In a chat, it is the default of `seen`."""
        signal, is_unread = _signal(name, fields), False
        if isinstance(signal, Approve) and signal.standing:
            refuse_wider_standing(self._restriction, signal.standing)
        while True:
            history = await self._reader.read(run, since=NEWEST)
            if owner := _child_with_ask(history, signal):
                run = owner
                continue
            if history.open:
                if reason := await self._stopped_earlier(history, signal):
                    return Receipt(status="ignored", reason=reason)
                if isinstance(signal, Approve) and (ask := history.state.asks.get(signal.ask)):
                    # The run checks this too, but a sub-agent may not have been told yet of a message to its parent.
                    await read_messages_above(self._reader, history)
                    if signal.seen is None and history.state.serves_chat:
                        signal = signal.model_copy(update={"seen": shown})
                    count = len(history.late_messages())
                    if reason := reason_to_read_first(history.state, ask, signal.seen, count):
                        return Receipt(status="ignored", reason=reason)
                    is_unread = signal.seen is None and is_behind(ask, shown, count)
                sent = await self._signal(history, _known_to_worker(history, signal))
            elif receipt := await self._without_reopening(history, signal):
                return receipt
            else:
                sent = await self._reopen(history, signal)
            if sent:
                receipt = await self._receipt(run, signal, history)
                if is_unread and receipt.status != "ignored":
                    return Receipt(status=receipt.status, reason=f"{receipt.reason or ''} {_UNREAD}".strip())
                return receipt

    async def deliver(self, history: RunHistory, **fields: Json) -> bool:
        """Send a message, and wait for no receipt. False if the run has closed or reopened since `history` was read."""
        signal = _signal(Send.name, fields)
        if history.open:
            return await self._signal(history, signal)
        if refusal := await self._without_reopening(history, signal):
            raise SurefootError(refusal.reason)
        return await self._reopen(history, signal)

    async def _stopped_earlier(self, history: RunHistory, signal: Signal) -> str | None:
        """The reason that an approval is too late, if it is. The worker checks too, but cannot tell the approver."""
        state = history.state
        ask = state.asks.get(signal.ask) if isinstance(signal, Approve) else None
        if ask is None or ask.subject not in ("call", "calls"):
            return None
        stopped = state.run if history.stop_is_queued() else await stopped_ancestor(self._temporal, history.workflow)
        return stopped and f"The run {stopped} was cancelled or rolled back first, so this call will not run."

    async def _without_reopening(self, history: RunHistory, signal: Signal) -> Receipt | None:
        """The receipt for a signal to a closed run, or None if the run must be reopened for it."""
        state = history.state
        reason = None if isinstance(signal, Cancel) else reason_to_ignore(state, signal)
        if reason or not isinstance(signal, Resolve | Send | RollbackSignal | UndoSignal | ResumeSignal):
            return Receipt(status="ignored", reason=f"The run has ended ({state.status}). {reason or ''}".strip())
        if history.cannot_reopen:
            raise SurefootError(history.cannot_reopen)
        if deleted := await deleted_successor(self._temporal, history.workflow, state.closed_at or 0):
            raise SurefootError(newest_is_deleted(deleted))
        if isinstance(signal, RollbackSignal) and not await self._has_work(history, signal):
            return Receipt(status="accepted", reason="There is nothing that can be undone.")
        return None

    async def _has_work(self, history: RunHistory, signal: RollbackSignal) -> bool:
        def can_undo(state: State) -> bool:
            return any(call.unknown_cause or undoable(state, call) for call in to_undo(state, [signal.to]))

        if idle_claims(history.state) or can_undo(history.state):
            return True
        # Update a copy, because the run must be reopened from the state that its own journal gives.
        current = copy.deepcopy(history)
        await update_from_children(self._reader, current)
        if can_undo(current.state):
            return True
        tools = {call.tool for call in to_undo(current.state, [signal.to])}
        if history.outlived:  # There is no workflow to ask for undo hooks that were added later.
            return bool(tools)
        return bool(tools and tools.intersection(await self._reader.undoable_tools(history) or ()))

    async def _signal(self, history: RunHistory, signal: Signal) -> bool:
        """Return False if the workflow has just closed."""
        with ignore_not_found():
            await self._temporal.get_workflow_handle(history.workflow).signal(signal.name, _body(signal))
            return True
        return False

    async def _reopen(self, history: RunHistory, signal: Signal) -> bool:
        """Return False if another client reopened the run first. The caller then signals that client's workflow."""
        try:
            await start_workflow(
                self._temporal,
                next_workflow(history.workflow),
                history.queue,
                {"checkpoint": checkpoint(history.state)},
                history.state.request.goal,
                label=f"{signal.name}: ",
                started_at=history.state.started_at,
                start_signal=signal.name,
                start_signal_args=[_body(signal)],
            )
        except WorkflowAlreadyStartedError:
            return False
        return True

    async def _receipt(self, run: str, signal: Signal, before: RunHistory) -> Receipt:
        ask = before.state.asks.get(signal.ask) if isinstance(signal, Approve) else None
        latest = await self._reader.newest(run)
        began = time.monotonic()
        seconds = await seconds_to_wait_for_worker(self._temporal, latest.task_queue)
        async with Changes(self._temporal, latest.id, since=latest) as changes:
            while True:
                history = await self._reader.read(run, before.execution)
                if receipt := _recorded_receipt(history, signal, ask):
                    return receipt
                unread = any(queued.token == signal.token for queued in history.queued)
                left = began + (seconds if unread else _EDIT_CHECK_SECONDS) - time.monotonic()
                if left <= 0 or not history.open:
                    return _predicted_receipt(history, signal)
                # If a worker died during a workflow task, the signal enters the history only when that task times out.
                # That is not progress, so look again without it.
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(changes.progress(), min(left, _WORKER_WAIT_SECONDS))


def _signal(name: str, fields: dict[str, Json]) -> Signal:
    body = {key: value for key, value in fields.items() if value is not None}
    try:
        signal = read_signal(name, [to_json({"at": datetime.now(UTC), "token": uuid.uuid4().hex} | body)])
    except PydanticSerializationError as error:
        raise SurefootError(f"That cannot be sent as JSON ({error}). Use plain values.") from None
    if isinstance(signal, Unreadable):
        raise SurefootError(signal.reason)
    return signal


def _known_to_worker(history: RunHistory, signal: Signal) -> Signal:
    """A run that 0.1 started may still be on a 0.1 worker, which refuses `seen`. The client has checked it already."""
    agent_spec = history.state.accepted_spec
    is_old = isinstance(signal, Approve) and agent_spec and not agent_spec.short_prompt
    return signal.model_copy(update={"seen": None}) if is_old else signal


def _body(signal: Signal) -> dict[str, Json]:
    return signal.model_dump(mode="json", exclude_defaults=True)


def _child_with_ask(history: RunHistory, signal: Signal) -> str | None:
    """The workflow of the sub-agent whose ask this signal answers, if any."""
    below = (each for asks in history.state.child_asks.values() for each in asks)
    return next(
        (each.workflow for each in below if isinstance(signal, AskResponse) and each.ask.id == signal.ask), None
    )


def _recorded_receipt(history: RunHistory, signal: Signal, ask: StoredAsk | None) -> Receipt | None:
    """`ask` is the ask that the signal approves, as it was before the signal."""
    for entry in reversed(history.entries):
        if isinstance(entry, SignalEntry) and entry.token == signal.token:
            if isinstance(entry, SignalIgnored):
                reason = history.mask().text(entry.reason)
                return Receipt(status="ignored", reason=reason + _note_on_newer_ask(history, signal))
            if isinstance(entry, PartlyApproved):
                return Receipt(status="accepted", reason="Another person must also approve.")
            if isinstance(entry, Answered) and (note := _note_on_answer(history, entry, ask)):
                return Receipt(status="accepted", reason=note)
            is_queued = history.state.asks and history.state.replying is None
            if isinstance(signal, Send) and signal.text in history.state.inbox and is_queued:
                return Receipt(status="accepted", reason="The model will read it once the open asks are answered.")
            return Receipt(status="accepted")
    return None


def _note_on_answer(history: RunHistory, answer: Answered, ask: StoredAsk | None) -> str:
    if ask and needs_another_ask(ask, answer):
        return "Another person must approve your changes, in a new ask."
    call = history.state.calls.get(call_of_ask(answer.ask))
    if answer.verdict == "not_happened" and call and call.unknown_cause:
        return f"The attempt could land until {utc_time(call.settles_at):%H:%M:%S} UTC. It counts from then."
    if answer.standing:
        return f"The standing approval {answer.standing_approval} covers {answer.standing.describe()}."
    return ""


def _note_on_newer_ask(history: RunHistory, signal: Signal) -> str:
    """An edit can close one ask and open another for the same call. Whoever answers the old ask needs the new id."""
    if isinstance(signal, AskResponse) and signal.ask in history.state.answers:
        for name in history.state.asks:
            if call_of_ask(name) == call_of_ask(signal.ask):
                return f" The run now waits for an answer to a newer ask, {name}."
    return ""


def _signature(ask: StoredAsk, signal: Approve) -> PersonApproval:
    return signature_for(ask, signal.by, signal.roles, signal.at.timestamp() if signal.at else time.time())


def _reason_not_to_count(ask: StoredAsk, signal: AskResponse) -> str | None:
    if not isinstance(signal, Approve):
        return None
    return reason_not_to_count(ask, _signature(ask, signal), changes_calls=signal.changes_calls)


def _predicted_receipt(history: RunHistory, signal: Signal) -> Receipt:
    """The receipt for a signal that no worker has read: `ignored` if that is already certain, or else `queued`."""
    reason = reason_to_ignore(history.state, signal) if history.open else "The run ended before it read the signal."
    behind = ""
    if reason is None and isinstance(signal, AskResponse):
        ask = history.state.asks[signal.ask]
        if ask.expires_at is not None and signal.at and signal.at.timestamp() > ask.expires_at:
            reason = "The ask had expired."
        for earlier in history.queued:
            if earlier.token == signal.token:
                break
            if not isinstance(earlier, AskResponse) or earlier.ask != signal.ask:
                continue
            if reason_to_ignore(history.state, earlier) or _reason_not_to_count(ask, earlier):
                continue
            if isinstance(earlier, Approve) and not earlier.changes_calls:
                signatures = [*ask.signatures, _signature(ask, earlier)]
                if open_places(ask, signatures):  # The ask stays open, so a later answer still counts.
                    ask = ask.model_copy(update={"signatures": signatures})
                    continue
            other = f"An earlier answer ({earlier.name}{f', by {earlier.by}' if earlier.by else ''}) waits for a worker"
            if earlier.needs_validation:
                behind = f" {other}. This one counts only if that one is refused."
            else:
                reason = reason or f"{other}, and will win."
        reason = reason or _reason_not_to_count(ask, signal)
    if reason:
        return Receipt(status="ignored", reason=reason + _note_on_newer_ask(history, signal))
    return Receipt(status="queued", reason=f"No worker for {history.state.agent!r} has read your request yet.{behind}")
