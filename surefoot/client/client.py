"""`Client`: all that the command line does, for programs."""

import asyncio
import builtins
import contextlib
import time
import uuid
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError

from surefoot.client.audit import AuditRecord, audit
from surefoot.client.chain import id_in_use
from surefoot.client.changes import worked_on
from surefoot.client.comparison import Comparison, compare
from surefoot.client.descendants import read_with_all_calls, update_for_display, update_from_children
from surefoot.client.exports import Export, gather
from surefoot.client.forks import Writes, start_fork
from surefoot.client.idleness import idle_asks
from surefoot.client.listing import Listing
from surefoot.client.parts import Child, Step, child_views, step_view
from surefoot.client.playback import Replay, play
from surefoot.client.reader import NEWEST, Reader, RunHistory
from surefoot.client.requests import checked_request
from surefoot.client.schedules import Schedule, Schedules
from surefoot.client.sender import Sender, patience
from surefoot.client.trace import Tracer, packet_at
from surefoot.client.views import Ask, Effect, Receipt, Run, RunSummary, effect_view, run_view
from surefoot.client.workers import count_workers, missing_workers_below
from surefoot.core.base import Arguments, Json
from surefoot.core.effects import idle_claims, is_covered, to_undo
from surefoot.core.entries import Entry, Requested, Status
from surefoot.core.errors import RunIdTaken, SurefootError, TemporalUnavailable
from surefoot.core.fold import fold
from surefoot.core.masking import Mask
from surefoot.core.memo import MEMO, markdown_literal, memo_for
from surefoot.core.model import Model, Packet
from surefoot.core.request import ID_CHECKED, WORKFLOW, Request, id_problem, scope_of, task_queue
from surefoot.core.signals import RollbackSignal, reason_to_ignore
from surefoot.environment.redaction import redact
from surefoot.server.connection import Connection, connect

if TYPE_CHECKING:
    from surefoot.authoring.agent import Agent


