"""The last step before a write's function begins: it checks the pauses, the standing approval and the caps."""

import asyncio
import time
from collections.abc import Awaitable

from temporalio import activity

from surefoot.activities.controls.charges import CappedCall
from surefoot.activities.controls.pauses import Reading
from surefoot.activities.controls.serving import WorkerControls
from surefoot.activities.failures import failure
from surefoot.core import messages as m
from surefoot.core.calls import Failure
from surefoot.core.controls import PAUSE_LEASE, PausableWrite
from surefoot.storage import WorkerNotReady

# The time that admission takes comes out of the tool's timeout. A write that began with little left could time out.
_SHARE_OF_TIMEOUT = 0.2
_ALWAYS_ALLOWED_SECONDS = 0.5


def _held(cause: Failure) -> m.Report:
    # A workflow of Surefoot 0.1 reads only `failure`, and waits on a timer for that code.
    return m.Report(held=cause, failure=failure(m.WORKER_NOT_READY, cause.message))


TOO_SLOW = _held(failure(m.WORKER_NOT_READY, "Reading the pauses and caps took too much of the tool's timeout."))


class Admission:
    """Each method returns the report with which the activity must end, if the write may not begin."""

    def __init__(
        self, controls: WorkerControls, agent: str, invocation: m.Invocation, capped: list[CappedCall]
    ) -> None:
        self._controls = controls
        self._invocation = invocation
        self._capped = capped
        agents, tools = [*invocation.agents_above, agent], [invocation.tool, *invocation.replaces]
        self._write = PausableWrite(agents=agents, tools=tools, tenant=invocation.tenant)
        self._reading: Reading | None = None
        self._standing_read_at: float | None = None
        self._seconds_left = max(invocation.timeout * _SHARE_OF_TIMEOUT, _ALWAYS_ALLOWED_SECONDS)
        self.in_progress = False

    async def admit(self) -> m.Report | None:
        self.in_progress = True
        report = await self._timed(self._look_at_pauses())
        if (standing := self._invocation.standing_approval) and not report:
            report = await self._timed(self._use_standing(standing))
        if self._capped and not report:
            # Reserving takes time, so the pauses are read again after it.
            report = await self._timed(self._apply_caps(reserve=True)) or await self._timed(self._look_at_pauses())
        self.in_progress = False
        return report

    def has_expired(self) -> bool:
        """Whether `admit` must run again. Call this just before the write: a pause may have begun since then."""
        if self._standing_read_at is not None and time.monotonic() - self._standing_read_at >= PAUSE_LEASE:
            return True
        return not (self._reading and self._reading.is_valid)

    async def look_at_pauses(self) -> m.Report | None:
        try:
            return await self._timed(self._look_at_pauses())
        except asyncio.CancelledError:
            # A cancelled write would count as an unknown outcome, although this one has not begun.
            if not activity.is_cancelled():
                raise
            return TOO_SLOW

    async def look_at_caps(self) -> m.Report:
        return await self._timed(self._apply_caps(reserve=False)) or m.Report()

    async def _timed(self, step: Awaitable[m.Report | None]) -> m.Report | None:
        began = time.monotonic()
        try:
            report = await step
        except WorkerNotReady as error:
            return _held(failure(m.WORKER_NOT_READY, str(error)))
        self._seconds_left -= time.monotonic() - began
        return report or (TOO_SLOW if self._seconds_left < 0 else None)

    async def _look_at_pauses(self) -> m.Report | None:
        self._reading = await self._controls.pauses.read()
        reason = self._reading.reason_to_hold(self._write)
        return _held(Failure(code=m.PAUSED, message=reason)) if reason else None

    async def _use_standing(self, id: str) -> m.Report | None:
        self._standing_read_at = time.monotonic()
        ended = await self._controls.standing.use(id, self._invocation.key)
        return m.Report(standing_ended=ended, failure=failure("refused", ended)) if ended else None

    async def _apply_caps(self, *, reserve: bool) -> m.Report | None:
        over = await self._controls.caps.admit(self._capped, self._invocation, reserve=reserve)
        return m.Report(over_cap=over, failure=failure("refused", over.message)) if over else None
