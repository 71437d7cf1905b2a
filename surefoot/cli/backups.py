"""`backup`, `restore` and `prune`."""


def backup() -> None:
    """Save a home."""


def restore() -> None:
    """Restore a home."""


def prune() -> None:
    """Delete stored results that no run refers to."""
