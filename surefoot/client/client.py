"""`Client`: everything that the command line does, as a Python API."""

import asyncio
import builtins
import contextlib
import uuid
from collections.abc import AsyncGenerator, AsyncIterator, Mapping, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from weakref import WeakKeyDictionary

from surefoot.client.ancestors import read_messages_above
from surefoot.client.audit import AuditRecord
from surefoot.client.calls import REPLY_SECONDS, Caller, Outcome
from surefoot.client.chat.events import ChatEvent
from surefoot.client.chat.following import OpenTurn
from surefoot.client.chat.turns import TurnRequest
from surefoot.client.child_effects import with_child_effects
from surefoot.client.comparison import Comparison, compare
from surefoot.client.descendants import update_for_display
from surefoot.client.details import Child, Step, child_views, step_view
from surefoot.client.erasure.report import Erasure
from surefoot.client.exports import Export, build_export
from surefoot.client.follower import entries_until_closed
from surefoot.client.forks import Writes, start_fork
from surefoot.client.internals import ClientInternals
from surefoot.client.packets import packet_at
from surefoot.client.reader import NEWEST, Reader, RunHistory
from surefoot.client.requests import checked_call, checked_filters, checked_request
from surefoot.client.resuming import resume_matching
from surefoot.client.rollback_plans import RollbackPlanner
from surefoot.client.schedules import Schedule, Schedules
from surefoot.client.scoping import narrower, refuse_other_methods
from surefoot.client.step_replay import Replay, replay_steps
from surefoot.client.trace import Tracer
from surefoot.client.undo_jobs import UndoJob, UndoJobs
from surefoot.client.undo_plans import UndoPlan, UndoPlanner
from surefoot.client.uploads import Uploads, checked_files, text_or_names, upload
from surefoot.client.views import Ask, CostGroup, CostRow, Effect, Receipt, Reindexed, Run, RunSummary
from surefoot.core.base import Arguments, Json, digest
from surefoot.core.controls import CapStatus, Pause
from surefoot.core.errors import RunNotFound, SurefootError
from surefoot.core.files import File
from surefoot.core.filters import Filters, RunFilters
from surefoot.core.fold_files import files_in
from surefoot.core.model import Model, Packet
from surefoot.core.names import id_problem
from surefoot.core.restriction import UNRESTRICTED, Restriction
from surefoot.core.run_outcomes import Status
from surefoot.core.standing import StandingApproval
from surefoot.server.connection import Connection, connect
from surefoot.storage import attachments
from surefoot.storage.payloads import store_of

if TYPE_CHECKING:
    from surefoot.authoring.agent import Agent
    from surefoot.authoring.guard import Guard

_INTERNALS: WeakKeyDictionary["Client", ClientInternals] = WeakKeyDictionary()


