"""Starts a run from another's step, with all that it must know so as to repeat none of the other's writes."""

import contextlib
import re
import time
import uuid
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, TypeAlias

from pydantic import ValidationError
from temporalio.client import Client as Temporal
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError

from surefoot.client.chain import deleted_successor, id_in_use, newest_is_deleted
from surefoot.client.descendants import is_child
from surefoot.client.reader import NEWEST, Reader, RunHistory
from surefoot.core import entries as e
from surefoot.core.base import Json, compact_json, digest, explain_errors, json_problem
from surefoot.core.errors import SurefootError
from surefoot.core.fold import apply, requested_by
from surefoot.core.memo import MEMO, markdown_literal, memo_for
from surefoot.core.request import ID_CHECKED, WORKFLOW, InheritedWrite, Request, id_problem, task_queue
from surefoot.core.state import Call, ForkOrigin, State
from surefoot.workflows.run.checkpoints import checkpoint, forked_state

Writes: TypeAlias = Literal["stub", "real"]

_SPEC = re.compile(r"rules|(openai|openai-chat|anthropic|ollama):.+")
_MAX_INSTRUCTIONS = 500_000
_STUB_BYTES = 200_000


def new_id(agent: str) -> str:
    return f"{agent[:40]}-fork-{uuid.uuid4().hex[:8]}"


