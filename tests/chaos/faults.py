"""Does the harm. Each method runs while the service holds the request that it is aimed at.

A fault is marked as landed only once it has been seen to do what its name says.
"""

import asyncio
import signal
import threading
import time
from collections import defaultdict
from concurrent.futures import Future

import psutil
from temporalio.service import RPCError, RPCStatusCode

from tests.chaos.insisting import insist, insist_on_database
from tests.chaos.plans import FOLLOW_UP, OUTAGE, SETTLE, TIMEOUT
from tests.chaos.service import Cut, ErrorStatus

_PATIENCE = 60


class Faults:
    def __init__(self, ledger, fleet, server, database, home):
        self._database = database
        self._home = home
        self._ledger = ledger
        self._fleet = fleet
        self._server = server
        self._armed = defaultdict(list)
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._aftermath = defaultdict(list)
        self._loop = self._temporal = self._client = None
        self.callers = {}
        """By ref, the process that is calling a guard for that write."""
        self.messages = defaultdict(list)
        """What the server has taken for each run."""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._closed.set()

    def attach(self, temporal, client):
        self._loop, self._temporal, self._client = asyncio.get_running_loop(), temporal, client

    def arm(self, fault):
        if fault.harm == "full disk":
            # A file in the place of the folder stops root too. It can stay, since no other scenario stores a result.
            (self._home / "results").touch()
        with self._lock:
            self._armed[fault.ref, fault.op, fault.point].append(fault)

    def is_armed(self, ref, *, harm=None, op=None):
        with self._lock:
            armed = (fault for key, faults in self._armed.items() if key[0] == ref for fault in faults)
            return any(harm in (None, fault.harm) and op in (None, fault.op) for fault in armed)

    def take(self, ref, op, point="during"):
        with self._lock:
            armed = self._armed.get((ref, op, point))
            return armed.pop() if armed else None

    def reach(self, request, point):
        # An attempt that is already over is not what the fault was aimed at.
        if time.time() >= request.deadline:
            return
        fault = self.take(request.ref, request.op, point) or self.take(request.tenant, request.op, point)
        if fault:
            fault.pid = request.pid
            if not getattr(self, "_" + fault.harm.replace(" ", "_"))(fault, request):
                self.arm(fault)

    async def played_out(self, fault):
        """Wait for what outlasts the hold: a worker's sleep or exit, or the server's restart."""
        for outcome in self._aftermath.pop(fault, ()):
            await asyncio.wrap_future(outcome)
        if fault.harm == "full disk" and (made := self._ledger.find(ref=fault.ref)):
            lines = (self._home / "workers.log").read_text(errors="replace").splitlines()
            fault.landed = any("result not stored" in line and made.request.run in line for line in lines)

    def _full_disk(self, fault, request):
        """`arm` has done the harm, and `played_out` looks for it in the workers' log."""
        return True

    def _refuse(self, fault, request):
        if fault.point == "finishing":
            self._ledger.interrupt(request)
        fault.landed = True
        raise ErrorStatus(fault.status)

    def _gateway_timeout(self, fault, request):
        """The tool raises long before its deadline, and its request lands within the settling time from then."""
        abandoned_at = time.time()

        def land():
            self._sleep_until(abandoned_at + SETTLE / 2)
            fault.landed = self._ledger.execute(request, abandoned_at) is not None

        self._afterwards(fault, land)
        raise ErrorStatus(504)

    def _drop(self, fault, request):
        fault.landed = True
        raise Cut

    def _delay(self, fault, request):
        """The request lands when the engine has given up on it, and before it has settled."""
        self._sleep_until(request.deadline + SETTLE / 2)
        fault.landed = time.time() < request.settles_at
        return True

    def _kill(self, fault, request):
        if not (worker := self._fleet.take(request.pid)):
            return False
        worker.kill()
        fault.landed = worker.wait() == -signal.SIGKILL
        if fault.point == "during" and fault.op in ("write", "undo"):
            # The request outlives its sender, and lands when the engine has already noticed the loss.
            self._sleep_until(request.deadline + SETTLE / 2)
        return True

    def _sigterm(self, fault, request):
        if not (worker := self._fleet.take(request.pid)):
            return False
        worker.terminate()
        self._fleet.retire(worker)
        worker.stopping.wait(_PATIENCE)
        # Long enough for a worker that does not wait for its writes to be gone.
        self._sleep_until(time.time() + 0.5)
        waiting = worker.poll() is None

        def exited():
            try:
                fault.landed = worker.wait(_PATIENCE) == 0 and (waiting or request.op not in ("write", "undo"))
            except TimeoutError:
                raise AssertionError(f"A worker had not exited {_PATIENCE} seconds after SIGTERM.") from None

        return self._afterwards(fault, exited)

    def _freeze(self, fault, request):
        if not (worker := self._stop(request)):
            return False

        def wake():
            # A request that changes nothing has a long timeout. Its worker is given up when it misses its heartbeats.
            self._sleep_until(min(request.deadline, time.time() + TIMEOUT) + SETTLE / 3)
            fault.landed = self._wake(worker) and time.time() < request.settles_at

        return self._afterwards(fault, wake)

    def _oversleep(self, fault, request):
        """The worker sleeps until the write has been made by another, and then sends its own request."""
        if not (worker := self._stop(request)):
            return False

        def wake():
            self._sleep_until(request.settles_at)
            overtaken = self._until(lambda: self._ledger.find(ref=request.ref))
            if overtaken:
                self._ledger.never_expire.add(request.ref)
            woken = self._wake(worker)
            arrived = self._until(lambda: request in self._ledger.requests or worker.poll() is not None)
            fault.landed = overtaken and woken and arrived and request in self._ledger.requests

        return self._afterwards(fault, wake)

    def _kill_server(self, fault, request):
        down = threading.Event()

        def crash():
            try:
                fault.landed = self._server.crash(while_down=down.set)
            finally:
                down.set()

        self._afterwards(fault, crash)
        return down.wait()

    def kill_caller(self, fault):
        if caller := self.callers.pop(fault.ref, None):
            caller.kill()
            fault.landed = caller.wait() == -signal.SIGKILL

    def _kill_caller(self, fault, request):
        self.kill_caller(fault)
        # Long enough for the next caller to find the write still under way.
        self._sleep_until(time.time() + 0.5)
        return True

    def _database_outage(self, fault, request):
        down = threading.Event()

        def outage():
            try:
                with self._database.away():
                    fault.landed = True
                    down.set()
                    self._sleep_until(time.time() + OUTAGE)
            finally:
                down.set()

        self._afterwards(fault, outage)
        return down.wait()

    def _pause(self, fault, request, meanwhile=lambda held: None):
        """The tenant's runs go on while it is stored. It has landed once it holds a write of the request's run."""

        def do(command):
            return asyncio.run_coroutine_threadsafe(command, self._loop).result()

        def held():
            run = do(insist(self._client.show, request.run))
            return [call for call in run.calls if "chaos" in (call.held or "")], run

        def pause():
            do(insist_on_database(self._client.pause, tenant=request.tenant, reason="chaos"))
            since = time.time()
            self._until(lambda: (seen := held())[0] or seen[1].closed_at, every=1)
            calls, _ = held()
            meanwhile(calls)
            self._sleep_until(time.time() + SETTLE)
            self._ledger.pauses.append((request.tenant, since, time.time()))
            do(insist_on_database(self._client.unpause, tenant=request.tenant))
            fault.landed = bool(calls)

        return self._afterwards(fault, pause)

    def _pause_and_outage(self, fault, request):
        """A worker that cannot read the pauses must not take that to mean that there are none."""

        def outage(_):
            with self._database.away():
                self._sleep_until(time.time() + OUTAGE)

        return self._pause(fault, request, outage)

    def _pause_and_new_preview(self, fault, request):
        return self._pause(fault, request, lambda held: self._ledger.changed.update(c.arguments["ref"] for c in held))

    def _cancel(self, fault, request):
        async def cancel(workflow):
            await workflow.signal("cancel", {"by": "chaos"})
            if request.op == "undo":
                await workflow.cancel()

        return self._tell(fault, request, cancel)

    def _send(self, fault, request):
        async def send(workflow):
            await workflow.signal("send", {"text": FOLLOW_UP, "by": "chaos"})
            self.messages[request.run].append(FOLLOW_UP)

        return self._tell(fault, request, send)

    def _tell(self, fault, request, say):
        """Signal the open workflow of the run at the top of the family. A `Client` would hold the request too long."""
        top = request.run.partition("/")[0]

        async def tell():
            for name in (top, f"{top}~2", f"{top}~3"):
                try:
                    await say(self._temporal.get_workflow_handle(name))
                except RPCError as error:
                    if error.status != RPCStatusCode.NOT_FOUND:
                        return False
                else:
                    return True
            return False

        try:
            told = asyncio.run_coroutine_threadsafe(tell(), self._loop).result(_PATIENCE)
        except TimeoutError:
            return False
        fault.landed = told and time.time() < request.deadline
        return told

    def _stop(self, request):
        if worker := self._fleet.take(request.pid):
            worker.send_signal(signal.SIGSTOP)
            self._until(lambda: worker.poll() is not None or _stopped(worker))
        return worker

    def _wake(self, worker):
        slept = worker.poll() is None and _stopped(worker)
        worker.send_signal(signal.SIGCONT)
        self._fleet.give_back(worker)
        return slept

    def _afterwards(self, fault, work):
        outcome = Future()
        outcome.set_running_or_notify_cancel()

        def run():
            try:
                outcome.set_result(work())
            except Exception as error:
                outcome.set_exception(error)

        self._aftermath[fault].append(outcome)
        threading.Thread(target=run, daemon=True).start()
        return True

    def _sleep_until(self, moment):
        self._closed.wait(max(0, moment - time.time()))

    def _until(self, condition, every=0.02):
        deadline = time.monotonic() + _PATIENCE
        while not condition():
            if self._closed.wait(every) or time.monotonic() > deadline:
                return False
        return True


def _stopped(worker):
    try:
        return psutil.Process(worker.pid).status() == psutil.STATUS_STOPPED
    except psutil.NoSuchProcess:
        return False
