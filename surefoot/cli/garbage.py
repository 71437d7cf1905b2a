"""When a command's process collects garbage. The defaults look over every loaded library again and again."""

import atexit
import gc


def while_loading() -> None:
    """Imports make many objects and no garbage. Most commands do little more, and then exit."""
    gc.set_threshold(200_000, 0, 0)
    # Python collects several times as it exits, which would add a sixth to a short command.
    atexit.register(gc.freeze)


def settle_in() -> None:
    """For a process that has loaded its code, and will run for long."""
    gc.collect()
    gc.freeze()
    # A run that leaves the cache is old garbage in cycles, so the oldest generation must still be looked at often.
    gc.set_threshold(10_000, 2, 2)
