"""Errors that a user can act on. Each message names the cause and the remedy."""


class SurefootError(Exception):
    """Something that the caller can put right. The command line prints it with no traceback."""


class DefinitionError(SurefootError, ValueError):
    """A mistake in how an agent, a tool or a model is written."""


class RunNotFound(SurefootError):
    """There is no such run."""


class RunIdTaken(SurefootError):
    """The id is taken, by a run with another request."""


class TemporalUnavailable(SurefootError):
    """The Temporal server did not answer, or refused."""
