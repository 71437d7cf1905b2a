"""`serve`."""


def serve() -> None:
    """Serve the HTTP API and the approval inbox."""
