"""Errors that a user can act on. Each message names the cause and the remedy."""


class SurefootError(Exception):
    """An error that the caller can fix. The command line prints its message with no traceback."""


class DefinitionError(SurefootError, ValueError):
    """A mistake in how an agent, a tool or a model is written."""


class RunNotFound(SurefootError):
    """There is no such run."""


class RunIdTaken(SurefootError):
    """A run with a different request already has this id."""


class TemporalUnavailable(SurefootError):
    """The Temporal server did not answer, or refused the request."""


class NotPermitted(SurefootError):
    """A scoped client, or a token that is bound to tenants or to its own runs, asked for more than it may reach."""


class WriteInDoubt(SurefootError):
    """An erasure must wait, because a write is running or its outcome is unknown."""


class NoRecord(SurefootError):
    """The query needs the record of runs, and this process does not have the database that holds it."""


class RecordBehind(SurefootError):
    """The record lacks more runs than one query can wait for."""
