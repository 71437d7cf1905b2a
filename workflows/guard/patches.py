"""Changes to what the workflow does, which older histories must replay without."""

from temporalio import workflow


def patched(change: str, place: str | int) -> bool:
    """Whether to take the new path. Call this only where the two paths differ, because it adds a marker to history.

    Temporal remembers its first answer for the rest of the workflow. A run that passed one such place under an older
    release would then never get the correction. So Temporal is asked again for each later call or step, the `place`.
    """
    return workflow.patched(change) or workflow.patched(f"{change}@{place}")
