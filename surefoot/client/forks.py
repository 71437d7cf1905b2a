"""Starts a run from a step of another run. The fork is given the original's writes, so that it never repeats them."""

import contextlib
import re
import time
import uuid
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, TypeAlias

from pydantic import ValidationError
from temporalio.client import Client as Temporal
from temporalio.exceptions import WorkflowAlreadyStartedError

from surefoot.client.chain import deleted_successor, id_in_use, newest_is_deleted, start_workflow
from surefoot.client.descendants import is_child
from surefoot.client.details import no_such_step
from surefoot.client.reader import NEWEST, Reader, RunHistory
from surefoot.client.replay import checkpoint, forked_state
from surefoot.core import entries as e
from surefoot.core.base import Json, compact_json, digest, explain_errors, json_problem
from surefoot.core.errors import SurefootError
from surefoot.core.fold import apply
from surefoot.core.fold_asks import add_requesters
from surefoot.core.names import id_problem, task_queue
from surefoot.core.request import InheritedWrite, Request
from surefoot.core.state import Call, ForkOrigin, State

Writes: TypeAlias = Literal["stub", "real"]

_SPEC = re.compile(r"rules|(openai|openai-chat|anthropic|ollama):.+")
_MAX_INSTRUCTIONS = 500_000
_STUB_BYTES = 200_000


def new_id(agent: str) -> str:
    return f"{agent[:40]}-fork-{uuid.uuid4().hex[:8]}"


async def start_fork(
    temporal: Temporal,
    reader: Reader,
    scope: str,
    run: str,
    step: int,
    model: str | None,
    instructions: str | None,
    writes: Writes,
    id: str | None,
    by: str | None,
) -> str:
    if writes not in ("stub", "real"):
        raise SurefootError(f"writes={writes!r} is not known. Pass 'stub' or 'real'.")
    if instructions is not None and (json_problem(instructions) or len(instructions.encode()) > _MAX_INSTRUCTIONS):
        raise SurefootError(f"The instructions must be plain text of at most {_MAX_INSTRUCTIONS:,} bytes.")
    original = await reader.read(run)
    if original.state.request.guard:
        raise SurefootError(
            f"The run {run!r} belongs to a guard, which has no model to decide again, so it cannot be forked. "
            "To try a call again, make it in a new run."
        )
    before, later = _split(original, step)
    if problem := id_problem(id := new_id(before.agent) if id is None else id):
        raise SurefootError(problem)
    earlier_writes = _EarlierWrites(reader)
    await earlier_writes.collect(original, step)
    if writes == "real":
        _refuse_if_unsafe(before, earlier_writes)
        if original.cannot_reopen:
            raise SurefootError(original.cannot_reopen)
        if deleted := await deleted_successor(temporal, original.workflow, original.state.closed_at or 0):
            raise SurefootError(newest_is_deleted(deleted))
    messages = [entry for entry in later if isinstance(entry, e.Messaged)]
    origin = ForkOrigin(
        run=before.run,
        step=step,
        instructions=before.origin.instructions if instructions is None and before.origin else instructions,
        made=earlier_writes.made,
        messages=[*before.inbox, *(entry.text for entry in messages)],
        answers=_answers(later),
    )
    # Waiting messages are delivered together, so the first of them can carry all of their files.
    files = [[] if at else before.inbox_files for at in range(len(before.inbox))] + [each.files for each in messages]
    if theirs := original.state.origin:
        files += theirs.files
        origin.messages, origin.answers = origin.messages + theirs.messages, theirs.answers | origin.answers
    origin.files = files if any(files) else []
    # The original's later answers and messages reach the fork too, so their senders count as its requesters.
    add_requesters(before, *original.state.requesters, by)
    request = _request(before, model, earlier_writes.stubs if writes == "stub" else None, by)
    with contextlib.suppress(WorkflowAlreadyStartedError):
        if not await id_in_use(temporal, id):
            input = {"checkpoint": checkpoint(forked_state(before, origin, request, run=id, now=time.time()))}
            label = f"Fork of {before.run} at step {step}: "
            await start_workflow(temporal, id, task_queue(before.agent, scope), input, request.goal, label=label)
            return id
    if _fork_identity((known := (await reader.read(id, NEWEST)).state).origin, known.request) != _fork_identity(
        origin, request
    ):
        raise SurefootError(f"The run {id!r} exists, and is not this same fork. Choose another id.")
    return id


