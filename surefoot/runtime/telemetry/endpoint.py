"""The port on which a worker serves its metrics."""

import contextlib
import os
import tempfile
from collections.abc import Iterator

from prometheus_client import REGISTRY, CollectorRegistry, disable_created_metrics, multiprocess, start_http_server

from surefoot.core.errors import SurefootError

_FOLDER = "PROMETHEUS_MULTIPROC_DIR"


@contextlib.contextmanager
def serving_metrics(host: str, port: int, registry: CollectorRegistry = REGISTRY) -> Iterator[str]:
    """Serve the metrics during the block, and yield their URL."""
    disable_created_metrics()  # type: ignore[no-untyped-call]
    try:
        server, _ = start_http_server(port, host, registry)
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


@contextlib.contextmanager
def serving_metrics_of_children(host: str, port: int) -> Iterator[str]:
    """Serve the sums of the processes that are started during the block. They keep their metrics in files."""
    with tempfile.TemporaryDirectory(prefix="surefoot-metrics-") as folder:
        registry = CollectorRegistry()
        multiprocess.MultiProcessCollector(registry, folder)  # type: ignore[no-untyped-call]
        os.environ[_FOLDER] = folder
        try:
            with serving_metrics(host, port, registry) as url:
                yield url
        finally:
            del os.environ[_FOLDER]


def drop_live_gauges(pid: int) -> None:
    """Call this for a process that has ended. Its counters stay in the sums, so that no sum goes down."""
    if _FOLDER in os.environ:
        multiprocess.mark_process_dead(pid)  # type: ignore[no-untyped-call]
