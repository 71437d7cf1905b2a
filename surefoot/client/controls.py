"""Pauses writes, revokes standing approvals, and lists those and the caps."""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError
from temporalio.client import Client as Temporal

from surefoot.core.base import explain_errors, json_problem
from surefoot.core.controls import PAUSE_LEASE, CapStatus, Pause
from surefoot.core.errors import RunNotFound, SurefootError
from surefoot.core.restriction import Restriction, RunOwner
from surefoot.core.standing import StandingApproval
from surefoot.storage import identity
from surefoot.storage.payloads import store_of

if TYPE_CHECKING:
    from surefoot.storage.controls.caps import CapTable
    from surefoot.storage.controls.pauses import PauseTable
    from surefoot.storage.controls.standing import StandingTable

_MAX_REASON = 500


class Controls:
    def __init__(self, temporal: Temporal, scope: str, workers: Callable[[], Awaitable[dict[str, list[str]]]]) -> None:
        self._temporal = temporal
        self._scope = scope
        self._workers = workers
        self._store = store_of(temporal)

    async def pause(self, **fields: Any) -> Pause:
        pause, (own, is_registered), workers = _checked(fields), await self._own_database(), await self._workers()
        # A worker that started during an outage reports no database. It obeys the pause, or holds all its writes.
        # So ignore that worker if another worker reports this client's database, or if the database is registered.
        named = {identity.database_of(worker) for names in workers.values() for worker in names}
        is_shared = own in named or is_registered
        if problems := _worker_problems(_with_a_database(workers) if is_shared else workers, own):
            raise SurefootError(f"Nothing was paused. {' '.join(problems)}")
        await self._register(own)
        pause = await asyncio.to_thread(self._pauses.add, pause)
        # After this wait, no worker may still rely on what it read before the pause was stored.
        await asyncio.sleep(PAUSE_LEASE + 0.1)
        if pause.agent and not workers.get(pause.agent):
            warning = f"No worker serves an agent named {pause.agent!r} now. Check the name."
            return pause.model_copy(update={"warnings": [warning]})
        return pause

    async def unpause(self, **fields: Any) -> Pause | None:
        target = _checked(fields)
        await self._own_database()
        return await asyncio.to_thread(self._pauses.remove, target)

    async def pauses(self) -> list[Pause]:
        own, _ = await self._own_database()
        if not (found := await asyncio.to_thread(self._pauses.all)):
            return []
        # Workers read the pauses only while a database is registered, and somebody may have deleted the registration.
        await self._register(own)
        warnings = _worker_problems(await self._workers(), own, later=True)
        return [pause.model_copy(update={"warnings": warnings}) for pause in found]

    async def caps(self, tenant: str | None, user: str | None) -> list[CapStatus]:
        own, _ = await self._own_database()
        found = await asyncio.to_thread(self._caps.statuses, tenant, user)
        workers = await self._workers() if found else {}
        return [
            cap.model_copy(
                update={"warnings": _worker_problems({a: workers.get(a, []) for a in cap.agents}, own, True)}
            )
            for cap in found
        ]

    async def standing_approvals(
        self, restriction: Restriction, *, active: bool, id: str | None = None
    ) -> list[StandingApproval]:
        await self._own_database()
        found = await asyncio.to_thread(self._standing.all, restriction.tenants, active=active, id=id)
        return _admitted(found, restriction)

    async def revoked(self, restriction: Restriction) -> list[StandingApproval]:
        return _admitted(await asyncio.to_thread(self._standing.revoked, restriction.tenants), restriction)

    async def revoke(self, restriction: Restriction, id: str, by: str | None) -> StandingApproval:
        if problem := json_problem([id, by]):
            raise SurefootError(f"The revocation {problem}.")
        if not await self.standing_approvals(restriction, active=False, id=id):
            raise RunNotFound(f"There is no standing approval {id!r}. `surefoot standing list` shows their ids.")
        revoked = await asyncio.to_thread(self._standing.revoke, id, by)
        # After this wait, no worker may still rely on a use that it counted before the revocation.
        await asyncio.sleep(PAUSE_LEASE + 0.1)
        return revoked

    async def problems(self) -> list[str] | None:
        """The workers that cannot see the pauses and caps, or None if neither is in use. This opens no database."""
        registered = await identity.registered_database(self._temporal, self._scope)
        return _worker_problems(await self._workers(), registered, later=True) if registered else None

    async def _own_database(self) -> tuple[str, bool]:
        """This client's database, and whether it is registered. Raises if another database is registered."""
        own = await asyncio.to_thread(self._store.database.identity)
        registered = await identity.registered_database(self._temporal, self._scope)
        self._refuse_other(own, registered)
        return own, bool(registered)

    async def _register(self, own: str) -> None:
        self._refuse_other(own, await identity.register_database(self._temporal, self._scope, own))

    def _refuse_other(self, own: str, registered: str | None) -> None:
        if problem := identity.other_database("this client", own, registered, self._scope):
            raise SurefootError(problem)

    @cached_property
    def _pauses(self) -> "PauseTable":
        from surefoot.storage.controls.pauses import PauseTable

        return PauseTable(self._store.database, identity.space(self._temporal, self._scope))

    @cached_property
    def _standing(self) -> "StandingTable":
        from surefoot.storage.controls.standing import StandingTable

        return StandingTable(self._store.database, self._store.keys, identity.space(self._temporal, self._scope))

    @cached_property
    def _caps(self) -> "CapTable":
        from surefoot.storage.controls.caps import CapTable

        return CapTable(self._store.database, identity.space(self._temporal, self._scope))


def _admitted(found: list[StandingApproval], restriction: Restriction) -> list[StandingApproval]:
    return [one for one in found if restriction.admits(RunOwner(tenant=one.tenant, user=one.user, by=one.started_by))]


def _checked(fields: dict[str, Any]) -> Pause:
    try:
        pause = Pause(**fields | {"reason": fields.get("reason") or ""}, since=datetime.now(UTC))
    except ValidationError as error:
        raise SurefootError(f"The pause is not valid: {explain_errors(error)}.") from None
    if problem := json_problem(fields):
        raise SurefootError(f"The pause {problem}.")
    if len(pause.reason) > _MAX_REASON:
        raise SurefootError(f"The reason is over {_MAX_REASON} characters. Shorten it.")
    return pause


def _with_a_database(workers: dict[str, list[str]]) -> dict[str, list[str]]:
    return {
        agent: [worker for worker in names if identity.database_of(worker) != identity.NO_DATABASE]
        for agent, names in workers.items()
    }


def _worker_problems(workers: dict[str, list[str]], own: str, later: bool = False) -> list[str]:
    """The workers that cannot read pauses and caps. `later` means that the database is registered already."""
    problems = []
    for agent, worker in sorted((agent, worker) for agent, names in workers.items() for worker in names):
        if (its := identity.database_of(worker)) is None:
            problems.append(
                f"The worker {worker} of {agent!r} runs Surefoot 0.1, which has no pauses or caps. Upgrade it."
            )
        elif its == identity.NO_DATABASE:
            problems.append(
                f"The worker {worker} of {agent!r} could not open its database when it started. While it cannot read "
                f"the database {own}, a pause or a cap holds all its writes. Check its settings, and restart it."
            )
        elif its != own:
            result = "so it holds all its writes" if later else "so it would not see a pause"
            problems.append(
                f"The worker {worker} of {agent!r} lacks the database {own}, {result}. {identity.SHARE_ONE}"
            )
    return problems[:5]
