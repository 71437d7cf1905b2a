"""Who is calling, and the rules of what they may do. Pure: each rule returns, or refuses and says why."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, TypeAlias

from surefoot.client.views import Ask, Run
from surefoot.core.signals import is_barred
from surefoot.web.refusals import Refusal

Right: TypeAlias = Literal["view", "start", "approve"]
RIGHTS: tuple[Right, ...] = ("view", "start", "approve")
EVERY = "*"


@dataclass(frozen=True)
class Caller:
    name: str
    rights: frozenset[Right] = frozenset()
    roles: frozenset[str] = frozenset()
    users: frozenset[str] = frozenset()
    environments: frozenset[str] = frozenset()

    def need(self, right: Right, to: str) -> None:
        if right not in self.rights:
            raise Refusal(403, f"{self.name!r} lacks the right {right!r}, which is needed to {to}.")

    def need_role(self, role: str | None, to: str) -> None:
        if not _covers(self.roles, role):
            raise Refusal(403, f"{self.name!r} lacks the role {role!r}, which is needed to {to}.")

    def need_identity(self, role: str | None, user: str | None, environment: str | None) -> None:
        """A run's role and environment unlock tools, and its user unlocks that user's data."""
        self.need_role(role, "direct a run that has that role")
        if not _covers({self.name, *self.users}, user):
            raise Refusal(403, f"{self.name!r} may not act for the user {user!r}, who is not among its `users`.")
        if not _covers(self.environments, environment):
            raise Refusal(403, f"{self.name!r} may not name {environment!r}, which is not among its `environments`.")

    def need_say_in(self, run: Run, to: str) -> None:
        """Whoever started a run has a say in it. Anyone else must be an approver."""
        if not ("start" in self.rights and run.started_by == self.name):
            self.need("approve", f"{to} a run that it did not start")

    def need_standing(self, ask: Ask, *, approving: bool) -> None:
        self.need_role(ask.approver, "answer this ask")
        if approving and is_barred(ask.not_by, self.name):
            raise Refusal(403, f"{self.name!r} asked for this, so someone else must approve it.")


def _covers(granted: Collection[str], wanted: str | None) -> bool:
    return wanted is None or wanted in granted or EVERY in granted
