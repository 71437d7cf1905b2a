"""Changes to what the workflow does, which older histories must replay without."""

from temporalio import workflow


def patched(change: str, place: str | int) -> bool:
    """Whether to take the new path. Call this only where the two paths differ, because it adds a marker to history.

    `workflow.patched` keeps its first answer for the rest of the workflow. So a run that once took the old path would
    never take the new path. To avoid that, each later call or step, the `place`, also has a patch id of its own.
    """
    return workflow.patched(change) or workflow.patched(f"{change}@{place}")
