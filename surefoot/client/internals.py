"""The parts of a `Client` that Surefoot's other packages use. They are not public API."""

import asyncio
import contextlib
import time
from collections.abc import Iterator

from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError

from surefoot.client.chain import id_in_use, number_of, start_workflow
from surefoot.client.changes import Changes
from surefoot.client.controls import Controls
from surefoot.client.fleet import Fleet
from surefoot.client.idleness import idle_asks
from surefoot.client.listing import Listing
from surefoot.client.owners import Owners
from surefoot.client.reader import NEWEST, Reader, RunHistory
from surefoot.client.run_views import run_view
from surefoot.client.scoping import RestrictedReader
from surefoot.client.sender import Sender, seconds_to_wait_for_worker
from surefoot.client.views import Receipt, Run
from surefoot.client.workers import count_workers, live_workers, missing_workers_below, pollers
from surefoot.core.base import Json
from surefoot.core.effects import idle_claims
from surefoot.core.entries import Entry, Requested
from surefoot.core.errors import RunIdTaken, RunNotFound, TemporalUnavailable
from surefoot.core.fold import fold
from surefoot.core.names import REOPENED, WORKFLOW, agent_of, scope_of, task_queue
from surefoot.core.request import Request
from surefoot.core.restriction import Restriction
from surefoot.environment.redaction import redact
from surefoot.server.connection import Connection


