"""Turns under a rate or concurrency limit. No activity waits for one on a worker, where it would take up a slot."""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import structlog
from temporalio import activity
from temporalio.exceptions import ApplicationErrorCategory

from surefoot.activities.failures import Reported, failure, retryable
from surefoot.activities.host import Host
from surefoot.core import messages as m
from surefoot.core.errors import SurefootError

if TYPE_CHECKING:
    from surefoot.storage.rate_limits.queues import Permit
    from surefoot.storage.rate_limits.rate_limiter import RateLimiter

log = structlog.get_logger("surefoot")


class Turn:
    """A call's turn. It ends when the last `held` block does, as a function's thread can outlive its activity."""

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


async def take_permit(host: Host, line: m.LimitKey) -> Callable[[], contextlib.AbstractContextManager[None]]:
    """What holds the turn. With none to be had, the activity ends here, and its workflow waits in line."""
    limit = host.turnstile and host.limit(line)
    if not host.turnstile or not limit:
        return contextlib.nullcontext
    try:
        end = await host.turnstile.start(_ticket(host.turnstile, line), limit)
    except asyncio.CancelledError:
        # Were a write to end as cancelled, nobody could tell that it had not begun.
        if not activity.is_cancelled():
            raise
        end = None
    if end is None:
        raise Reported(
            f"{line.name} is at its limit.",
            m.RateLimited(line=line, failures=activity.info().attempt - 1),
            type=m.RATE_LIMITED,
            non_retryable=True,
            category=ApplicationErrorCategory.BENIGN,
        )
    return Turn(end).held


def activities(host: Host) -> list[Callable[..., Any]]:
    @activity.defn(name=m.WAIT_FOR_PERMIT)
    async def wait_in_line(place: m.PermitRequest) -> bool:
        """Whether it had to wait. If so, it is completed by whichever worker finds that its turn has come."""
        turnstile, limit, info = host.turnstile, host.limit(place.line), activity.info()
        if turnstile and limit:
            ticket = _ticket(turnstile, place.line)
            with _explained():
                due = await turnstile.join(ticket, limit, since=place.since, keep=place.keep, token=info.task_token)
            if not due:
                activity.raise_complete_async()
        return info.attempt > 1

    @activity.defn(name=m.RELEASE_PERMIT)
    async def leave_line(line: m.LimitKey) -> None:
        if host.turnstile:
            with _explained():
                await host.turnstile.leave(_ticket(host.turnstile, line))

    return [wait_in_line, leave_line]


def _ticket(turnstile: "RateLimiter", line: m.LimitKey) -> "Permit":
    # The marks that tell two models of one name apart differ from agent to agent.
    name = line.name.rstrip("'")
    return turnstile.permit(f"{line.kind}~{name}", f"{activity.info().workflow_run_id}~{line.call}")


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except SurefootError as error:
        log.warning("no permits", cause=str(error))
        raise retryable(failure("unavailable", str(error), retry_after=5)) from None
