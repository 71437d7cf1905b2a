"""The exceptions and special values by which a tool or a hook reports an outcome."""

from datetime import timedelta
from enum import Enum
from typing import Final, Literal, TypeAlias, get_args

from surefoot.authoring.policy import seconds
from surefoot.core.errors import DefinitionError

Kind: TypeAlias = Literal["refused", "not_found", "unavailable", "timeout", "permission", "fatal"]
KIND_OF_STATUS: dict[int, Kind] = {
    401: "permission",
    403: "permission",
    404: "not_found",
    408: "timeout",
    410: "not_found",
    429: "unavailable",
}
"""HTTP statuses with a kind of their own. Any other 4xx is `refused`, and any 5xx is an unknown error."""


class ToolError(Exception):
    """A failure whose meaning the tool knows.

    `refused`, `not_found`, `unavailable` and `permission` promise that nothing was changed. `advice` goes to the model
    with the message, and `retry_after` replaces the backoff before the next attempt.

    With no `kind` it is `refused`, unless a write raises it while handling an error that leaves the outcome unknown.
    """

    def __init__(
        self, message: str, kind: Kind | None = None, *, advice: str = "", retry_after: float | timedelta | None = None
    ) -> None:
        if kind is not None and kind not in get_args(Kind):
            raise DefinitionError(f"ToolError has kind={kind!r}. Pass one of: {', '.join(get_args(Kind))}.")
        super().__init__(message)
        self.kind: Kind = kind or "refused"
        self.__explicit_kind__ = kind is not None
        self.advice = advice
        self.retry_after = None if retry_after is None else seconds("ToolError", "retry_after", retry_after, zero=True)


def has_explicit_kind(error: ToolError) -> bool:
    return error.__explicit_kind__


class NotYet(Exception):
    """Raised by a `check`, `reconcile` or `verify` hook, to be asked again `after` a wait on a durable timer."""

    def __init__(self, reason: str = "", *, after: float | timedelta = 5) -> None:
        super().__init__(reason)
        self.after = seconds("NotYet", "after", after, zero=True)


class NotHappened(Enum):
    NOT_HAPPENED = "NOT_HAPPENED"

    def __repr__(self) -> str:
        return "NOT_HAPPENED"


NOT_HAPPENED: Final = NotHappened.NOT_HAPPENED
"""A `reconcile` hook returns this when it has checked the service and the write was not applied."""
