import gc
import os
import signal
import sys

from tests.new_databases import quick_new_databases  # noqa: F401
from tests.new_servers import quick_new_servers  # noqa: F401

# The servers that tests start collect garbage less often with this, and take more memory.
os.environ.setdefault("GOGC", "400")
# The test processes already keep every core busy, so more threads in a server or in Temporal's SDK only add switching.
os.environ.setdefault("GOMAXPROCS", "1")
os.environ.setdefault("TOKIO_WORKER_THREADS", "1")
# A test and its server wake each other thousands of times. SCHED_BATCH saves context switches between them.
if sys.platform == "linux":
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
# A shell starts a background job with Ctrl-C ignored, and the processes that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Collecting the tests imports every library, which creates many objects and little garbage.
gc.set_threshold(1_000_000, 10, 10)


def pytest_collection_modifyitems(items):
    """Put the web tests first, so that one process runs them all, with one server and one browser.

    If they came last, xdist would share them among the idle processes.
    """
    items.sort(key=lambda item: not item.nodeid.startswith("tests/web/"))


def pytest_collection_finish():
    """Every library is loaded by now. Looking for garbage among them all would slow each test."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000, 10, 10)
