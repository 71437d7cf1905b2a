"""What became of an ask: the answers that wait for a worker, the answer that counted, and what its call then did."""

import asyncio
import contextlib
from datetime import datetime
from typing import Literal, TypeAlias

from temporalio.api.enums.v1 import EventType
from temporalio.client import Client as Temporal
from temporalio.service import RPCError

from surefoot.client.ask_views import ask_in, masked_edits, open_asks
from surefoot.client.chain import events_backwards
from surefoot.client.reader import NEWEST, Reader, RunHistory
from surefoot.client.views import Ask, utc_time
from surefoot.core import entries as e
from surefoot.core.approvers import needs_another_ask
from surefoot.core.asks import PersonApproval, StoredAsk, Verdict
from surefoot.core.base import Arguments, Record
from surefoot.core.calls import UNCONFIRMED
from surefoot.core.errors import RunNotFound, SurefootError
from surefoot.core.masking import masked_arguments
from surefoot.core.state import Call

CHECKED_ASKS = 50
"""A list of asks shows the queued and ignored answers of this many, because each costs a request to Temporal."""
_PAGE_EVENTS, _MAX_EVENTS = 6, 60

CallOutcome: TypeAlias = Literal["waiting", "running", "done", "not_done", "unknown", "undone", "asked_again"]
_BY_URGENCY = ("unknown", "asked_again", "running", "waiting", "not_done", "done", "undone")


class CountedAnswer(Record):
    verdict: Verdict
    by: str | None
    at: datetime
    text: str
    """The person's reason, or their answer to a question."""
    arguments: Arguments | None
    """All of the call's arguments, if the person edited any."""
    edits: dict[str, Arguments] = {}
    """In an ask for several calls: such arguments, by the id of the call."""
    strike: list[str] = []
    partial: bool = False
    """The person changed the calls, and someone else must approve the changed ones in a new ask."""
    standing_approval: str | None = None
    """The id of the standing approval that the person granted."""


class CallStatus(Record):
    """What one call has done since it was approved. The fields mean what they do in `AskStatus`."""

    call: str
    outcome: CallOutcome
    detail: str
    next_ask: str | None
    final: bool


class AskStatus(Record):
    ask: Ask
    goal: str
    """The run's whole goal."""
    open: bool
    answer: CountedAnswer | None
    """None while the ask is open, and if the run was terminated first."""
    outcome: CallOutcome | None = None
    """What the call has done since a person approved it. Of several calls, the one that most needs attention."""
    detail: str = ""
    """Why the call waits, was not done, asked again, has an unknown outcome or failed its verification."""
    next_ask: str | None = None
    """A later ask in this run about the same call, or about the model's next try with the same tool."""
    calls: list[CallStatus] = []
    """In an approved ask for several calls: each call that was not struck out."""
    final: bool
    """Only a rollback or a new message can change this status now."""


def ask_status(history: RunHistory, name: str) -> AskStatus:
    state, mask = history.state, history.mask()
    asked = {entry.ask.id: entry.ask for entry in history.entries if isinstance(entry, e.Asked)} | state.asks
    if name not in asked:
        raise RunNotFound(f"The run {state.run!r} has no ask {name!r}.")
    ask, is_open = asked[name], name in state.asks
    if not is_open:
        partial = (each for each in history.entries if isinstance(each, e.PartlyApproved) and each.ask == name)
        signatures = [*ask.signatures, *(PersonApproval(by=each.by, roles=each.roles) for each in partial)]
        ask = ask.model_copy(update={"signatures": signatures})
    entry = next((each for each in history.entries if isinstance(each, e.Answered) and each.ask == name), None)
    answer = entry and CountedAnswer(
        verdict=entry.verdict,
        by=entry.by,
        at=utc_time(entry.at),
        text=mask.text(entry.text),
        arguments=entry.arguments and masked_arguments(state, ask.tool or "", entry.arguments),
        edits=masked_edits(history, entry.edits),
        strike=entry.struck,
        partial=needs_another_ask(ask, entry),
        standing_approval=entry.standing_approval,
    )
    view, goal = ask_in(history, ask), mask.text(state.request.goal)
    status = AskStatus(ask=view, goal=goal, open=is_open, answer=answer, final=not is_open)
    if not (entry and entry.verdict == "approved" and ask.subject in ("call", "calls")):
        return status
    later = [each for each in list(asked.values())[list(asked).index(name) + 1 :] if each.opened_at >= entry.at]
    approved = [each for each in _calls_of(ask) if each in history.calls and each not in entry.struck]
    if not (calls := [_call_status(history, each, entry.at, later) for each in approved]):
        return status
    first = min(calls, key=lambda each: _BY_URGENCY.index(each.outcome))
    return status.model_copy(
        update={
            "outcome": first.outcome,
            "detail": "" if ask.calls else first.detail,
            "next_ask": first.next_ask,
            "calls": calls if ask.calls else [],
            "final": all(each.final for each in calls),
        }
    )


