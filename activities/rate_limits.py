"""Permits under a rate or concurrency limit. An activity never waits for a permit, as it would hold a worker slot."""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import structlog
from temporalio import activity
from temporalio.exceptions import ApplicationErrorCategory

from surefoot.activities.failures import EngineError, failure, retryable
from surefoot.activities.host import Host
from surefoot.core import messages as m
from surefoot.core.errors import SurefootError

if TYPE_CHECKING:
    from surefoot.storage.rate_limits.queues import Permit
    from surefoot.storage.rate_limits.rate_limiter import RateLimiter

log = structlog.get_logger("surefoot")


class _HeldPermit:
    """Released when the last `held` block ends, because a tool's thread can outlive its activity."""

    def __init__(self, end: Callable[[], None]) -> None:
        self._end = end
        self._holders = 0
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    self._end()


async def take_permit(host: Host, key: m.LimitKey) -> Callable[[], contextlib.AbstractContextManager[None]]:
    """Returns a context manager that holds the permit. If none is free, the activity fails and its workflow queues."""
    limit = host.rate_limiter and host.limit(key)
    if not host.rate_limiter or not limit:
        return contextlib.nullcontext
    try:
        end = await host.rate_limiter.start(_permit(host.rate_limiter, key), limit)
    except asyncio.CancelledError:
        # Report a rate limit and not a cancel, because a cancelled write would count as an unknown outcome.
        if not activity.is_cancelled():
            raise
        end = None
    if end is None:
        raise EngineError(
            f"{key.name} is at its limit.",
            m.RateLimited(line=key, failures=activity.info().attempt - 1),
            type=m.RATE_LIMITED,
            non_retryable=True,
            category=ApplicationErrorCategory.BENIGN,
        )
    return _HeldPermit(end).held


def activities(host: Host) -> list[Callable[..., Any]]:
    @activity.defn(name=m.WAIT_FOR_PERMIT)
    async def wait_for_permit(request: m.PermitRequest) -> bool:
        """Returns whether it had to wait. The worker that grants the permit completes a waiting activity."""
        limiter, limit, info = host.rate_limiter, host.limit(request.line), activity.info()
        if limiter and limit:
            permit = _permit(limiter, request.line)
            with _retried_if_unavailable():
                due = await limiter.join(permit, limit, since=request.since, keep=request.keep, token=info.task_token)
            if not due:
                activity.raise_complete_async()
        return info.attempt > 1

    @activity.defn(name=m.RELEASE_PERMIT)
    async def release_permit(key: m.LimitKey) -> None:
        if host.rate_limiter:
            with _retried_if_unavailable():
                await host.rate_limiter.leave(_permit(host.rate_limiter, key))

    return [wait_for_permit, release_permit]


def _permit(limiter: "RateLimiter", key: m.LimitKey) -> "Permit":
    # Remove the ' marks that `Models` adds to a repeated name, because they differ from agent to agent.
    name = key.name.rstrip("'")
    return limiter.permit(f"{key.kind}~{name}", f"{activity.info().workflow_run_id}~{key.call}")


@contextlib.contextmanager
def _retried_if_unavailable() -> Iterator[None]:
    try:
        yield
    except SurefootError as error:
        log.warning("no permits", cause=str(error))
        raise retryable(failure("unavailable", str(error), retry_after=5)) from None