class ClientInternals:
    """Get it with `internals(client)`. Use `reader`, `listing` and `temporal` inside `with rpc_errors():`."""

    def __init__(self, connection: Connection, scope: str, restriction: Restriction) -> None:
        self.connection = connection
        self.temporal = connection.temporal
        self.scope = scope
        self.restriction = restriction
        """`reader`, `listing` and `fleet` obey it. Code that uses `temporal` or the database directly must apply it."""
        self.owners = Owners(self.temporal)
        self.reader = (
            RestrictedReader(self.temporal, restriction, self.owners) if restriction else Reader(self.temporal)
        )
        self.listing = Listing(self.temporal, self.reader, scope, restriction, self.owners)
        self.controls = Controls(self.temporal, scope, self._live_workers)
        self.fleet = Fleet(connection, scope, restriction, self.reader, self.listing, self.owners)
        self.sender = Sender(self.temporal, self.reader, restriction)

    @contextlib.contextmanager
    def rpc_errors(self) -> Iterator[None]:
        """Turn a failed call to Temporal into a `TemporalUnavailable` error."""
        try:
            yield
        except RPCError as error:
            raise TemporalUnavailable(
                f"The Temporal server at {self.connection.address} did not do as asked: {redact(error.message)}. "
                "Runs are safe on the server. `surefoot doctor` checks it."
            ) from error

    def identity(self, user: str | None, tenant: str | None) -> dict[str, str | None]:
        """The user and tenant of a new run. A scoped client fills in its own, and refuses any other."""
        return {"user": self.restriction.user_for(user), "tenant": self.restriction.tenant_for(tenant)}

    def view(self, history: RunHistory) -> Run:
        run, last = history.state.run, number_of(history.workflow)
        workflows = [run, *(f"{run}{REOPENED}{number}" for number in range(2, last + 1))]
        links = {each: link for each in workflows if (link := self.connection.link(each))}
        return run_view(history, self.connection.link(history.workflow)).model_copy(update={"links": links})

    async def start(self, run: str, name: str, request: Request) -> Run:
        queue, input = task_queue(name, self.scope), request.model_dump(mode="json", exclude_defaults=True)
        with self.rpc_errors():
            try:
                await start_workflow(self.temporal, run, queue, input, request.goal, request_eager_start=True)
            except WorkflowAlreadyStartedError:
                return await self.existing_run(run, name, request)
        self.reader.note(run)
        entries: list[Entry] = [Requested(run=run, agent=name, request=request, at=time.time())]
        return self.view(RunHistory(run, queue, fold(entries), entries))

    async def existing_run(self, run: str, agent: str, request: Request) -> Run:
        await self.refuse_hidden_id(run)
        history = await self.reader.read(run)
        earlier = dict(history.state.request) | {"agent": history.state.agent, "id": None, "by": request.by}
        # A file's stored name depends on the encryption key, so compare the files by their names and content.
        earlier["files"] = [(file.name, file.id) for file in history.state.request.files]
        given = dict(request) | {"agent": agent, "files": [(file.name, file.id) for file in request.files]}
        if differing := [name for name, value in given.items() if earlier[name] != value]:
            raise RunIdTaken(f"The run {run!r} exists, with another {' and '.join(differing)}. Choose another id.")
        return self.view(history)

    async def id_in_use(self, run: str) -> bool:
        """An id stays in use after Temporal has deleted its workflows, because the record still has its run."""
        return await id_in_use(self.temporal, run) or await self.reader.is_recorded(run)

    async def refuse_hidden_id(self, run: str) -> None:
        """All tenants share one space of run ids. Say that an id is taken, and nothing about the run that has it."""
        if self.restriction and await self.id_in_use(run):
            try:
                await self.reader.read(run, NEWEST)
            except RunNotFound:
                raise RunIdTaken(f"The run id {run!r} is taken. Choose another id.") from None

    async def send(self, run: str, name: str, **fields: Json) -> Receipt:
        with self.rpc_errors():
            return await self.sender.send(run, name, **fields)

    async def is_idle(self, run: str) -> bool:
        """Whether an open run, and each of its sub-agents, only waits for a person or sleeps for over a minute more."""
        with self.rpc_errors():
            return await idle_asks(self.reader, run) is not None

    async def wait_for_pickup(self, run: str) -> bool:
        """Wait a few seconds for a worker to take the run, and return whether one did."""
        with self.rpc_errors():
            latest = await self.reader.newest(run)
            seconds = await seconds_to_wait_for_worker(self.temporal, latest.task_queue)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds), Changes(self.temporal, latest.id) as changes:
                    await changes.progress()
                    return True
        return False

    async def has_pollers(self, agent: str, scope: str | None = None) -> bool:
        return bool(await pollers(self.temporal, task_queue(agent, self.scope if scope is None else scope)))

    async def worker_counts(self) -> dict[str, int]:
        """Workers by agent, with 0 for an agent that has open runs but no worker. A killed worker counts for 90 s."""
        with self.rpc_errors():
            runs = (await self.listing.runs_page(limit=1000)).items
            counts = await count_workers(self.temporal, self.scope, {run.agent for run in runs})
        waiting = {run.agent for run in runs if run.closed_at is None}
        return {agent: count for agent, count in counts.items() if count or agent in waiting}

    async def _live_workers(self) -> dict[str, list[str]]:
        # An older server lists no workers, so also ask about the agents of the newest runs.
        runs = self.temporal.list_workflows(f"WorkflowType = '{WORKFLOW}'", limit=200)
        return await live_workers(self.temporal, self.scope, {agent_of(run.task_queue) async for run in runs})

    async def unused_once_keys(self, run: str) -> list[str]:
        """The tools whose `once` keys the run holds with no write in effect. A rollback frees them."""
        return [call.tool for call in idle_claims((await self.read(run, NEWEST)).state)]

    async def missing_workers(self, run: str) -> list[str]:
        """The sub-agents that the run waits for, and that no worker serves."""
        with self.rpc_errors():
            return await missing_workers_below(self.temporal, (await self.reader.newest(run)).id)

    async def scope_of_run(self, run: str) -> str:
        """The scope that a worker must serve for this run. A fork with stubs has its own task queues."""
        with self.rpc_errors():
            return scope_of((await self.reader.newest(run)).task_queue)

    async def read(self, run: str, since: str | None = None) -> RunHistory:
        with self.rpc_errors():
            return await self.reader.read(run, since)
