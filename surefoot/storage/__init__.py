"""Where stored results are kept, their encryption and that of payloads, backups, and pruning."""

from surefoot.errors import SurefootError


class HeldUp(SurefootError):
    """The data is there, but this process lacks its key or cannot reach the database. A run waits for it."""
