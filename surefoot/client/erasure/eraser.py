"""The steps of an erasure, in order."""

import asyncio
import uuid
from datetime import UTC, datetime

from pydantic import ValidationError
from temporalio.service import RPCError

from surefoot.client.chain import ignore_not_found
from surefoot.client.erasure import audit_lines
from surefoot.client.erasure.plan import Plan, make_plan
from surefoot.client.erasure.removal import remove_from_temporal, remove_results
from surefoot.client.erasure.report import OUT_OF_REACH, OWN_SERVER, POSTGRES, Erasure
from surefoot.client.erasure.search import Found, Search
from surefoot.client.erasure.stopping import refuse_unknown_outcomes, stop
from surefoot.client.internals import ClientInternals
from surefoot.client.reader import RunHistory
from surefoot.client.record import erasing
from surefoot.client.record.catch_up import CatchUp
from surefoot.client.record.space import Space
from surefoot.client.workers import live_workers
from surefoot.core.base import digest, json_problem, truncate
from surefoot.core.errors import NoRecord, RunNotFound, SurefootError, WriteInDoubt
from surefoot.core.filters import Filters
from surefoot.core.names import scope_of
from surefoot.core.restriction import Restriction
from surefoot.environment import settings
from surefoot.environment.redaction import redact
from surefoot.memory.store import SqlMemory
from surefoot.server import scrubbing
from surefoot.storage import drafts, file_copies
from surefoot.storage.controls.standing import StandingTable
from surefoot.storage.erasures import ErasureRows, Unfinished
from surefoot.storage.identity import NO_DATABASE, database_of, space
from surefoot.storage.payloads import open_store_of
from surefoot.storage.store import Store

_MAX_ROUNDS = 5
_NO_RECORD = (
    "The user cannot be erased from here: no worker has used this client's database, so the workers' record and "
    "memories would stay behind. Erase with their SUREFOOT_DATABASE_URL or SUREFOOT_HOME. If this is their database, "
    "run `surefoot reindex` first."
)


async def erase(client: ClientInternals, user: str, tenant: str | None, by: str | None, *, dry_run: bool) -> Erasure:
    for name, value in ({"user": user} | ({} if tenant is None else {"tenant": tenant})).items():
        # An empty variable in a script must not select the runs that have no user, or those of every tenant.
        if not isinstance(value, str) or not value or json_problem(value):
            raise SurefootError(f"The {name} to erase is {value!r}. Give the name that the runs were started with.")
    tenant = client.restriction.narrow(Filters(user=user, tenant=tenant)).tenant
    subject = Restriction(tenants=None if tenant is None else frozenset({tenant}), user=user)
    with client.rpc_errors():
        if not (client.connection.embedded or await (await Space.of(client.temporal, client.scope)).is_registered()):
            raise NoRecord(_NO_RECORD)
        eraser = _Eraser(client, await open_store_of(client.temporal), subject, None if by == user else by)
        await (eraser.preview() if dry_run else eraser.erase())
    return eraser.report()


