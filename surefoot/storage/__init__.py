"""What Surefoot keeps outside Temporal: its database, stored results, encryption keys and rate limits."""

from surefoot.core.errors import SurefootError


class WorkerNotReady(SurefootError):
    """The data exists, but this process lacks the key or cannot reach the database. The run waits and tries again."""
