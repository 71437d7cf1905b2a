"""Waiting for a turn under a rate or concurrency limit. However long it takes, it is one activity in history."""

import contextlib
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError

from surefoot.core import messages as m
from surefoot.core.memo import summary_line
from surefoot.core.state import State

# It times out and joins again, at the same place, in case the worker that was to wake it has died.
_REJOIN = timedelta(seconds=60)
_PATIENTLY = RetryPolicy(maximum_attempts=100_000, backoff_coefficient=1)
_KEEP_SECONDS = 10.0


class PermitWait:
    """One attempt's wait. If its turn lapses unused it waits again, from the place that it first had."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._since = workflow.time()
        self._line: m.LimitKey | None = None
        self._lapses = 0

    async def for_turn(self, line: m.LimitKey) -> bool:
        """Until the turn has come or the run has concluded. False if there was nobody to wait for."""
        if self._state.outcome:
            return False
        self._line = line
        # Kept longer each time, or a write whose check is slow would never be in time.
        place = m.PermitRequest(line=line, since=self._since, keep=_KEEP_SECONDS * 2 ** min(self._lapses, 16))
        self._lapses += 1
        handle = workflow.start_activity(
            m.WAIT_FOR_PERMIT,
            place,
            result_type=bool,
            start_to_close_timeout=_REJOIN,
            retry_policy=_PATIENTLY,
            summary=summary_line(f"Wait for a turn at {line.name}"),
        )
        await workflow.wait_condition(lambda: handle.done() or self._state.outcome is not None)
        if not handle.done():
            handle.cancel()
            await workflow.wait_condition(handle.done)
        # One that another worker woke has no result.
        return bool(handle.cancelled() or handle.exception() or handle.result() is not False)

    async def give_up(self) -> None:
        """Let the next one have the turn. If this fails, the turn lapses."""
        if self._line is not None:
            with contextlib.suppress(ActivityError):
                await workflow.execute_activity(
                    m.RELEASE_PERMIT,
                    self._line,
                    schedule_to_close_timeout=timedelta(seconds=_KEEP_SECONDS),
                    retry_policy=RetryPolicy(maximum_attempts=1),
                    summary=summary_line(f"Give up the turn at {self._line.name}"),
                )


def rate_limited(error: BaseException | None) -> m.RateLimited | None:
    cause = error.cause if isinstance(error, ActivityError) else None
    if isinstance(cause, ApplicationError) and cause.type == m.RATE_LIMITED:
        return m.RateLimited.model_validate(cause.details[0])
    return None
