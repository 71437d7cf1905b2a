"""The owner of a run, and which runs a scoped client or a bound token may reach."""

from dataclasses import dataclass
from typing import TypeVar

from surefoot.core.base import Json, Record
from surefoot.core.errors import NotPermitted
from surefoot.core.filters import Filters
from surefoot.core.request import Request

F = TypeVar("F", bound=Filters)


class RunOwner(Record):
    """The fields of a request that name the run's owner. They are the same in every workflow of the run."""

    tenant: str | None = None
    user: str | None = None
    by: str | None = None

    @classmethod
    def of(cls, request: Request) -> "RunOwner":
        return cls(tenant=request.tenant, user=request.user, by=request.by)

    @classmethod
    def of_input(cls, input: Json) -> "RunOwner":
        """The owner in a workflow's input, which is a request or a checkpoint. An invalid input has no owner."""
        for key in ("checkpoint", "request"):
            input = input.get(key, input) if isinstance(input, dict) else None
        given = input if isinstance(input, dict) else {}
        return cls(**{name: given[name] for name in cls.model_fields if isinstance(given.get(name), str)})


@dataclass(frozen=True)
class Restriction:
    """A run must meet every field that is set. With none set, every run is admitted."""

    tenants: frozenset[str] | None = None
    user: str | None = None
    own: str | None = None
    """A name. The run must have been started by this name, or for it as its user."""

    def __bool__(self) -> bool:
        return self != UNRESTRICTED

    def __str__(self) -> str:
        tenants = " or ".join(map(repr, sorted(self.tenants or ())))
        parts = [tenants and f"the tenant {tenants}", self.user and f"the user {self.user!r}"]
        return " and ".join(filter(None, [*parts, self.own and f"the runs of {self.own!r}"]))

    def admits(self, owner: RunOwner) -> bool:
        return (
            (self.tenants is None or owner.tenant in self.tenants)
            and self.user in (None, owner.user)
            and (self.own is None or self.own in (owner.user, owner.by))
        )

    def tenant_for(self, given: str | None) -> str | None:
        """The tenant of a new run or of a filter. It may be left out if only one is possible."""
        if self.tenants is None or given in self.tenants:
            return given
        if given is None and len(self.tenants) == 1:
            return next(iter(self.tenants))
        raise self.refusal(f"name the tenant {given!r}" if given is not None else "leave the tenant out")

    def user_for(self, given: str | None) -> str | None:
        if self.user is not None and given not in (None, self.user):
            raise self.refusal(f"name the user {given!r}")
        return self.user or given

    def narrow(self, filters: F) -> F:
        """Filters that match only admitted runs. Every operation across runs must pass its filters through this."""
        user = self.user_for(filters.user)
        # A filter cannot select by who started a run, so only the runs whose user is that name are left.
        if self.own is not None and user not in (None, self.own):
            raise self.refusal(f"name the user {user!r}")
        return filters.model_copy(update={"tenant": self.tenant_for(filters.tenant), "user": self.own or user})

    def refusal(self, action: str) -> NotPermitted:
        return NotPermitted(f"This caller is limited to {self}, so it cannot {action}.")


UNRESTRICTED = Restriction()
