"""The activity that sends a notice on one channel."""

import asyncio
import random
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

import structlog
from temporalio import activity
from temporalio.service import RPCError, RPCStatusCode

from surefoot.activities.failures import EngineError, failure, final, retryable
from surefoot.activities.host import Host
from surefoot.activities.notify.channels import Channels, Destination, from_settings
from surefoot.activities.notify.posting import Undelivered
from surefoot.activities.supervision import interruptible
from surefoot.core.memo import MEMO
from surefoot.core.notices import BUSY, SEND_NOTICE, SENDING_SECONDS, Delivery, Notice

# Notices share the worker's slots with tools, and a channel that hangs must not take them all.
_AT_ONCE = 8
_DESCRIBE_SECONDS = 5
_LONGEST_BACKOFF = 720
_LONGEST_RETRY_AFTER = 3600

log = structlog.get_logger("surefoot")


def activities(host: Host) -> list[Callable[..., Any]]:
    """Registered even if no channel is set, because another worker of the agent may have started a notice."""
    return [Sending(from_settings(host.agent_spec.scope)).send]


def retry_delay(attempt: int, retry_after: float | None) -> float:
    """The seconds to wait after a failed attempt: the longer of the backoff and `Retry-After`, plus jitter.

    Temporal uses this delay in place of its own backoff, so a short `Retry-After` alone would use up every attempt in
    seconds. The jitter keeps notices that failed together from being sent again together.
    """
    backoff = min(2.0 ** (attempt - 1), _LONGEST_BACKOFF)
    delay = max(backoff, min(retry_after or 0, _LONGEST_RETRY_AFTER))
    return delay + random.uniform(0, min(delay, _LONGEST_BACKOFF) / 2)


class Sending:
    def __init__(self, channels: Channels | None) -> None:
        self._channels = channels
        self._in_flight: Counter[str] = Counter()

    @activity.defn(name=SEND_NOTICE)
    async def send(self, delivery: Delivery) -> bool:
        """Returns whether the notice was sent. If it was not, the workflow sends no reminders."""
        notice = delivery.notice
        logger = log.bind(
            run=notice.run,
            notice=notice.type,
            channel=delivery.channel,
            reminder=delivery.reminder,
            attempt=activity.info().attempt,
        )
        try:
            sent = await self._deliver(delivery)
        except Undelivered as error:
            problem = error
        except EngineError:  # The worker is stopping.
            raise
        except Exception as error:
            # Keep only the class name, because the message may hold the URL.
            problem = Undelivered(type(error).__name__)
        else:
            if sent:
                logger.info("notice_sent")
            return sent
        # Log at error level, so that `surefoot run` shows the failure too.
        (logger.info if problem.code == BUSY else logger.error)("notice_failed", code=problem.code)
        pause = retry_delay(activity.info().attempt, problem.retry_after)
        cause = failure(problem.code, f"Not sent by {delivery.channel}: {problem.code}.", retry_after=pause)
        raise (final if problem.final else retryable)(cause)

    async def _deliver(self, delivery: Delivery) -> bool:
        notice, channel, channels = delivery.notice, delivery.channel, self._channels
        # A notice of a failed undo or a halt is sent even if its ask has been answered.
        if (notice.type in ("ask.opened", "ask.escalated") or delivery.reminder) and not await _still_open(notice):
            return False
        if channels is None or channel not in channels.destinations:
            raise Undelivered("not_set_on_this_worker")
        if not (destinations := channels.destinations_for(delivery)):
            return False
        if self._in_flight[channel] >= _AT_ONCE:
            raise Undelivered(BUSY)
        link = channels.link(notice.run)
        self._in_flight[channel] += 1
        try:
            await interruptible(_send_to_all(destinations, delivery, link), SENDING_SECONDS)
        finally:
            self._in_flight[channel] -= 1
        return True


async def _send_to_all(destinations: list[Destination], delivery: Delivery, link: str | None) -> None:
    """One role's broken channel must not keep the notice from the other roles."""
    for result in await asyncio.gather(*(each.send(delivery, link) for each in destinations), return_exceptions=True):
        if result is not None:
            raise result


async def _still_open(notice: Notice) -> bool:
    """Reads the run's memo, because a query would need a replay."""
    ask = notice.ask
    if ask is None or (ask.expires_at is not None and ask.expires_at <= time.time()):
        return False
    try:
        async with asyncio.timeout(_DESCRIBE_SECONDS):
            described = await activity.client().get_workflow_handle(notice.workflow).describe()
    except RPCError as error:
        if error.status == RPCStatusCode.NOT_FOUND:
            return False
        raise
    memo: dict[str, Any] = await described.memo_value(MEMO, {})
    return described.close_time is None and ask.id in memo.get("open", ())
