"""The caller of a request, and the authorization rules. Each rule returns, or raises a 403 that says why."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, TypeAlias

from surefoot.client.views import Ask, Run
from surefoot.core.approvers import is_barred
from surefoot.core.restriction import UNRESTRICTED, Restriction
from surefoot.web.errors import ApiError

Right: TypeAlias = Literal["view", "start", "approve", "erase"]
Guarded: TypeAlias = Literal["undo", "resolve"]
RIGHTS: tuple[Right, ...] = ("view", "start", "approve", "erase")
EVERY = "*"


@dataclass(frozen=True)
class Caller:
    name: str
    rights: frozenset[Right] = frozenset()
    roles: frozenset[str] = frozenset()
    users: frozenset[str] = frozenset()
    environments: frozenset[str] = frozenset()
    restriction: Restriction = UNRESTRICTED
    approver_role_for: frozenset[Guarded] = frozenset()
    """What the caller may do to a write only if it has the role that approves that write."""

    def need_all_runs(self, to: str) -> None:
        if self.restriction:
            raise self.restriction.refusal(to)

    def need(self, right: Right, to: str) -> None:
        if right not in self.rights:
            raise ApiError(403, f"{self.name!r} lacks the right {right!r}, which is needed to {to}.")

    def need_role(self, role: str | None, to: str) -> None:
        if not _covers(self.roles, role):
            raise ApiError(403, f"{self.name!r} lacks the role {role!r}, which is needed to {to}.")

    def need_identity(self, role: str | None, user: str | None, environment: str | None) -> None:
        """The caller must hold all three: a run's role and environment unlock tools, and its user unlocks data."""
        self.need_role(role, "direct a run that has that role")
        if not _covers({self.name, *self.users}, user):
            raise ApiError(403, f"{self.name!r} may not act for the user {user!r}, who is not among its `users`.")
        if not _covers(self.environments, environment):
            raise ApiError(403, f"{self.name!r} may not name {environment!r}, which is not among its `environments`.")

    def need_starter_or_approver(self, run: Run, to: str) -> None:
        """The caller must have started the run, or have the right to approve."""
        if not ("start" in self.rights and run.started_by == self.name):
            self.need("approve", f"{to} a run that it did not start")

    def roles_for(self, ask: Ask) -> list[str] | None:
        """The caller's roles that count for the ask now, or None if the caller has every role."""
        escalated = (each.role for each in ask.escalation if each.at <= datetime.now(UTC))
        return None if EVERY in self.roles else sorted(self.roles & {*ask.approvers, *escalated})

    def need_to_answer(self, ask: Ask, *, approving: bool) -> None:
        if ask.approvers and self.roles_for(ask) == []:
            named = " or ".join(map(repr, dict.fromkeys(ask.approvers)))
            raise ApiError(403, f"{self.name!r} lacks the role {named}, which is needed to answer this ask.")
        if approving and is_barred(ask.not_by, self.name):
            did = "asked for this" if ask.approve_own_edit else "asked for this or edited it"
            raise ApiError(403, f"{self.name!r} {did}, so someone else must approve it.")


def _covers(granted: Collection[str], wanted: str | None) -> bool:
    return wanted is None or wanted in granted or EVERY in granted
