"""What limits a scoped client. It reads runs only through `RestrictedReader`, and has only the methods listed here."""

import inspect
from collections.abc import Callable
from typing import NoReturn

from temporalio.client import Client as Temporal

from surefoot.client.chain import Chain, no_such_run
from surefoot.client.owners import Owners
from surefoot.client.reader import Reader, RunHistory
from surefoot.core.errors import RunNotFound, SurefootError
from surefoot.core.names import run_of
from surefoot.core.restriction import Restriction, RunOwner
from surefoot.core.standing import StandingTerms

SCOPED_METHODS = {
    *("connect", "replay_file", "scoped"),
    # These pass the new run's tenant and user through the restriction.
    *("start", "chat", "call", "add_schedule"),
    # These reach a run only through the client's reader.
    *("show", "file", "wait", "trace", "step", "children", "packet", "replay", "export", "fork", "compare", "watch"),
    *("approve", "reject", "answer", "resolve", "send", "cancel", "rollback_plan", "rollback"),
    *("undo_plan", "undo", "undo_status", "stop_undo", "resume", "resume_all"),
    # These check the owner of each run or schedule, or pass their filters through `Restriction.narrow`.
    *("list", "pending", "audit", "costs", "erase"),
    *("standing_approvals", "revoke_standing_approval"),
    *("schedules", "pause_schedule", "resume_schedule", "run_schedule", "remove_schedule"),
}
"""A scoped client refuses any other method, so that a new method cannot reach other tenants by mistake."""


def refuse_other_methods(client: object, restriction: Restriction) -> None:
    def refusing(name: str) -> Callable[..., NoReturn]:
        def refuse(*_: object, **__: object) -> NoReturn:
            raise restriction.refusal(f"use `{name}`, which concerns all tenants and users")

        return refuse

    for name, _ in inspect.getmembers(type(client), callable):
        if not name.startswith("_") and name not in SCOPED_METHODS:
            setattr(client, name, refusing(name))


def narrower(restriction: Restriction, tenant: str | None, user: str | None) -> Restriction:
    # A missing value is usually a bug in the caller, and must not give it a client that sees everything.
    if (tenant, user) == (None, None) or not all(
        each is None or (isinstance(each, str) and each) for each in (tenant, user)
    ):
        raise SurefootError(f"`scoped` needs a tenant, a user or both, as text. It got {tenant=} and {user=}.")
    tenants = restriction.tenants if tenant is None else frozenset({restriction.tenant_for(tenant) or tenant})
    return Restriction(tenants, restriction.user_for(user), restriction.own)


def refuse_wider_standing(restriction: Restriction, terms: StandingTerms) -> None:
    """A standing approval must not cover a run that its granter cannot reach."""
    if (restriction.own and terms.covers != "run") or (restriction.user and terms.covers == "tenant"):
        raise restriction.refusal(f"grant a standing approval that covers a {terms.covers}")


class RestrictedReader(Reader):
    """Another owner's run gives the same error as a run that does not exist. A run is always read before a signal."""

    def __init__(self, temporal: Temporal, restriction: Restriction, owners: Owners) -> None:
        super().__init__(temporal)
        self._restriction = restriction
        self._owners = owners

    async def _find(self, run: str, *, whole: bool = True) -> Chain:
        try:
            found = await super()._find(run, whole=whole)
        except RunNotFound:
            raise no_such_run(run_of(run)) from None
        if not self._restriction.admits(await self._owners.of(found.workflows[-1])):
            raise no_such_run(run_of(run))
        return found

    async def read(self, run: str, since: str | None = None) -> RunHistory:
        history = await super().read(run, since)
        if not self._restriction.admits(RunOwner.of(history.state.request)):
            raise no_such_run(run_of(run))
        return history
