"""What a run tells the run that started it: its open asks and holds as they change, and how it ended."""

import contextlib

from temporalio import workflow
from temporalio.exceptions import FailureError

from surefoot.core.entries import ChildAsksChanged
from surefoot.core.memo import short_goal
from surefoot.core.messages import RELAY_SIGNAL, Ending
from surefoot.core.model import Usage
from surefoot.core.run_outcomes import Cost, RunOutcome
from surefoot.core.state import State
from surefoot.workflows.guard.patches import patched

# Each change sends the whole list. Further asks still show in `pending`, and join the list as others are answered.
_MAX_RELAYED = 20


async def relay_asks(state: State) -> None:
    # A rollover can interrupt the signal that an ask has closed, so the new workflow sends the list again.
    sent: tuple[list[str], str | None] | None = None if workflow.info().continued_run_id else ([], None)
    own = workflow.info().workflow_id
    # A reopened child sends nothing, because its parent may have a new workflow id. The parent polls it instead.
    while state.request.parent and own == state.run:
        await workflow.wait_condition(lambda: _status(state, own) != sent)  # noqa: B023
        asks = state.all_asks(own, short_goal(state))[:_MAX_RELAYED]
        sent = _status(state, own)
        with contextlib.suppress(FailureError):
            parent = workflow.get_external_workflow_handle(state.request.parent.workflow)
            await parent.signal(RELAY_SIGNAL, ChildAsksChanged(run=state.run, asks=asks, held=sent[1]))


def as_replayed(update: ChildAsksChanged) -> ChildAsksChanged:
    """A worker of 0.1 dropped the newer fields of a sub-agent's signal, so a replay of its work must drop them too."""
    if update.held is not None and not patched("pauses-and-caps", update.run):
        update = update.model_copy(update={"held": None})
    if any(each.ask.signatures or each.ask.escalated for each in update.asks) and not patched(
        "approval-rules", update.run
    ):
        plain = {"signatures": [], "escalated": 0}
        asks = [each.model_copy(update={"ask": each.ask.model_copy(update=plain)}) for each in update.asks]
        update = update.model_copy(update={"asks": asks})
    return update


def ending(state: State, outcome: RunOutcome) -> Ending:
    spent, parent = state.spent, state.request.parent
    given = parent.items if parent else {}
    written = (name for name in (parent.writable if parent else ()) if name in state.workspace)
    return Ending(
        status=outcome.status,
        stop_reason=outcome.reason,
        stop_detail=outcome.detail or None,
        answer=outcome.answer,
        standing=any(call.in_effect and call.own for call in state.written()),
        spent=Cost(calls=spent.calls, usage=Usage(input_tokens=spent.tokens, usd=spent.usd, estimated=spent.estimated)),
        items={
            name: state.workspace[name].result
            for name in written
            if state.workspace[name].version > given.get(name, {}).get("version", 0)
        },
        untrusted=state.untrusted,
        requesters=[name for name in state.requesters if name not in parent.requesters] if parent else [],
    )


def _status(state: State, own: str) -> tuple[list[str], str | None]:
    """The open asks with their progress, and why a write is held."""
    asks = [each.ask for each in state.all_asks(own)[:_MAX_RELAYED]]
    return [f"{ask.id} {len(ask.signatures)} {ask.escalated}" for ask in asks], next(iter(state.holds.values()), None)