class Client:
    """Starts, answers and reads runs. Make one with `await Client.connect()`.

    A method that takes a run or an ask accepts its id or the object. Reading needs no worker.
    """

    def __init__(self, connection: Connection, scope: str = "", restriction: Restriction = UNRESTRICTED) -> None:
        shared = self._internals = _INTERNALS[self] = ClientInternals(connection, scope, restriction)
        self._temporal, self._scope, self._reader, self._fleet = shared.temporal, scope, shared.reader, shared.fleet
        self._schedules = Schedules(self._temporal, self._reader, scope, restriction)
        # A call must see a run that is hidden from this client, or it would try for ever to start that run.
        self._caller = Caller(self._temporal, Reader(self._temporal), scope)
        self._rollback_planner = RollbackPlanner(self._reader)
        if restriction:
            refuse_other_methods(self, restriction)

    @classmethod
    async def connect(cls) -> Self:
        """Connect to the server that Temporal's standard settings name, or else start and use the embedded one."""
        return cls(await connect())

    def scoped(self, *, tenant: str | None = None, user: str | None = None) -> "Client":
        """A client for only this tenant's or user's runs. Its new runs belong to them, and other runs are not found."""
        return Client(self._internals.connection, self._scope, narrower(self._internals.restriction, tenant, user))

    @contextlib.asynccontextmanager
    async def serving(self, *agents: "Agent", model: "str | Model | None" = None) -> AsyncIterator[None]:
        """Run a worker for the agents in this process, for the length of an `async with` block."""
        from surefoot.runtime.worker import serve

        async with serve(self._temporal, agents, model=model, scope=self._scope):
            yield

    async def start(
        self,
        agent: "str | Agent",
        goal: str = "",
        *,
        files: Uploads = (),
        id: str | None = None,
        input: Any = None,
        user: str | None = None,
        tenant: str | None = None,
        role: str | None = None,
        allow: Sequence[str] | None = None,
        forbid: Sequence[str] = (),
        environment: str | None = None,
        model: str | None = None,
        by: str | None = None,
    ) -> Run:
        """Start a run. This is safe to repeat: the same id with the same request returns the existing run.

        If `agent` is an `Agent` and not a name, a request that it would refuse raises an error here.

        Args:
            files: Images and PDFs for the model. With them, the goal may be empty.
            id: The run's id. By default, a new one is made.
            input: Data for the run, which must fit the agent's `input` type.
            user: Whom the run acts for. Tools get it in `ctx`, as they do `tenant`, `role` and `environment`.
            allow: The run may use only these tools.
            forbid: The run may not use these tools.
            model: A spec such as "anthropic:NAME", in place of the agent's model.
            by: Who starts the run. It becomes `Run.started_by`.
        """
        files = await checked_files(files)
        name, request = checked_request(
            agent,
            goal=text_or_names(goal, files),
            input=input,
            **self._internals.identity(user, tenant),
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
        with self._internals.rpc_errors():
            if files:
                request = request.model_copy(update={"files": await upload(self._temporal, run, files)})
            # Temporal would allow the id if only the run's first workflow has been deleted.
            if id is not None and await self._internals.id_in_use(run):
                return await self._internals.existing_run(run, name, request)
        return await self._internals.start(run, name, request)

    async def chat(
        self,
        agent: "str | Agent",
        text: str | None = None,
        *,
        id: str,
        files: Uploads = (),
        key: str | None = None,
        after: str | None = None,
        input: Any = None,
        user: str | None = None,
        tenant: str | None = None,
        role: str | None = None,
        allow: Sequence[str] | None = None,
        forbid: Sequence[str] = (),
        environment: str | None = None,
        model: str | None = None,
        by: str | None = None,
    ) -> AsyncGenerator[ChatEvent]:
        """One turn of a chat, with only what the customer may see. It ends with `waiting`, `question` or `done`.

        The first message starts the run, as `start` does. Every later request must have the same `user` and `tenant`.

        Args:
            text: The customer's message. With none, nothing is sent, and you get a `history` event and the newest turn.
            files: Images and PDFs that come with the message. With them, the text may be left out.
            key: Names the message. A repeated request with the same key is the same turn, and gives its events again.
            after: The id of the last event that you have. After a `waiting`, this waits for what the agent does next.
        """
        limits = {"role": role, "allow": allow, "forbid": forbid, "environment": environment}
        fields = {"input": input, "model": model, "by": by, "user": user, "tenant": tenant, **limits}
        request = await TurnRequest.of(self._internals, agent, id, text, files, key, after, **fields)
        async with contextlib.aclosing((await OpenTurn.of(request)).events()) as events:
            async for event in events:
                yield event

    async def call(
        self,
        guard: "str | Guard",
        tool: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        run: str | None = None,
        key: str | None = None,
        user: str | None = None,
        role: str | None = None,
        tenant: str | None = None,
        goal: str | None = None,
        reason: str = "",
        by: str | None = None,
        wait: float | None = 30,
        until_asked: bool = False,
    ) -> Outcome:
        """Call a guard's tool. This is safe to repeat: the same `key` in the same `run` is always the same call.

        Args:
            run: Groups calls into one run. With none, the key alone names the call, which gets a run of its own.
            key: Names the call. With none, each use of this method is a new call.
            goal: What the run is for, which approvers see. Only the run's first call sets it.
            reason: Why this call is made, which its approver sees.
            by: Who calls. A run that was started under one name refuses a call under another.
            wait: Seconds to wait for the call to end, before returning `pending`. None waits for ever.
            until_asked: Also return as soon as the call needs a person, so that you can tell somebody.
        """
        if wait is not None and not (isinstance(wait, int | float) and wait >= 0):
            raise SurefootError(f"The call has wait={wait!r}. Pass 0 or more seconds, or None to wait for ever.")
        who = self._internals.identity(user, tenant) | {"role": role, "by": by}
        goal = goal or f"Calls to {guard if isinstance(guard, str) else guard.name}"
        name, start = checked_request(guard, goal=goal, input=None, guard=True, **who)
        key = uuid.uuid4().hex if key is None else key
        request = checked_call(
            name, tool, arguments, key=key, reason=reason, wait=wait is None or wait >= REPLY_SECONDS, **who
        )
        run = f"{name[:40]}-{digest(self._scope, who['tenant'], key)[:20]}" if run is None else run
        if problem := id_problem(run):
            raise SurefootError(problem)
        with self._internals.rpc_errors():
            await self._internals.refuse_hidden_id(run)
            return await self._caller.call(run, start, request, wait, until_asked=until_asked)

    async def show(self, run: str | RunSummary) -> Run:
        """The run as it is now: its status, answer, open asks, calls and effects."""
        with self._internals.rpc_errors():
            return await self._current_view(await self._reader.read(_id(run)))

    async def wait(self, run: str | RunSummary, *, timeout: float | None = None, asks: bool = True) -> Run:
        """Wait until the run ends or needs a person. With `asks=False`, until it ends. Raises TimeoutError."""
        async with asyncio.timeout(timeout):
            with self._internals.rpc_errors():
                return await self._current_view(await self._reader.wait_until_closed_or_asking(_id(run), asks=asks))

    async def trace(self, run: str | RunSummary) -> builtins.list[dict[str, Json]]:
        """Everything that has happened in the run, as a list of flat events."""
        history = await self._internals.read(_id(run))
        return builtins.list(map(Tracer(history).event, history.entries))

    async def step(self, run: str | RunSummary, step: int) -> Step:
        """One decision, with its calls and their results."""
        return step_view(await self._internals.read(_id(run)), step)

    async def children(self, run: str | RunSummary) -> builtins.list[Child]:
        """The runs of the run's sub-agents, in the order that they were started."""
        with self._internals.rpc_errors():
            history = await self._reader.read(_id(run))
            current = await update_for_display(self._temporal, self._reader, history)
        return child_views(history, {name: child.status for name, child in current.items()})

    async def packet(self, run: str | RunSummary, step: int) -> Packet:
        """What the model was shown for that step, built again from the journal."""
        return packet_at((await self._internals.read(_id(run))).entries, step)

    async def replay(self, run: str | RunSummary) -> Replay:
        """Replay the run with no model, tool or worker. `problems` says where this version fails to replay it."""
        with self._internals.rpc_errors():
            return await replay_steps(await build_export(self._temporal, self._reader, _id(run)))

    @staticmethod
    async def replay_file(path: str | Path) -> Replay:
        """Replay a file that holds the result of `export`. This needs no server."""
        return await replay_steps(Export.read(Path(path)))

    async def export(self, run: str | RunSummary) -> str:
        """The run and its sub-agents as the text of one JSON file, with all of their data."""
        with self._internals.rpc_errors():
            return (await build_export(self._temporal, self._reader, _id(run))).text()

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
        with self._internals.rpc_errors():
            await self._internals.refuse_hidden_id(id or "")
            fork = await start_fork(
                self._temporal, self._reader, self._scope, _id(run), at, model, instructions, writes, id, by
            )
        return await self.show(fork)

    async def compare(self, fork: str | RunSummary) -> Comparison:
        """The first step at which a fork differs from its original, and the current state of both."""
        with self._internals.rpc_errors():
            return await compare(self._reader, _id(fork), self._internals.view)

    async def watch(self, run: str | RunSummary) -> AsyncGenerator[dict[str, Json]]:
        """The events of `trace`, and then each new one as it happens, until the run closes."""
        with self._internals.rpc_errors():
            history = await self._reader.read(_id(run))
            tracer = Tracer(history)
            async with contextlib.aclosing(entries_until_closed(self._temporal, history)) as entries:
                async for entry in entries:
                    yield tracer.event(entry)

    async def list(
        self,
        *,
        agent: str | None = None,
        user: str | None = None,
        tenant: str | None = None,
        tool: str | None = None,
        version: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        status: Status | None = None,
        stop_reason: str | None = None,
        search: str | None = None,
        limit: int | None = 50,
    ) -> builtins.list[RunSummary]:
        """Open runs first, then the most recently closed. `since` and `until` apply to the time of a run's start."""
        filters = checked_filters(RunFilters, locals())
        with self._internals.rpc_errors():
            return (await self._fleet.runs_page(filters, limit=limit)).logged()

    async def pending(
        self, *, agent: str | None = None, user: str | None = None, tenant: str | None = None, limit: int | None = None
    ) -> builtins.list[Ask]:
        """The open asks of all runs, oldest first. With a `limit`, only those of the newest runs that have any."""
        filters = checked_filters(RunFilters, locals())
        with self._internals.rpc_errors():
            return (await self._fleet.asks_page(filters, limit=limit)).logged()

    async def approve(
        self,
        run: str | RunSummary,
        ask: str | Ask,
        *,
        arguments: Arguments | None = None,
        by: str | None = None,
        edits: dict[str, Arguments] | None = None,
        strike: builtins.list[str] | None = None,
        standing: Mapping[str, Any] | None = None,
        seen: int | None = None,
    ) -> Receipt:
        """Approve an ask. `arguments` edits the call: the named arguments are replaced, and the others are kept.

        In an ask for several calls, `edits` has such arguments by the call's id, and `strike` lists calls to leave out.

        `standing` also approves later calls, as in {"covers": "user", "duration": "8h", "at_most": {"amount": 50}}.

        `seen` is how many of the ask's `messages` the approver was shown. If there are more, the approval is ignored.
        In a chat, it defaults to the number that your `Ask` object has, or to 0 if you pass the ask's id.
        """
        changes = {"arguments": arguments, "edits": edits or {}, "strike": strike or [], "standing": standing}
        shown = len(ask.messages) if isinstance(ask, Ask) else None
        return await self._internals.send(_id(run), "approve", ask=_id(ask), by=by, seen=seen, shown=shown, **changes)

    async def reject(
        self, run: str | RunSummary, ask: str | Ask, *, reason: str | None = None, by: str | None = None
    ) -> Receipt:
        """Reject a call or a question, or stop a blocked run. The model is told the reason."""
        return await self._internals.send(_id(run), "reject", ask=_id(ask), reason=reason, by=by)

    async def answer(self, run: str | RunSummary, ask: str | Ask, text: str, *, by: str | None = None) -> Receipt:
        """Answer a question that the model has asked."""
        return await self._internals.send(_id(run), "answer", ask=_id(ask), text=text, by=by)

    async def resolve(
        self, run: str | RunSummary, ask: str | Ask, *, happened: bool, result: Any = None, by: str | None = None
    ) -> Receipt:
        """Say whether a write, or an undo, happened."""
        return await self._internals.send(_id(run), "resolve", ask=_id(ask), happened=happened, result=result, by=by)

    async def send(
        self, run: str | RunSummary, text: str = "", *, files: Uploads = (), by: str | None = None
    ) -> Receipt:
        """Send the next message to a run, whether it is open or has ended. The message answers an open question."""
        stored = None
        if checked := await checked_files(files):
            # Read the run first, so that nothing is stored for a run that this client cannot reach.
            stored = await upload(self._temporal, (await self._internals.read(_id(run), NEWEST)).state.run, checked)
        return await self._internals.send(_id(run), "send", text=text_or_names(text, checked), files=stored, by=by)

    async def file(self, run: str | RunSummary, id: str) -> File:
        """The content of one of the run's `files`, as it was sent."""
        history = await self._internals.read(_id(run))
        for file in files_in(history.entries, history.state):
            if file.id == id:
                return await asyncio.to_thread(attachments.load, store_of(self._temporal), file)
        raise RunNotFound(f"The run {history.state.run!r} has no file {id!r}. Its `files` list the ids.")

    async def cancel(self, run: str | RunSummary, *, reason: str | None = None, by: str | None = None) -> Receipt:
        """Stop the run. A write in progress finishes first."""
        return await self._internals.send(_id(run), "cancel", reason=reason, by=by)

    async def rollback_plan(self, run: str | RunSummary, *, to: str | None = None) -> builtins.list[Effect]:
        """The writes still in effect, newest first: all of them, or those after the call `to`."""
        with self._internals.rpc_errors():
            return await self._rollback_planner.plan(_id(run), to)

    async def rollback(self, run: str | RunSummary, *, to: str | None = None, by: str | None = None) -> Receipt:
        """Stop the run if it is open, and undo its writes. It is complete if `rollback_plan` is empty after `wait`."""
        return await self._internals.send(_id(run), "rollback", to=to, by=by)

    async def pause(
        self,
        *,
        agent: str | None = None,
        tool: str | None = None,
        tenant: str | None = None,
        reason: str | None = None,
        by: str | None = None,
    ) -> Pause:
        """Hold the matching writes on every worker, from when this returns. It refuses if a worker would not see it."""
        with self._internals.rpc_errors():
            return await self._internals.controls.pause(agent=agent, tool=tool, tenant=tenant, reason=reason, by=by)

    async def unpause(
        self, *, agent: str | None = None, tool: str | None = None, tenant: str | None = None
    ) -> Pause | None:
        """End the pause that has exactly this agent, tool and tenant. Returns it, or None if there was none."""
        with self._internals.rpc_errors():
            return await self._internals.controls.unpause(agent=agent, tool=tool, tenant=tenant)

    async def pauses(self) -> builtins.list[Pause]:
        """The pauses in force, oldest first."""
        with self._internals.rpc_errors():
            return await self._internals.controls.pauses()

    async def caps(self, *, tenant: str | None = None, user: str | None = None) -> builtins.list[CapStatus]:
        """The caps that workers have declared, with their largest totals, or with the totals of one tenant or user."""
        with self._internals.rpc_errors():
            return await self._internals.controls.caps(tenant, user)

    async def undo_plan(
        self,
        *,
        agent: str | None = None,
        user: str | None = None,
        tenant: str | None = None,
        tool: str | None = None,
        version: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        run: str | RunSummary | None = None,
        call: str | None = None,
        force: bool = False,
    ) -> UndoPlan:
        """The writes that match every filter and are still in effect, newest first. It needs a filter or a run.

        With `force`, a write is to be undone even if a later write seems to have changed the same thing.
        """
        filters = checked_filters(Filters, locals())
        return await UndoPlanner(self._internals).plan(filters, None if run is None else _id(run), call, force=force)

    async def undo(self, plan: UndoPlan, *, by: str | None = None) -> UndoJob:
        """Start to undo exactly the plan's writes. The workers do it, so it goes on if this process ends."""
        return await UndoJobs(self._internals).start(plan, by)

    async def undo_status(self, undo: str | UndoJob, *, wait: float | None = 0) -> UndoJob:
        """The progress of an undo. It waits up to `wait` seconds while the undo is `running`, or for ever with None."""
        if isinstance(undo, UndoJob) and undo.status == "ended":
            return undo
        return await UndoJobs(self._internals).read(_id(undo), wait)

    async def stop_undo(self, undo: str | UndoJob) -> UndoJob:
        """Make an undo leave the rest of its plan. The run that it has already asked still undoes its writes."""
        return await UndoJobs(self._internals).stop(_id(undo))

    async def resume(self, run: str | RunSummary, *, by: str | None = None) -> Receipt:
        """Go on with a run that failed or used its budget. It gets a new budget, and no new message."""
        return await self._internals.send(_id(run), "resume", by=by)

    async def resume_all(
        self,
        *,
        stop_reason: str,
        agent: str | None = None,
        user: str | None = None,
        tenant: str | None = None,
        tool: str | None = None,
        version: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        by: str | None = None,
    ) -> dict[str, Receipt]:
        """Resume every matching run that ended for this reason. Returns each run's receipt, by the run's id."""
        filters = checked_filters(Filters, locals())
        return await resume_matching(self._internals, filters, stop_reason, lambda run: self.resume(run, by=by))

    async def standing_approvals(
        self, *, agent: str | None = None, tenant: str | None = None, ended: bool = False
    ) -> builtins.list[StandingApproval]:
        """The active standing approvals, oldest first. `ended` adds those that are used up, expired or revoked."""
        restriction = self._internals.restriction
        within = restriction if tenant is None else narrower(restriction, tenant, None)
        with self._internals.rpc_errors():
            found = await self._internals.controls.standing_approvals(within, active=not ended)
        return [each for each in found if agent in (None, each.agent)]

    async def revoke_standing_approval(self, id: str, *, by: str | None = None) -> StandingApproval:
        """No write begins under it after this returns. A write that was waiting asks a person."""
        with self._internals.rpc_errors():
            return await self._internals.controls.revoke(self._internals.restriction, id, by)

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
        tenant: str | None = None,
        role: str | None = None,
        allow: Sequence[str] | None = None,
        forbid: Sequence[str] = (),
        environment: str | None = None,
        model: str | None = None,
    ) -> Schedule:
        """Start a run on a `cron` schedule, or `every` interval. Adding the same schedule again returns it."""
        name, request = checked_request(
            agent,
            goal=goal,
            input=input,
            **self._internals.identity(user, tenant),
            role=role,
            allow=allow,
            forbid=forbid,
            environment=environment,
            model=model,
        )
        with self._internals.rpc_errors():
            return await self._schedules.add(id, name, request, cron, every, timezone)

    async def schedules(self) -> builtins.list[Schedule]:
        """Each schedule, with its next times and its latest runs."""
        with self._internals.rpc_errors():
            return await self._schedules.all()

    async def pause_schedule(self, schedule: str | Schedule) -> Schedule:
        """Stop the schedule from starting runs. The times that pass meanwhile are not made up."""
        with self._internals.rpc_errors():
            return await self._schedules.set_paused(_id(schedule), True)

    async def resume_schedule(self, schedule: str | Schedule) -> Schedule:
        """Let a paused schedule start runs again."""
        with self._internals.rpc_errors():
            return await self._schedules.set_paused(_id(schedule), False)

    async def run_schedule(self, schedule: str | Schedule) -> Run:
        """Start one run of the schedule now, even if the schedule is paused."""
        with self._internals.rpc_errors():
            return await self._internals.start(*await self._schedules.extra_run(_id(schedule)))

    async def remove_schedule(self, schedule: str | Schedule) -> None:
        """Remove the schedule. Its runs are kept, and the open ones continue."""
        with self._internals.rpc_errors():
            await self._schedules.remove(_id(schedule))

    async def audit(
        self,
        *,
        agent: str | None = None,
        user: str | None = None,
        tenant: str | None = None,
        tool: str | None = None,
        version: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> AsyncGenerator[AuditRecord]:
        """Every write, undo and refusal from `since` and before `until`, a run at a time. A naive time is local.

        If some runs cannot be read, it yields all the rest, and then raises a SurefootError that names them.
        """
        from surefoot.client.full_audit import full_audit  # It imports SQLAlchemy, which is slow.

        filters = checked_filters(Filters, locals())
        async with contextlib.aclosing(full_audit(self._internals, filters)) as records:
            async for record in records:
                yield record

    async def costs(
        self,
        *,
        by: CostGroup | Sequence[CostGroup] = (),
        agent: str | None = None,
        user: str | None = None,
        tenant: str | None = None,
        tool: str | None = None,
        version: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> builtins.list[CostRow]:
        """What the model calls from `since` and before `until` cost: one row for each group, or one for the total."""
        filters = checked_filters(Filters, locals())
        with self._internals.rpc_errors():
            return (await self._fleet.costs(filters, by.split(",") if isinstance(by, str) else by)).logged()

    async def reindex(self, *, rebuild: bool = False) -> Reindexed:
        """Add every run that Temporal has and the record lacks. `rebuild` also makes each run's rows again."""
        with self._internals.rpc_errors():
            return await self._fleet.reindex(rebuild=rebuild)

    async def erase(
        self, user: str, *, tenant: str | None = None, dry_run: bool = False, by: str | None = None
    ) -> Erasure:
        """Erase the user's runs, schedules, stored results and memories, in one tenant or in all. Safe to repeat.

        Open runs are cancelled. Raises `WriteInDoubt` while the outcome of one of their writes is unknown.
        """
        from surefoot.client.erasure.eraser import erase  # It imports SQLAlchemy, which is slow.

        return await erase(self._internals, user, tenant, by, dry_run=dry_run)

    async def _current_view(self, history: RunHistory) -> Run:
        changed = await update_for_display(self._temporal, self._reader, history)
        await read_messages_above(self._reader, history)
        run = self._internals.view(history)
        return run.model_copy(update={"effects": await with_child_effects(self._reader, history, run.effects, changed)})


def internals(client: Client) -> ClientInternals:
    """For Surefoot's own packages. This is a function because an attribute of `Client` would be public API."""
    return _INTERNALS[client]


def _id(thing: str | RunSummary | Ask | Schedule | UndoJob) -> str:
    return thing if isinstance(thing, str) else thing.id
