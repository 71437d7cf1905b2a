"""Tunes the garbage collector, whose default settings scan the objects of every loaded library many times."""

import atexit
import gc


def tune_for_imports() -> None:
    """Collect rarely: imports create many objects and no garbage, and most commands exit soon after them."""
    # More than a worker's imports create: one collection of those objects would add a tenth to its start.
    gc.set_threshold(400_000, 0, 0)
    # Python collects several times at exit, which would make a short command a sixth slower.
    atexit.register(gc.freeze)


def tune_for_serving() -> None:
    """Call this once a long-running process has loaded its code."""
    gc.freeze()
    # A workflow evicted from the cache is cyclic garbage in the oldest generation, so collect that often too.
    gc.set_threshold(10_000, 2, 2)