async def start_fork(
    temporal: Temporal,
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
    reader = Reader(temporal)
    original = await reader.read(run)
    before, later = _split(original, step)
    if problem := id_problem(id := new_id(before.agent) if id is None else id):
        raise SurefootError(problem)
    inheritance = _Inheritance(reader)
    await inheritance.take(original, step)
    if writes == "real":
        _refuse_if_unsafe(before, inheritance)
        if original.cannot_reopen:
            raise SurefootError(original.cannot_reopen)
        if deleted := await deleted_successor(temporal, original.workflow, original.state.closed_at or 0):
            raise SurefootError(newest_is_deleted(deleted))
    origin = ForkOrigin(
        run=before.run,
        step=step,
        instructions=before.origin.instructions if instructions is None and before.origin else instructions,
        made=inheritance.made,
        messages=[*before.inbox, *(entry.text for entry in later if isinstance(entry, e.Messaged))],
        answers=_answers(later),
    )
    if theirs := original.state.origin:
        origin.messages, origin.answers = origin.messages + theirs.messages, theirs.answers | origin.answers
    # Their later answers and messages go to the fork too, though not in their names.
    requested_by(before, *original.state.requesters, by)
    request = _request(before, model, inheritance.stubs if writes == "stub" else None, by)
    with contextlib.suppress(WorkflowAlreadyStartedError):
        if not await id_in_use(temporal, id):
            await temporal.start_workflow(
                WORKFLOW,
                {"checkpoint": checkpoint(forked_state(before, origin, request, run=id, now=time.time()))},
                id=id,
                task_queue=task_queue(before.agent, scope),
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                memo={MEMO: memo_for(request.goal), ID_CHECKED: True},
                static_summary=markdown_literal(f"Fork of {before.run} at step {step}: {request.goal}", 180),
            )
            return id
    if _terms((known := (await reader.read(id, NEWEST)).state).origin, known.request) != _terms(origin, request):
        raise SurefootError(f"The run {id!r} exists, and is not this same fork. Choose another id.")
    return id


def _terms(origin: ForkOrigin | None, request: Request) -> object:
    return origin and (origin.run, origin.step, origin.instructions, request.model, request.stubs is None)


def _split(reading: RunHistory, step: int) -> tuple[State, list[e.Entry]]:
    """The state just before the step's decision, and the entries from there on."""
    state, steps = State(), []
    for index, entry in enumerate(reading.entries):
        if isinstance(entry, e.Decided):
            steps.append(state.spent.steps + 1)
            if steps[-1] == step:
                return state, reading.entries[index:]
        apply(state, entry)
    known = f"Its steps are {steps[0]} to {steps[-1]}." if steps else "It has made no decision yet."
    if state.origin and 0 < step < state.origin.step:
        known += f" For an earlier one, fork its original, {state.origin.run}."
    raise SurefootError(f"The run {state.run} has no step {step}. {known}")


def _request(before: State, model: str | None, stubs: dict[str, Json] | None, by: str | None) -> Request:
    # A model that was given as an object has no name to ask for it by, and is the worker's own.
    if model is None and _SPEC.fullmatch(before.agent_spec.model):
        model = before.agent_spec.model
    changes = {"id": None, "parent": None, "environment": before.environment, "model": model, "stubs": stubs}
    try:
        return Request.model_validate(dict(before.request) | changes | {"by": by or before.request.by})
    except ValidationError as error:
        raise SurefootError(f"The fork's request is not valid: {explain_errors(error)}.") from None


def _answers(entries: list[e.Entry]) -> dict[str, str]:
    """A question that was answered in two ways is left for a person."""
    questions = {entry.ask.id: entry.ask.prompt for entry in entries if isinstance(entry, e.Asked)}
    given = defaultdict(set)
    for entry in entries:
        if isinstance(entry, e.Answered) and entry.verdict == "answered" and entry.ask in questions:
            given[questions[entry.ask]].add(entry.text)
    return {question: texts.pop() for question, texts in given.items() if len(texts) == 1}


def _refuse_if_unsafe(before: State, inheritance: "_Inheritance") -> None:
    if inheritance.open:
        raise SurefootError(
            f"The run {inheritance.open[0]} is still open, and could make the same writes as a fork. "
            "Let it end or cancel it, or fork with stubs."
        )
    if inheritance.gone:
        raise SurefootError(f"The writes of {inheritance.gone[0]} can no longer be read. Fork with stubs.")
    taken_back = inheritance.undone - inheritance.standing
    if lost := [call for call in before.written() if call.in_effect and call.fingerprint in taken_back]:
        raise SurefootError(
            f"{lost[0].id} {lost[0].tool} has since been undone, and real writes from this step would build on it. "
            "Fork with stubs, or start a new run."
        )
    if before.request.stubs is not None and (pretended := [call for call in before.written() if _pretended(call)]):
        raise SurefootError(
            f"{before.run} took {pretended[0].id} {pretended[0].tool} as done without running it, so real writes "
            f"cannot follow from there. Fork at step {pretended[0].step} or before, or with stubs."
        )


def _pretended(call: Call) -> bool:
    return call.source == "stub" or not call.inherited


class _Inheritance:
    """The writes of a run, of its sub-agents, and of the runs that it was itself forked from."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._room = _STUB_BYTES
        self.made: dict[str, InheritedWrite] = {}
        self.stubs: dict[str, Json] = {}
        self.open: list[str] = []
        self.gone: list[str] = []
        self.undone: set[str] = set()
        self.standing: set[str] = set()

    async def take(self, reading: RunHistory, step: int) -> None:
        # Of two like writes, the one that the fork has yet to meet gives the result.
        for ahead in (True, False):
            calls = [call for call in reading.calls.values() if (call.step >= step) == ahead]
            await self._add(reading, calls, ahead=ahead)
        self.made = (reading.state.inherited_writes or {}) | self.made
        self.stubs = (reading.state.request.stubs or {}) | self.stubs
        # An earlier original may have written more since it was forked.
        while (origin := reading.state.origin) and (earlier := await self._read(origin.run)):
            if earlier.state.started_at > reading.state.started_at:  # The original is gone, and its id is in use again.
                self.gone.append(origin.run)
                break
            reading = earlier
            await self._add(reading, list(reading.calls.values()), ahead=False)

    async def _add(self, reading: RunHistory, calls: list[Call], *, ahead: bool) -> None:
        self.open += [reading.state.run] * reading.open
        gated, shared = _gated(reading), _shared(reading)
        for call in calls:
            for run in call.children:
                child = await self._read(run)
                if child and is_child(child.state, reading.state.run, reading.state.started_at):
                    await self._add(child, list(child.calls.values()), ahead=ahead)
            if call.source == "stub" or not (call.in_effect or call.effect == "undone" or call.resolved_before_settle):
                continue
            # What stood in for a write is known from the earlier original, until the fork has seen it too.
            if not call.own and (ahead or call.inherited):
                continue
            # The sub-agents of a stubbed run changed nothing.
            if call.children and reading.state.request.stubs is not None:
                continue
            known = None if call.unknown_cause or call.in_flight else call.result
            made = InheritedWrite(run=reading.state.run, undone=call.effect in ("undoing", "undone"))
            if call.own:
                (self.undone if made.undone else self.standing).add(call.fingerprint)
            if ahead and known:
                problem = call.note if call.verified is False else ""
                told = {"result": known.model_dump(exclude_defaults=True), "problem": problem}
                made = made.model_copy(update=told | {"shared": shared[call.id]})
            for each in _forerunners(reading, call):
                edited = each.arguments if each.approval and each.approval.edited else None
                first = gated.get(each.id, each.proposal.arguments) if edited else each.arguments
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


def _forerunners(reading: RunHistory, call: Call) -> Iterator[Call]:
    """The call, and those that it was the fallback for: in the fork they might work, and do the same job again."""
    yield call
    if call.fallback_for:
        yield from _forerunners(reading, reading.calls[call.fallback_for])


def _gated(reading: RunHistory) -> dict[str, dict[str, Json]]:
    """Each call's arguments before any edit, with their defaults filled in."""
    return {entry.call: entry.arguments for entry in reversed(reading.entries) if isinstance(entry, e.Admitted)}


def _shared(reading: RunHistory) -> defaultdict[str, dict[str, Json]]:
    items: defaultdict[str, dict[str, Json]] = defaultdict(dict)
    for entry in reading.entries:
        if isinstance(entry, e.ItemShared):
            items[entry.call][entry.name] = entry.result.model_dump(exclude_defaults=True)
    return items
