"""Runs several plays at once, each in a process of its own, with its own server and workers."""

import multiprocessing
import signal
import sys

from temporalio.runtime import LoggingConfig, Runtime, TelemetryConfig


def in_processes(function, items, at_once):
    """Yields the results as they come. If this is interrupted, each play ends its own processes first."""
    with multiprocessing.get_context("spawn").Pool(min(at_once, len(items)), _prepare) as pool:
        yield from pool.imap_unordered(function, items)
        pool.close()
        pool.join()


def quieten_temporal():
    """Each client warns, at length, of every call that it retries while the server is down."""
    Runtime.set_default(Runtime(telemetry=TelemetryConfig(logging=LoggingConfig(filter="off"))))


def _prepare():
    quieten_temporal()
    # Ctrl-C reaches the parent too, which then sends SIGTERM. A second interruption would cut the clean-up short.
    signal.signal(signal.SIGINT, lambda *_: None)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
