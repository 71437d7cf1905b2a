"""Standing approvals as plain data, and the rule that says whether one of them covers a call."""

from datetime import datetime, timedelta
from decimal import Decimal, InvalidOperation
from typing import Annotated, Literal, Self, TypeAlias

from pydantic import ConfigDict, Field, model_validator

from surefoot.core.base import HIDDEN, Arguments, Json, Record, compact_json, digest, name_key
from surefoot.core.durations import read_duration

MAX_DURATION = timedelta(days=30)

Covers: TypeAlias = Literal["run", "user", "tenant"]
_Limit: TypeAlias = Annotated[Decimal, Field(max_digits=40)]


class StandingTerms(Record):
    """Which later calls an approver allows. An argument that is not named here must equal the approved call's."""

    # Refuse unknown fields. If a misspelt limit were ignored, the approval would cover too much.
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    covers: Covers = "run"
    """This run, the runs of this run's user, or all the runs of its tenant."""
    duration: str = "1d"
    """Such as 30m or 8h, and at most 30d."""
    count: Annotated[int, Field(ge=1, le=100_000, strict=True)] = 10
    """How many more calls may run."""
    at_most: dict[str, _Limit] = {}
    """The highest value of each named argument."""
    at_least: dict[str, _Limit] = {}
    """The lowest value of an argument in `at_most`. The default is 0, so that a negative amount is not covered."""
    one_of: dict[str, Annotated[list[Json], Field(min_length=1)]] = {}
    """The allowed values of each named argument."""
    free: list[str] = []
    """The arguments that may have any value."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if not 0 < self.seconds <= MAX_DURATION.total_seconds():
            raise ValueError(f"the duration must be like 30m or 8h, and at most {MAX_DURATION.days}d")
        for name in self.at_most | self.at_least:
            if name not in self.at_most or self.at_least.get(name, 0) > self.at_most[name]:
                raise ValueError(f"{name} needs an at_most that is no less than its at_least, which is 0 unless given")
        if twice := next((name for name in self.bounded if self.bounded.count(name) > 1), None):
            raise ValueError(f"{twice} has two bounds, so remove one")
        return self

    @property
    def seconds(self) -> float:
        return (read_duration(self.duration) or timedelta()).total_seconds()

    @property
    def bounded(self) -> list[str]:
        return [*self.at_most, *self.one_of, *self.free]

    def fixed(self, arguments: Arguments) -> Arguments:
        """The arguments that have no bound."""
        return {name: value for name, value in sorted(arguments.items()) if name not in self.bounded}

    def allows(self, arguments: Arguments) -> bool:
        """Whether the arguments that have a bound are within it."""
        for name, most in self.at_most.items():
            if (number := as_number(arguments.get(name))) is None or not self.at_least.get(name, 0) <= number <= most:
                return False
        # Compare JSON, because True equals 1 in Python.
        return all(digest(arguments.get(name)) in map(digest, values) for name, values in self.one_of.items())

    def problem_with(self, shown: Arguments) -> str | None:
        """Why these terms do not fit a call, given its arguments as the approver sees them."""
        for name in self.bounded:
            if name not in shown:
                return f"The call has no argument {name!r} to bound. It has: {', '.join(shown) or 'none'}."
            if name not in self.free and HIDDEN in compact_json(shown[name]):
                return f"{name} is secret, and a bound would show it. Leave it as it is, or make it free."
            if name in self.at_most and as_number(shown[name]) is None:
                return f"{name} is not a number, so it cannot have at_most. Use one_of, or make it free."
        return None

    def describe(self) -> str:
        whose = {"run": "this run", "user": "this user's runs", "tenant": "all of this tenant's runs"}[self.covers]
        bounds = [f"{name} from {self.at_least.get(name, 0)} to {most}" for name, most in self.at_most.items()]
        bounds += [f"{name} in {compact_json(values)}" for name, values in self.one_of.items()]
        bounds += [f"any {name}" for name in self.free]
        within = f"{', '.join(bounds)}, and any other argument unchanged" if bounds else "the same arguments"
        return f"up to {self.count:,} more call{'s' * (self.count > 1)} in {whose} for {self.duration}, with {within}"


class StandingApproval(Record):
    """A person's approval of a tool's later calls, within its `terms`."""

    id: str
    agent: str
    tool: str
    tool_version: str | None
    """The tool's `version=`. It covers no other version."""
    terms: StandingTerms
    fixed: Arguments
    """The arguments that must stay as they were approved. Secret fields are hidden."""
    role: str | None
    """The role in which it was granted. It covers no call that needs another."""
    by: str
    run: str
    """The run in which it was granted. `tenant`, `user`, `environment` and `started_by` are that run's."""
    call: str
    tenant: str | None
    user: str | None
    environment: str | None
    started_by: str | None
    granted_at: datetime
    expires_at: datetime
    used: int = 0
    status: Literal["active", "used_up", "expired", "revoked"] = "active"
    revoked_by: str | None = None
    revoked_at: datetime | None = None


class StandingQuery(Record):
    """A call that a standing approval could cover."""

    keys: dict[Covers, str]
    """For each value of `covers`, a digest of all that must be the same: the agent, tenant, tool, version and so on."""
    arguments: Arguments
    role: str | None
    not_by: list[str]
    tried: list[str]
    """The standing approvals that this call has already failed to use."""


class Grant(Record):
    """A standing approval as it is stored."""

    approval: StandingApproval
    key: str
    fixed_digest: str
    """Fixed arguments are compared by this digest, so that no secret field is stored."""

    def covers(self, call: StandingQuery) -> bool:
        """This does not say whether the standing approval is still active. Only the database knows that."""
        approval, terms = self.approval, self.approval.terms
        return (
            self.key == call.keys[terms.covers]
            and approval.id not in call.tried
            and call.role in (None, approval.role)
            and name_key(approval.by) not in map(name_key, call.not_by)
            and digest(approval.id, terms.fixed(call.arguments)) == self.fixed_digest
            and terms.allows(call.arguments)
        )


def as_number(value: Json) -> Decimal | None:
    """A `Decimal` argument is stored as text."""
    try:
        number = Decimal(str(value)) if type(value) in (int, float, str) else None
    except InvalidOperation:
        return None
    return number if number is not None and number.is_finite() else None
