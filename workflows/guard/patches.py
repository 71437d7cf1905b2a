"""Changes to what the workflow does, which older histories must replay without."""

from temporalio import workflow


def patched(change: str, place: str | int) -> bool:
    """Whether to take the new path. Call it only where the two paths differ, because it adds a marker to history.

    Temporal remembers its first answer for the rest of the workflow. A run that passed one such place under an older
    release would never get the correction, so it is asked again for each later `place`, such as a call or a step.
    """
    return workflow.patched(change) or workflow.patched(f"{change}@{place}")