def _calls_of(ask: StoredAsk) -> dict[str, str | None]:
    """The tool of each call that the ask is about, by the call's id."""
    return {ask.call: ask.tool} if ask.call else {each.call: each.tool for each in ask.calls}


def _call_status(history: RunHistory, name: str, approved_at: float, later: list[StoredAsk]) -> CallStatus:
    state, call = history.state, history.calls[name]
    tool = call.tool
    while call.fallback:
        call = history.calls[call.fallback]
    again = next((ask for ask in later if any(each.rstrip("f") == name.rstrip("f") for each in _calls_of(ask))), None)
    outcome, detail = _outcome(call, history.open)
    if again and again.subject in ("call", "calls") and (again.kind == "approval" or again.id in state.asks):
        outcome, detail = "asked_again", _evidence_change(history, call, approved_at, again.opened_at)
    elif outcome == "not_done" and not state.request.guard:  # A guard's other calls are not tries of this one.
        tries = (ask for ask in later if ask.subject in ("call", "calls") and tool in _calls_of(ask).values())
        again = next(tries, None)
    elif again and again.id not in state.asks:
        again = None
    unverified = call.verified is None and "verify" in state.definition(call).hooks
    settled = outcome in ("asked_again", "undone") or (outcome == "done" and not unverified)
    no_more_tries = outcome == "not_done" and bool(again or state.request.guard)
    return CallStatus(
        call=name,
        outcome=outcome,
        detail=history.mask().text(detail),
        next_ask=again.id if again else None,
        final=settled or no_more_tries or not (history.open or state.asks),
    )


def _evidence_change(history: RunHistory, call: Call, since: float, until: float) -> str:
    checks = (each for each in history.entries if isinstance(each, e.Validated) and since <= each.at <= until)
    return next(
        (each.problem for each in checks if (each.what, each.call) == ("evidence", call.id) and each.problem), ""
    )


def _outcome(call: Call, run_is_open: bool) -> tuple[CallOutcome, str]:
    if call.effect == "undone":
        return "undone", ""
    if call.result:
        return "done", call.note if call.verified is False else ""
    if call.unknown_cause:
        return "unknown", call.unknown_cause.message
    if call.failure:
        return "not_done", call.failure.message + (f" {UNCONFIRMED}" if call.unconfirmed else "")
    if not run_is_open:
        return "not_done", "The run ended first."
    return ("waiting", call.held or "") if call.held or call.started_at is None else ("running", "")


async def with_sent_answers(temporal: Temporal, reader: Reader, asks: list[Ask]) -> list[Ask]:
    """Add the queued and the ignored answers. A memo cannot have them, because only a worker updates a memo."""
    since = {ask.workflow: ask.opened_at for ask in reversed(asks[:CHECKED_ASKS])}
    current: dict[tuple[str, str], Ask] = {}

    async def check(workflow: str, opened_at: datetime) -> None:
        # The run may have been deleted since it was listed. Its ask is then shown as the memo has it.
        with contextlib.suppress(RPCError, SurefootError):
            if await _may_have_signal(temporal, workflow, opened_at):
                current.update({(ask.workflow, ask.id): ask for ask in open_asks(await reader.read(workflow, NEWEST))})

    await asyncio.gather(*(check(*each) for each in since.items()))
    return [current.get((ask.workflow, ask.id), ask) for ask in asks]


async def _may_have_signal(temporal: Temporal, workflow: str, since: datetime) -> bool:
    """Whether a signal has arrived since that time. After `_MAX_EVENTS` newer events, this assumes that one has."""
    count = 0
    async with contextlib.aclosing(events_backwards(temporal, workflow, _PAGE_EVENTS)) as events:
        async for event in events:
            if event.event_time.ToNanoseconds() / 1e9 < since.timestamp():
                return False
            count += 1
            if event.event_type == EventType.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED or count >= _MAX_EVENTS:
                return True
    return False
