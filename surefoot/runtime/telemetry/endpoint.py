"""The port on which a worker serves its metrics."""

import contextlib
from collections.abc import Iterator

from prometheus_client import disable_created_metrics, start_http_server

from surefoot.core.errors import SurefootError


@contextlib.contextmanager
def serving_metrics(host: str, port: int) -> Iterator[str]:
    """Serve the metrics during the block, and yield their URL."""
    disable_created_metrics()  # type: ignore[no-untyped-call]
    try:
        server, _ = start_http_server(port, host)
    except (OSError, UnicodeError) as error:
        raise SurefootError(
            f"Metrics cannot be served on {host!r}, port {port}: {getattr(error, 'strerror', None) or error}. "
            "Choose another --metrics-port or --metrics-host."
        ) from None
    try:
        yield f"http://{f'[{host}]' if ':' in host else host}:{server.server_port}/metrics"
    finally:
        server.shutdown()
        server.server_close()
