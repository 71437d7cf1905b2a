"""Where stored results are kept, their encryption and that of payloads, backups, and pruning."""

from surefoot.core.errors import SurefootError


class WorkerNotReady(SurefootError):
    """The data is there, but this process lacks its key or cannot reach the database. A run waits for it."""