class Client:
    """Starts, answers and reads runs. Make one with `await Client.connect()`.

    Wherever a run or an ask is wanted, its id or the object will do. Reading needs no worker.
    """

    def __init__(self, connection: Connection, scope: str = "") -> None:
        self._connection = connection
        self._temporal = connection.temporal
        self._scope = scope
        self._reader = Reader(self._temporal)
        self._sender = Sender(self._temporal, self._reader)
        self._listing = Listing(self._temporal, self._reader, scope)
        self._schedules = Schedules(self._temporal, self._reader, scope)
        self._no_worker_until: dict[str, float] = {}

    @classmethod
    async def connect(cls) -> Self:
        """Connect to the server that Temporal's standard settings name, or else start and use the embedded one."""
        return cls(await connect())

    @contextlib.asynccontextmanager
    async def serving(self, *agents: "Agent", model: "str | Model | None" = None) -> AsyncIterator[None]:
        """Run a worker for the agents in this process, for the length of an `async with` block."""
        from surefoot.runtime.worker import serve

        async with serve(self._temporal, agents, model=model, scope=self._scope):
            yield

    async def start(
        self,
        agent: "str | Agent",
        goal: str,
        *,
        id: str | None = None,
        input: Any = None,
        user: str | None = None,
        role: str | None = None,
        allow: Sequence[str] | None = None,
        forbid: Sequence[str] = (),
        environment: str | None = None,
        model: str | None = None,
        by: str | None = None,
    ) -> Run:
        """Start a run. A known id gives that run again, if the request is the same, so this is safe to repeat.

        Given the `Agent` and not just its name, a request that the agent would refuse is refused here.
        """
        name, request = checked_request(
            agent,
            goal=goal,
            input=input,
            user=user,
            role=role,
            allow=allow,
            forbid=forbid,
            environment=environment,
            model=model,
            by=by,
        )
        run = f"{name[:40]}-{uuid.uuid4().hex[:12]}" if id is None else id
        if problem := id_problem(run):
            raise SurefootError(problem)
        with self._talking():
            # Temporal would allow the id if only the run's first workflow has been deleted.
            if id is not None and await id_in_use(self._temporal, run):
                return await self._same_run(run, name, request)
        return await self._start(run, name, request)

    async def _start(self, run: str, name: str, request: Request) -> Run:
        queue = task_queue(name, self._scope)
        with self._talking():
            try:
                await self._temporal.start_workflow(
                    WORKFLOW,
                    request.model_dump(mode="json", exclude_defaults=True),
                    id=run,
                    task_queue=queue,
                    id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                    memo={MEMO: memo_for(request.goal), ID_CHECKED: True},
                    static_summary=markdown_literal(request.goal, 180),
                    request_eager_start=True,
                )
            except WorkflowAlreadyStartedError:
                return await self._same_run(run, name, request)
        entries: builtins.list[Entry] = [Requested(run=run, agent=name, request=request, at=time.time())]
        return self._view(RunHistory(run, queue, fold(entries), entries))

    async def show(self, run: str | RunSummary) -> Run:
        with self._talking():
            return await self._current_view(await self._reader.read(_id(run)))

    async def wait(self, run: str | RunSummary, *, timeout: float | None = None, asks: bool = True) -> Run:
        """Wait until the run ends or needs a person. With `asks=False`, until it ends. Raises TimeoutError."""
        async with asyncio.timeout(timeout):
            with self._talking():
                return await self._current_view(await self._reader.at_rest(_id(run), asks=asks))

    async def _idle(self, run: str | RunSummary) -> bool:
        """Whether an open run, and each of its sub-agents, only waits for a person or sleeps for over a minute more."""
        with self._talking():
            return await idle_asks(self._reader, _id(run)) is not None

    async def _picked_up(self, run: str | RunSummary) -> bool:
        """Whether a worker has taken the run. It waits a few seconds for one."""
        with self._talking():
            latest = (await self._reader.chain(_id(run)))[-1]
            seconds = await patience(self._temporal, latest.task_queue)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds), contextlib.aclosing(worked_on(self._temporal, latest.id)) as tasks:
                    await anext(tasks, None)
                    return True
        return False

    async def trace(self, run: str | RunSummary) -> builtins.list[dict[str, Json]]:
        """All that has happened in the run, as flat events."""
        with self._talking():
            reading = await self._reader.read(_id(run))
        return builtins.list(map(Tracer(reading).event, reading.entries))

    async def step(self, run: str | RunSummary, step: int) -> Step:
        """One decision, with its calls and their results."""
        with self._talking():
            return step_view(await self._reader.read(_id(run)), step)

    async def children(self, run: str | RunSummary) -> builtins.list[Child]:
        """The runs of its sub-agents, in the order that they were started."""
        with self._talking():
            reading = await self._reader.read(_id(run))
            current = await update_for_display(self._temporal, self._reader, reading)
        return child_views(reading, {name: child.status for name, child in current.items()})

    async def packet(self, run: str | RunSummary, step: int) -> Packet:
        """What the model was shown for that step, built again from the journal."""
        with self._talking():
            return packet_at((await self._reader.read(_id(run))).entries, step)

    async def replay(self, run: str | RunSummary) -> Replay:
        """Each step again, with no model, tool or worker. `problems` says where today's code does not replay it."""
        with self._talking():
            return await play(await gather(self._temporal, self._reader, _id(run)))

    @staticmethod
    async def replay_file(path: str | Path) -> Replay:
        """`replay` for what `export` gave. It needs no server."""
        return await play(Export.read(Path(path)))

    async def export(self, run: str | RunSummary) -> str:
        """The run and its sub-agents as the text of one JSON file, with all of their data."""
        with self._talking():
            return (await gather(self._temporal, self._reader, _id(run))).text()

    async def fork(
        self,
        run: str | RunSummary,
        at: int,
        *,
        model: str | None = None,
        instructions: str | None = None,
        writes: Writes = "stub",
        id: str | None = None,
        by: str | None = None,
    ) -> Run:
        """Start a new run from just before that step's decision. It never repeats or undoes the original's writes."""
        with self._talking():
            fork = await start_fork(self._temporal, self._scope, _id(run), at, model, instructions, writes, id, by)
        return await self.show(fork)

    async def compare(self, fork: str | RunSummary) -> Comparison:
        """Where a fork parts from its original, and how each stands now."""
        with self._talking():
            return await compare(self._reader, _id(fork), self._view)

    async def watch(self, run: str | RunSummary) -> AsyncGenerator[dict[str, Json]]:
        """The events of `trace`, and then each new one as it happens, until the run closes."""
        with self._talking():
            reading = await self._reader.read(_id(run))
            tracer = Tracer(reading)
            async with contextlib.aclosing(self._reader.follow(reading)) as entries:
                async for entry in entries:
                    yield tracer.event(entry)

    async def list(
        self, *, agent: str | None = None, status: Status | None = None, limit: int | None = 50
    ) -> builtins.list[RunSummary]:
        """Open runs first, then the most recently closed."""
        with self._talking():
            return (await self._listing.runs_page(agent=agent, status=status, limit=limit)).logged()

    async def pending(self, *, agent: str | None = None, limit: int | None = None) -> builtins.list[Ask]:
        """The open asks of all runs, oldest first. With a `limit`, only those of the newest runs that have any."""
        with self._talking():
            return (await self._listing.asks_page(agent=agent, limit=limit)).logged()

    async def _workers(self) -> dict[str, int]:
        """How many workers each agent has, with 0 for one that has open runs and none. A killed one counts for 90 s."""
        with self._talking():
            runs = (await self._listing.runs_page(limit=1000)).items
            counts = await count_workers(self._temporal, self._scope, {run.agent for run in runs})
        waiting = {run.agent for run in runs if run.closed_at is None}
        return {agent: count for agent, count in counts.items() if count or agent in waiting}

    async def approve(
        self, run: str | RunSummary, ask: str | Ask, *, arguments: Arguments | None = None, by: str | None = None
    ) -> Receipt:
        """`arguments` edits the call: those that are named are replaced, and the rest stay."""
        return await self._send(run, "approve", ask=_id(ask), arguments=arguments, by=by)

    async def reject(
        self, run: str | RunSummary, ask: str | Ask, *, reason: str | None = None, by: str | None = None
    ) -> Receipt:
        return await self._send(run, "reject", ask=_id(ask), reason=reason, by=by)

    async def answer(self, run: str | RunSummary, ask: str | Ask, text: str, *, by: str | None = None) -> Receipt:
        return await self._send(run, "answer", ask=_id(ask), text=text, by=by)

    async def resolve(
        self, run: str | RunSummary, ask: str | Ask, *, happened: bool, result: Any = None, by: str | None = None
    ) -> Receipt:
        """Say whether a write, or an undo, happened."""
        return await self._send(run, "resolve", ask=_id(ask), happened=happened, result=result, by=by)

    async def send(self, run: str | RunSummary, text: str, *, by: str | None = None) -> Receipt:
        """The next turn of the conversation, in a run that is open or has ended. It answers an open question."""
        return await self._send(run, "send", text=text, by=by)

    async def cancel(self, run: str | RunSummary, *, reason: str | None = None, by: str | None = None) -> Receipt:
        """Stop the run. A write in flight is seen to its end first."""
        return await self._send(run, "cancel", reason=reason, by=by)

    async def rollback_plan(self, run: str | RunSummary, *, to: str | None = None) -> builtins.list[Effect]:
        """The effects that still stand, newest first: all of them, or those after the call `to`."""
        with self._talking():
            reading = await read_with_all_calls(self._reader, _id(run))
            state = reading.state
            if problem := reason_to_ignore(state, RollbackSignal.model_construct(to=to)):
                raise SurefootError(problem)
            everything = state.model_copy(update={"calls": reading.calls})
            covered = (call for call in reading.calls.values() if call.children and is_covered(everything, call, [to]))
            await update_from_children(self._reader, reading, only={name for call in covered for name in call.children})
            plan = [effect_view(state, call, Mask(state)) for call in to_undo(state, [to])]
            restored = [] if all(effect.undoable for effect in plan) else await self._undoable_tools(reading)
        return [effect.model_copy(update={"undoable": effect.undoable or effect.tool in restored}) for effect in plan]

    async def _undoable_tools(self, reading: RunHistory) -> builtins.list[str]:
        """Asking a worker that has died takes seconds, which the plan of a batch must not spend on each item."""
        if time.monotonic() < self._no_worker_until.get(reading.queue, 0):
            return []
        began = time.monotonic()
        if (tools := await self._reader.undoable_tools(reading)) is None:
            self._no_worker_until[reading.queue] = began + 5 * (time.monotonic() - began)
        return tools or []

    async def _idle_claims(self, run: str | RunSummary) -> builtins.list[str]:
        """The tools whose `once` keys the run holds with no write in effect. A rollback frees them."""
        with self._talking():
            return [call.tool for call in idle_claims((await self._reader.read(_id(run), NEWEST)).state)]

    async def _missing_workers(self, run: str | RunSummary) -> builtins.list[str]:
        """The sub-agents that the run waits for, and that no worker serves."""
        with self._talking():
            return await missing_workers_below(self._temporal, (await self._reader.chain(_id(run)))[-1].id)

    async def rollback(self, run: str | RunSummary, *, to: str | None = None, by: str | None = None) -> Receipt:
        """Stop the run if it is open, and undo its plan. `wait` for it; it is complete when the plan is then empty."""
        return await self._send(run, "rollback", to=to, by=by)

    async def add_schedule(
        self,
        agent: "str | Agent",
        goal: str,
        *,
        cron: str | None = None,
        every: str | float | timedelta | None = None,
        timezone: str = "UTC",
        id: str | None = None,
        input: Any = None,
        user: str | None = None,
        role: str | None = None,
        allow: Sequence[str] | None = None,
        forbid: Sequence[str] = (),
        environment: str | None = None,
        model: str | None = None,
    ) -> Schedule:
        """Start such a run by `cron`, or `every` so long. The same schedule again gives the one that exists."""
        name, request = checked_request(
            agent,
            goal=goal,
            input=input,
            user=user,
            role=role,
            allow=allow,
            forbid=forbid,
            environment=environment,
            model=model,
        )
        with self._talking():
            return await self._schedules.add(id, name, request, cron, every, timezone)

    async def schedules(self) -> builtins.list[Schedule]:
        with self._talking():
            return await self._schedules.all()

    async def pause_schedule(self, schedule: str | Schedule) -> Schedule:
        with self._talking():
            return await self._schedules.set_paused(_id(schedule), True)

    async def resume_schedule(self, schedule: str | Schedule) -> Schedule:
        with self._talking():
            return await self._schedules.set_paused(_id(schedule), False)

    async def run_schedule(self, schedule: str | Schedule) -> Run:
        """Start one more of its runs now, even if it is paused."""
        with self._talking():
            return await self._start(*await self._schedules.extra_run(_id(schedule)))

    async def remove_schedule(self, schedule: str | Schedule) -> None:
        """Its runs are kept, and open ones go on."""
        with self._talking():
            await self._schedules.remove(_id(schedule))

    async def audit(
        self, *, since: datetime | None = None, until: datetime | None = None, agent: str | None = None
    ) -> AsyncGenerator[AuditRecord]:
        """Every write, undo and refusal from `since` and before `until`, a run at a time. A naive time is local.

        If some runs cannot be read, it yields all the rest, and then raises a SurefootError that names them.
        """
        found = audit(self._temporal, self._scope, since and since.astimezone(), until and until.astimezone(), agent)
        with self._talking():
            async with contextlib.aclosing(found) as records:
                async for record in records:
                    yield record

    async def _scope_of(self, run: str | RunSummary) -> str:
        """Where a worker for this run must serve. A fork with stubs has queues of its own."""
        with self._talking():
            return scope_of((await self._reader.chain(_id(run)))[-1].task_queue)

    async def _send(self, run: str | RunSummary, name: str, **fields: Json) -> Receipt:
        with self._talking():
            return await self._sender.send(_id(run), name, **fields)

    async def _same_run(self, run: str, agent: str, request: Request) -> Run:
        reading = await self._reader.read(run)
        earlier = dict(reading.state.request) | {"agent": reading.state.agent, "id": None, "by": request.by}
        if differing := [name for name, value in (dict(request) | {"agent": agent}).items() if earlier[name] != value]:
            raise RunIdTaken(f"The run {run!r} exists, with another {' and '.join(differing)}. Choose another id.")
        return self._view(reading)

    async def _current_view(self, reading: RunHistory) -> Run:
        await update_for_display(self._temporal, self._reader, reading)
        return self._view(reading)

    def _view(self, reading: RunHistory) -> Run:
        return run_view(reading, self._connection.link(reading.workflow))

    @contextlib.contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            yield
        except RPCError as error:
            raise TemporalUnavailable(
                f"The Temporal server at {self._connection.address} did not do as asked: {redact(error.message)}. "
                "Runs are safe on the server. `surefoot doctor` checks it."
            ) from error


def _id(thing: str | RunSummary | Ask | Schedule) -> str:
    return thing if isinstance(thing, str) else thing.id
