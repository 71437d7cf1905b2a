"""The current state of a run's sub-agents. One that has ended can be continued or rolled back without its parent."""

import math
from dataclasses import dataclass, field

from temporalio.client import Client as Temporal

from surefoot.client.chain import id_starts_with, number_of
from surefoot.client.reader import NEWEST, Reader, RunHistory
from surefoot.client.workers import missing_workers_below, no_worker
from surefoot.core.effects import children_of, idle_claims, mark_in_effect, to_undo
from surefoot.core.entries import UndoFailed, Undone
from surefoot.core.errors import RunNotFound, SurefootError
from surefoot.core.masking import describe_call
from surefoot.core.names import MAX_ID_LENGTH, WORKFLOW, run_of
from surefoot.core.run_outcomes import Status
from surefoot.core.state import Call, State

_MAX_NAMED = 10


@dataclass
class ChildState:
    """A sub-agent's run, together with all the runs below it."""

    status: Status
    in_effect: list[str] = field(default_factory=list)
    """A description of each of its writes that is still in effect."""
    undone: bool = False
    """At least one of its writes has been undone."""
    unfinished: bool = False
    """It is open, holds an unused `once` key, or cannot be read. It needs a rollback even with no write."""

    @property
    def needs_rollback(self) -> bool:
        return bool(self.in_effect) or self.unfinished


def is_child(child: State, parent: str, parent_started_at: float) -> bool:
    """Whether this parent started the run. Its id is no proof, because a person or an older parent may have used it."""
    given = child.request.parent
    return given is not None and run_of(given.workflow) == parent and child.started_at >= parent_started_at


async def read_child(
    reader: Reader, run: str, parent: str, parent_started_at: float, *, was_undone: bool = False
) -> ChildState | None:
    """None for a run that has been deleted, or is not this parent's."""
    try:
        history = await read_with_all_calls(reader, run)
    except RunNotFound:
        return None
    except SurefootError as error:
        return ChildState("stopped", [f"whatever {run} wrote, which cannot be read ({error})"], unfinished=True)
    state = history.state
    if not is_child(state, parent, parent_started_at):
        return None
    own = [call for call in to_undo(state, [None]) if not call.children]
    if was_undone and own and history.workflow == state.run:
        # The workflow that undid these writes has been deleted. Undoing them again would be a second undo.
        return None
    below = (await update_from_children(reader, history)).values()
    return ChildState(
        status=state.status,
        in_effect=[f"{describe_call(state, call)} in {run}" for call in own]
        + [w for each in below for w in each.in_effect],
        undone=any(call.effect == "undone" and not call.children for call in state.written())
        or any(each.undone for each in below),
        unfinished=history.open or bool(idle_claims(state)) or any(each.unfinished for each in below),
    )


async def read_with_all_calls(reader: Reader, run: str) -> RunHistory:
    """Read the whole history if needed, because a checkpoint drops a guard's old writes and read-only sub-agents."""
    history = await reader.read(run, NEWEST)
    state = history.state
    if state.archive.effects or (state.compacted and any(tool.child for tool in state.agent_spec.tools.values())):
        return await reader.read(run)
    return history


async def update_from_children(
    reader: Reader, history: RunHistory, *, only: set[str] | None = None, for_rollback: bool = True
) -> dict[str, ChildState]:
    """Read the sub-agents of finished calls, and correct each call's effect in `history` to match them."""
    state, found = history.state, {}
    for call, runs in children_of(history.calls.values()):
        if not call.finished or call.in_flight:
            continue
        for run in runs:
            undone = call.effect == "undone" and call.children[run]
            wanted = only is None or run in only
            if wanted and (child := await read_child(reader, run, state.run, state.started_at, was_undone=undone)):
                found[run] = child
        _update_effect(state, call, {run: found.get(run) for run in runs}, for_rollback=for_rollback)
    return found


def _update_effect(state: State, call: Call, children: dict[str, ChildState | None], *, for_rollback: bool) -> None:
    read = {run: child for run, child in children.items() if child}
    unread_may_be_in_effect = any(call.children[run] for run in children if run not in read)
    if any(child.needs_rollback if for_rollback else child.in_effect for child in read.values()):
        state.calls.setdefault(call.id, call)
        mark_in_effect(state, call)
    elif call.in_effect and not unread_may_be_in_effect and any(child.undone for child in read.values()):
        call.effect, call.note = "undone", "Its sub-agents were rolled back."
    rolled_back = [run for run, child in read.items() if child.undone and not child.in_effect]
    if rolled_back and call.effect == "done" and not call.note:
        call.note = f"Rolled back since: {_first_few(rolled_back)}."


async def update_for_display(temporal: Temporal, reader: Reader, history: RunHistory) -> dict[str, ChildState]:
    """Like `update_from_children`, and it adds warnings. A batch can be large, so this reads only what has changed."""
    state = history.state
    children = {run: call for call, runs in children_of(history.calls.values()) for run in runs}
    if not children:
        return {}
    reopened = await _reopened_below(temporal, state.run)
    undo_ended_at = {entry.call: entry.at for entry in history.entries if isinstance(entry, Undone | UndoFailed)}
    only = set()
    for run, call in children.items():
        prefix, known_at = _id_prefix(run), undo_ended_at.get(call.id, 0)
        if any(at > known_at and (each == run or each.startswith(prefix)) for each, at in reopened):
            only.add(run)
    stopped = state.outcome is not None and state.outcome.status != "ok"
    if stopped:
        only.update([run for run, call in children.items() if call.in_effect and call.children[run]][:_MAX_NAMED])
    found = await update_from_children(reader, history, only=only, for_rollback=False)
    if stopped and (in_effect := [write for child in found.values() for write in child.in_effect]):
        history.warnings.append(f"Writes of its sub-agents are still in effect: {_first_few(in_effect)}.")
    if history.open:
        history.warnings += map(no_worker, await missing_workers_below(temporal, history.workflow))
    return found


async def _reopened_below(temporal: Temporal, run: str) -> list[tuple[str, float]]:
    """The id of each reopened descendant, with the time when it closed again."""
    query = f"WorkflowType = '{WORKFLOW}' AND {id_starts_with('WorkflowId', _id_prefix(run))}"
    return [
        (run_of(row.id), row.close_time.timestamp() if row.close_time else math.inf)
        async for row in temporal.list_workflows(query)
        if number_of(row.id) > 1
    ]


def _id_prefix(run: str) -> str:
    """The prefix of every descendant's id. A long parent id is truncated in the ids of its children."""
    return f"{run}/".encode()[: MAX_ID_LENGTH - 30].decode(errors="ignore")


def _first_few(names: list[str]) -> str:
    return "; ".join(names[:_MAX_NAMED]) + ("; and more" if len(names) > _MAX_NAMED else "")