class _Eraser:
    def __init__(self, client: ClientInternals, store: Store, subject: Restriction, by: str | None) -> None:
        # This client finds only the subject's runs, so it cannot stop another user's run that has the same id.
        self._client = ClientInternals(client.connection, client.scope, subject)
        self._store = store
        self._subject = subject
        self._digest = digest(str(subject))
        self._by = by
        self._memory = SqlMemory(store.database, None)
        self._search = Search(client.temporal, client.scope, subject, self._memory)
        self._rows = ErasureRows(store.database, client.scope)
        self._plans: list[Plan] = []
        self._problems: list[str] = []
        self._not_reached = [*OUT_OF_REACH, *([POSTGRES] if store.rows else [])]

    async def preview(self) -> None:
        self._plans += [Plan.model_validate_json(each.plan) for each in await self._unfinished()]
        found = await self._search.find()
        histories = await self._read(found)
        refuse_unknown_outcomes(histories)
        self._plans.append(await make_plan(self._client.temporal, found, histories))
        if not await asyncio.to_thread(scrubbing.is_embedded, settings.home(), self._client.connection.address):
            self._not_reached.append(OWN_SERVER)

    async def erase(self) -> None:
        for unfinished in await self._unfinished():
            await self._carry_out(unfinished)
        # Search until nothing is left, because a schedule or a message can start a workflow during the erasure.
        for _ in range(_MAX_ROUNDS):
            found = await self._search.find()
            histories = await self._read(found)
            if found.is_empty():
                break
            try:
                refuse_unknown_outcomes(histories)
                if still_open := [history for history in histories if history.open]:
                    await stop(self._client, still_open, self._by)
                    found = await self._search.find()
                    refuse_unknown_outcomes(histories := await self._read(found))
            except WriteInDoubt as error:
                if not self._plans:
                    raise
                self._problems.append(str(error))
                break
            if not any(history.open for history in histories):
                await self._record_all(histories)
                await self._carry_out(await self._save_plan(found, histories))
        else:
            self._problems.append("The user's runs keep starting. Stop what starts them, and erase again.")
        await asyncio.to_thread(self._erase_standing_approvals)
        await asyncio.to_thread(self._scrub)

    def report(self) -> Erasure:
        plans = self._plans
        return Erasure(
            user=self._subject.user,
            tenants=sorted({tenant for plan in plans for tenant in plan.tenants}, key=lambda tenant: tenant or ""),
            runs=sorted({run for plan in plans for run in plan.runs}),
            workflows=len({execution for plan in plans for execution in plan.executions}),
            schedules=len({schedule for plan in plans for schedule in plan.schedules}),
            results=len({name for plan in plans for name in plan.results}),
            memories=sum(plan.memories for plan in plans),
            problems=list(dict.fromkeys(self._problems)),
            not_reached=list(dict.fromkeys(self._not_reached)),
        )

    async def _unfinished(self) -> list[Unfinished]:
        return await asyncio.to_thread(self._rows.unfinished, self._digest)

    async def _read(self, found: Found) -> list[RunHistory]:
        """Read each run. One that cannot be read is dropped from `found`, because a write's outcome may be unknown."""
        histories = []
        for run in list(found.runs):
            try:
                histories.append(await self._client.reader.read(found.last_workflow(run)))
            except RunNotFound:  # It was deleted after it was listed, or its id now means another user's run.
                continue
            except (SurefootError, ValidationError) as error:
                del found.runs[run]
                self._problems.append(
                    f"The run {run!r} was kept, because it cannot be read: {truncate(redact(str(error)), 400)} "
                    "Mend that and erase again, or delete it with `temporal workflow delete`."
                )
        if found.unreadable:
            self._problems.append(
                "Some runs or schedules cannot be decoded, so it is not known whose they are. "
                "Erase again with every encryption key."
            )
        await self._check_databases({history.state.agent for history in histories})
        return histories

    async def _check_databases(self, agents: set[str]) -> None:
        """Once the histories are gone, nothing says which stored results in another database were the user's."""
        database = self._store.database
        own = await asyncio.to_thread(database.identity)
        workers = await live_workers(self._client.temporal, self._client.scope, agents) if agents else {}
        theirs = {database_of(worker) for agent in agents for worker in workers.get(agent, ())} - {None, NO_DATABASE}
        if theirs and own not in theirs:
            raise SurefootError(
                f"The user cannot be erased from here: the workers do not use the database at {database.address}. "
                "Erase with a worker's SUREFOOT_DATABASE_URL, or with its SUREFOOT_HOME."
            )
        if theirs - {own}:
            self._problems.append(
                "Some workers have another database. Erase again with their settings, and run `surefoot prune` there."
            )

    async def _record_all(self, histories: list[RunHistory]) -> None:
        """The record can refuse an erased run from a slow worker only if it has had that run."""
        for history in histories:
            if not await self._client.reader.is_recorded(history.state.run):
                space = await Space.of(self._client.temporal, scope_of(history.queue))
                with ignore_not_found():
                    await CatchUp(self._client.temporal, space).add(history.workflow, history.execution)

    async def _save_plan(self, found: Found, histories: list[RunHistory]) -> Unfinished:
        plan, now = await make_plan(self._client.temporal, found, histories), datetime.now(UTC)
        erasure = Unfinished(uuid.uuid4().hex, now, plan.model_dump_json().encode())
        audit = audit_lines.for_erasure(plan, histories, now, self._by)
        await asyncio.to_thread(self._rows.begin, self._digest, erasure, audit)
        return erasure

    async def _carry_out(self, erasure: Unfinished) -> None:
        plan = Plan.model_validate_json(erasure.plan)
        self._plans.append(plan)
        await remove_from_temporal(self._client.temporal, plan)
        await erasing.erase(await Space.of(self._client.temporal, self._client.scope), self._subject, plan.runs)
        await asyncio.to_thread(self._remove_local, plan)
        try:
            kept = await remove_results(self._client.temporal, plan.results, erasure.at)
        except (SurefootError, RPCError) as error:
            self._problems.append(
                "The stored results were kept, because it is not known whether other runs need them: "
                f"{truncate(redact(str(error)), 400)} Mend that, and erase again."
            )
            return
        if kept:
            self._not_reached.append(f"Stored results that another run or namespace may need too: {kept:,}.")
        await asyncio.to_thread(self._rows.finish, erasure.id, plan.runs)

    def _remove_local(self, plan: Plan) -> None:
        for owner in self._search.memory_owners():
            self._memory.forget(owner, None)
        file_copies.delete(plan.file_copies)
        with self._store.database.writing() as connection:
            for run in plan.runs:
                drafts.remove(connection, drafts.name_of(self._store.namespace, run))

    def _erase_standing_approvals(self) -> None:
        """They are found by their user, because they can outlast the runs in which they were granted."""
        table = StandingTable(self._store.database, self._store.keys, space(self._client.temporal, self._client.scope))
        table.erase(self._subject.user or "", self._subject.tenants)

    def _scrub(self) -> None:
        """This runs even if nothing was found, so that erasing again mends an earlier failure of it."""
        home, again = settings.home(), "Erase again."
        if not self._store.database.truncate_wal():
            self._problems.append(f"Deleted rows are still in the log of the database, which was busy. {again}")
        if not scrubbing.is_embedded(home, self._client.connection.address):
            self._not_reached.append(OWN_SERVER)
        elif problem := scrubbing.scrub(home):
            self._problems.append(f"Deleted histories are still in the embedded server's files: {problem}. {again}")