def _fork_identity(origin: ForkOrigin | None, request: Request) -> object:
    return origin and (origin.run, origin.step, origin.instructions, request.model, request.stubs is None)


def _split(history: RunHistory, step: int) -> tuple[State, list[e.Entry]]:
    """The state just before the step's decision, and the entries from there on."""
    state, steps = State(), []
    for index, entry in enumerate(history.entries):
        if isinstance(entry, e.Decided):
            steps.append(state.spent.steps + 1)
            if steps[-1] == step and entry.while_waiting:
                first = state.calls[state.batch[0]].step
                raise SurefootError(f"Step {step} was a reply while the calls of step {first} waited. Fork at {first}.")
            if steps[-1] == step:
                return state, history.entries[index:]
        apply(state, entry)
    message = no_such_step(state.run, step, steps)
    if state.origin and 0 < step < state.origin.step:
        message += f" For an earlier one, fork its original, {state.origin.run}."
    raise SurefootError(message)


def _request(before: State, model: str | None, stubs: dict[str, Json] | None, by: str | None) -> Request:
    # A model that was passed as an object cannot be requested by name, so the fork uses the worker's model.
    if model is None and _SPEC.fullmatch(before.agent_spec.model):
        model = before.agent_spec.model
    changes = {"id": None, "parent": None, "environment": before.environment, "model": model, "stubs": stubs}
    try:
        return Request.model_validate(dict(before.request) | changes | {"by": by or before.request.by})
    except ValidationError as error:
        raise SurefootError(f"The fork's request is not valid: {explain_errors(error)}.") from None


def _answers(entries: list[e.Entry]) -> dict[str, str]:
    """The answers by question. A question that got two different answers, or a file, is left out: a person is asked."""
    questions = {entry.ask.id: entry.ask.prompt for entry in entries if isinstance(entry, e.Asked)}
    given = defaultdict(set)
    for entry in entries:
        if isinstance(entry, e.Answered) and entry.verdict == "answered" and entry.ask in questions and not entry.files:
            given[questions[entry.ask]].add(entry.text)
    return {question: texts.pop() for question, texts in given.items() if len(texts) == 1}


def _refuse_if_unsafe(before: State, earlier_writes: "_EarlierWrites") -> None:
    if earlier_writes.open:
        raise SurefootError(
            f"The run {earlier_writes.open[0]} is still open, and could make the same writes as a fork. "
            "Let it end or cancel it, or fork with stubs."
        )
    if earlier_writes.gone:
        raise SurefootError(f"The writes of {earlier_writes.gone[0]} can no longer be read. Fork with stubs.")
    undone = earlier_writes.undone - earlier_writes.in_effect
    if lost := [call for call in before.written() if call.in_effect and call.fingerprint in undone]:
        raise SurefootError(
            f"{lost[0].id} {lost[0].tool} has since been undone, and real writes from this step would build on it. "
            "Fork with stubs, or start a new run."
        )
    if before.request.stubs is not None and (stubbed := [call for call in before.written() if _was_stubbed(call)]):
        raise SurefootError(
            f"{before.run} took {stubbed[0].id} {stubbed[0].tool} as done without running it, so real writes "
            f"cannot follow from there. Fork at step {stubbed[0].step} or before, or with stubs."
        )


def _was_stubbed(call: Call) -> bool:
    return call.source == "stub" or not call.inherited


