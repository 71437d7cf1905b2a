"""A worker's view of the pauses, and the held writes that wait for one to end."""

import asyncio
import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta

from temporalio import activity
from temporalio.client import Client as Temporal
from temporalio.service import RPCError

from surefoot.activities.failures import failure, retryable
from surefoot.activities.supervision import in_thread
from surefoot.core import messages as m
from surefoot.core.controls import PAUSE_LEASE, PausableWrite, Pause, explain_pause, is_paused_by
from surefoot.core.errors import SurefootError
from surefoot.storage import WorkerNotReady, identity
from surefoot.storage.controls.pauses import PauseTable

_POLL_SECONDS = 0.5
_READ_SECONDS = 5.0
_RPC_TIMEOUT = timedelta(seconds=5)


@dataclass(frozen=True)
class Reading:
    began: float
    """When the worker began to read. A pause that was stored after this may be missing."""
    registered: bool
    pauses: list[Pause]

    @property
    def age(self) -> float:
        return time.monotonic() - self.began

    @property
    def is_valid(self) -> bool:
        return self.age < PAUSE_LEASE

    def reason_to_hold(self, write: PausableWrite) -> str | None:
        return next((explain_pause(each) for each in self.pauses if is_paused_by(each, write)), None)


class Pauses:
    """Its methods raise `WorkerNotReady` if a pause or a cap may exist that this worker cannot see."""

    def __init__(self, temporal: Temporal, scope: str, table: PauseTable) -> None:
        self._temporal = temporal
        self._scope = scope
        self._table = table
        self._latest: Reading | None = None
        self._reading: asyncio.Task[Reading] | None = None
        self._waiters: dict[bytes, tuple[m.HeldWrite, float]] = {}

    async def read(self) -> Reading:
        """A recent reading. All of the worker's writes share it, so the cost does not grow with their number."""
        if self._latest and self._latest.age < PAUSE_LEASE / 2:
            return self._latest
        if self._reading is None or self._reading.done():
            self._reading = asyncio.create_task(self._read())
            self._reading.add_done_callback(lambda task: task.cancelled() or task.exception())
        self._latest = await asyncio.shield(self._reading)
        return self._latest

    async def is_registered(self) -> bool:
        with unavailable_as_not_ready():
            async with asyncio.timeout(_READ_SECONDS):
                return await identity.registered_database(self._temporal, self._scope) is not None

    async def require_registered(self) -> None:
        """Call this before using a cap. Otherwise two workers with two databases would each allow the whole cap."""
        if not (await self.read()).registered:
            with unavailable_as_not_ready():
                async with asyncio.timeout(_READ_SECONDS):
                    own = await in_thread(self._table.database.identity)
                    self._refuse_other(own, await identity.register_database(self._temporal, self._scope, own))

    @activity.defn(name=m.WAIT_WHILE_HELD)
    async def wait_while_held(self, held: m.HeldWrite) -> None:
        """Ends when the write's pause does. Meanwhile it holds no slot of the worker, and adds nothing to history."""
        try:
            reading = await self.read()
        except WorkerNotReady as error:
            raise retryable(failure("unavailable", str(error), retry_after=3)) from None
        if reading.reason_to_hold(held.write) == held.reason:
            self._waiters[activity.info().task_token] = held, time.monotonic() + m.HELD_REJOIN_SECONDS
            activity.raise_complete_async()

    async def wake_waiters(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            self._waiters = {token: each for token, each in self._waiters.items() if each[1] > time.monotonic()}
            if self._waiters:
                with contextlib.suppress(WorkerNotReady):
                    reading = await self.read()
                    waiters = self._waiters.items()
                    due = [token for token, (held, _) in waiters if reading.reason_to_hold(held.write) != held.reason]
                    await asyncio.gather(*(self._end_wait(token, None) for token in due))

    async def hand_back_waiters(self) -> None:
        """On shutdown, let another worker take the waits at once."""
        stopped = retryable(failure(m.WORKER_STOPPED, "The worker stopped.", retry_after=0))
        await asyncio.gather(*(self._end_wait(token, stopped) for token in list(self._waiters)))

    async def _end_wait(self, token: bytes, error: Exception | None) -> None:
        self._waiters.pop(token, None)
        handle = self._temporal.get_async_activity_handle(task_token=token)
        # The run may have been cancelled. After any other failure, the activity times out and Temporal retries it.
        with contextlib.suppress(RPCError):
            await (handle.fail(error, rpc_timeout=_RPC_TIMEOUT) if error else handle.complete(rpc_timeout=_RPC_TIMEOUT))

    async def _read(self) -> Reading:
        began = time.monotonic()
        with unavailable_as_not_ready():
            async with asyncio.timeout(_READ_SECONDS):
                # Until a pause or a cap is first used, a write needs no database.
                if (registered := await identity.registered_database(self._temporal, self._scope)) is None:
                    return Reading(began, False, [])
                own, pauses = await in_thread(lambda: (self._table.database.identity(), self._table.all()))
        self._refuse_other(own, registered)
        return Reading(began, True, pauses)

    def _refuse_other(self, own: str, registered: str | None) -> None:
        if problem := identity.other_database("this worker", own, registered, self._scope):
            raise WorkerNotReady(problem)


@contextlib.contextmanager
def unavailable_as_not_ready() -> Iterator[None]:
    try:
        yield
    except WorkerNotReady:
        raise
    except (SurefootError, RPCError, TimeoutError) as error:
        raise WorkerNotReady(f"The pauses and caps cannot be read. {str(error) or 'No answer came in time.'}") from None
