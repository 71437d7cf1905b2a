"""Waiting for a permit under a rate or concurrency limit. A wait of any length is one activity in history."""

import contextlib
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError

from surefoot.core import messages as m
from surefoot.core.memo import summary_line
from surefoot.core.state import GuardState

# The worker that should complete the activity may die. So the activity times out, and a retry takes the same place.
_REJOIN = timedelta(seconds=60)
_KEEP_TRYING = RetryPolicy(maximum_attempts=100_000, backoff_coefficient=1)
_KEEP_SECONDS = 10.0


class PermitWait:
    """One attempt's wait. If its permit expires unused, it waits again from its first place in the queue."""

    def __init__(self, state: GuardState) -> None:
        self._state = state
        self._since = workflow.time()
        self._key: m.LimitKey | None = None
        self._waits = 0

    async def acquire(self, key: m.LimitKey) -> bool:
        """Wait until a permit is reserved or the run concludes. Returns False if there was no need to wait."""
        if self._state.outcome:
            return False
        self._key = key
        # Each permit is kept longer than the last. Otherwise a write with a slow `check` would never use one in time.
        request = m.PermitRequest(line=key, since=self._since, keep=_KEEP_SECONDS * 2 ** min(self._waits, 16))
        self._waits += 1
        handle = workflow.start_activity(
            m.WAIT_FOR_PERMIT,
            request,
            result_type=bool,
            start_to_close_timeout=_REJOIN,
            retry_policy=_KEEP_TRYING,
            summary=summary_line(f"Wait for a permit for {key.name}"),
        )
        await workflow.wait_condition(lambda: handle.done() or self._state.outcome is not None)
        if not handle.done():
            handle.cancel()
            await workflow.wait_condition(handle.done)
        # The activity has no result if another worker completed it.
        return bool(handle.cancelled() or handle.exception() or handle.result() is not False)

    async def release(self) -> None:
        """Pass the permit to the next waiter. If this fails, the permit expires by itself."""
        if self._key is not None:
            with contextlib.suppress(ActivityError):
                await workflow.execute_activity(
                    m.RELEASE_PERMIT,
                    self._key,
                    schedule_to_close_timeout=timedelta(seconds=_KEEP_SECONDS),
                    retry_policy=RetryPolicy(maximum_attempts=1),
                    summary=summary_line(f"Give up the turn at {self._key.name}"),
                )


def rate_limited(error: BaseException | None) -> m.RateLimited | None:
    cause = error.cause if isinstance(error, ActivityError) else None
    if isinstance(cause, ApplicationError) and cause.type == m.RATE_LIMITED:
        return m.RateLimited.model_validate(cause.details[0])
    return None