class _EarlierWrites:
    """The writes of a run, of its sub-agents, and of the runs that it was itself forked from."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._room = _STUB_BYTES
        self.made: dict[str, InheritedWrite] = {}
        self.stubs: dict[str, Json] = {}
        self.open: list[str] = []
        self.gone: list[str] = []
        self.undone: set[str] = set()
        self.in_effect: set[str] = set()

    async def collect(self, history: RunHistory, step: int) -> None:
        # Add writes from the fork's step onwards first: of two identical writes, the later one's result is reused.
        for ahead in (True, False):
            calls = [call for call in history.calls.values() if (call.step >= step) == ahead]
            await self._add(history, calls, ahead=ahead)
        self.made = (history.state.inherited_writes or {}) | self.made
        self.stubs = (history.state.request.stubs or {}) | self.stubs
        # If the original is itself a fork, read its originals too: they may have written more since.
        while (origin := history.state.origin) and (earlier := await self._read(origin.run)):
            if earlier.state.started_at > history.state.started_at:  # The original is gone, and its id is in use again.
                self.gone.append(origin.run)
                break
            history = earlier
            await self._add(history, list(history.calls.values()), ahead=False)

    async def _add(self, history: RunHistory, calls: list[Call], *, ahead: bool) -> None:
        self.open += [history.state.run] * history.open
        unedited, shared = _arguments_before_edits(history), _shared(history)
        for call in calls:
            for run in call.children:
                child = await self._read(run)
                if child and is_child(child.state, history.state.run, history.state.started_at):
                    await self._add(child, list(child.calls.values()), ahead=ahead)
            if call.source == "stub" or not (call.in_effect or call.effect == "undone" or call.resolved_before_settle):
                continue
            # A write that this run did not really make is read from the run that made it, in the loop of `collect`,
            # unless the run took its result before the fork's step.
            if not call.own and (ahead or call.inherited):
                continue
            # The sub-agents of a stubbed run changed nothing.
            if call.children and history.state.request.stubs is not None:
                continue
            known = None if call.unknown_cause or call.in_flight else call.result
            made = InheritedWrite(run=history.state.run, undone=call.effect in ("undoing", "undone"))
            if call.own:
                (self.undone if made.undone else self.in_effect).add(call.fingerprint)
            if ahead and known:
                problem = call.note if call.verified is False else ""
                details = {"result": known.model_dump(exclude_defaults=True), "problem": problem}
                made = made.model_copy(update=details | {"shared": shared[call.id]})
            for each in _with_replaced_calls(history, call):
                edited = each.arguments if each.approval and each.approval.edited else None
                first = unedited.get(each.id, each.proposal.arguments) if edited else each.arguments
                for fingerprint in (each.fingerprint, digest(each.tool, first)):
                    self.made.setdefault(fingerprint, made.model_copy(update={"edited": edited}))
            if known and not (known.absent or call.children or call.tool in self.stubs):
                self._room -= len(compact_json(known.value).encode())
                self.stubs |= {call.tool: known.value} if self._room > 0 else {}

    async def _read(self, run: str) -> RunHistory | None:
        try:
            return await self._reader.read(run)
        except SurefootError:
            self.gone.append(run)
            return None


def _with_replaced_calls(history: RunHistory, call: Call) -> Iterator[Call]:
    """The call, and the failed calls that it replaced. They might succeed in the fork, and repeat the write."""
    yield call
    if call.fallback_for:
        yield from _with_replaced_calls(history, history.calls[call.fallback_for])


def _arguments_before_edits(history: RunHistory) -> dict[str, dict[str, Json]]:
    """Each call's arguments before any edit, with their defaults filled in."""
    return {entry.call: entry.arguments for entry in reversed(history.entries) if isinstance(entry, e.Admitted)}


def _shared(history: RunHistory) -> defaultdict[str, dict[str, Json]]:
    items: defaultdict[str, dict[str, Json]] = defaultdict(dict)
    for entry in history.entries:
        if isinstance(entry, e.ItemShared):
            items[entry.call][entry.name] = entry.result.model_dump(exclude_defaults=True)
    return items
