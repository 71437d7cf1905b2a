"""`demo crash`: kill a worker during a refund, and check in the service's ledger that it paid once.

The demo runs this same module, with a scope as its argument, as the worker that it kills.
"""

import asyncio
import contextlib
import os
import sys
import tempfile
import threading
import uuid
from asyncio.subprocess import PIPE, Process
from pathlib import Path

import httpx
from temporalio.service import RPCError

from surefoot.agents.payments.client import LONGEST_TIMEOUT, Payments, running
from surefoot.agents.refund import agent
from surefoot.cli import logs
from surefoot.cli.event_printer import Event, EventPrinter
from surefoot.cli.interrupts import finishes, stoppable
from surefoot.cli.report import print_effects
from surefoot.cli.screen import Screen, stdout
from surefoot.cli.text import command
from surefoot.client.client import Client
from surefoot.core.errors import SurefootError
from surefoot.environment import settings
from surefoot.runtime.worker import serve
from surefoot.server.connection import Connection, connect

_GOAL = "Refund order 1001, it arrived broken"
_HEARTBEAT = 4.0
_TIMEOUT_SECONDS = 180.0


async def crash_demo() -> int:
    heartbeat = settings.heartbeat() if os.environ.get("SUREFOOT_HEARTBEAT", "").strip() else _HEARTBEAT
    connection, out = await connect(), stdout()
    with stoppable(lambda _: out.say("\nStopping the demo's processes.")) as stop:
        async with contextlib.AsyncExitStack() as stack:
            scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="surefoot-crash-"))
            url = await stack.enter_async_context(running(Path(scratch) / "payments.db"))
            http = await stack.enter_async_context(httpx.AsyncClient(base_url=url, timeout=30, trust_env=False))
            scene = _CrashDemo(connection, Payments(http), heartbeat, out)
            stack.push_async_callback(scene.clear)
            try:
                async with asyncio.timeout(_TIMEOUT_SECONDS + heartbeat):
                    if await stop.interrupts(scene.play()):
                        return stop.code
            except TimeoutError:
                raise SurefootError(f"The demo did not finish in time. `{command('doctor')}` may say why.") from None
            return await scene.verdict()


class _CrashDemo:
    def __init__(self, connection: Connection, payments: Payments, heartbeat: float, screen: Screen) -> None:
        self._connection = connection
        self._payments = payments
        self._heartbeat = heartbeat
        self._screen = screen
        self._run = self._scope = f"crash-{uuid.uuid4().hex[:12]}"
        self._client = Client(connection, self._scope)
        self._workers: list[Process] = []
        self._workflows = [self._run]
        self._reconciled = False

    async def play(self) -> None:
        self._explain(
            "A payments service is running on a scratch database. It pays every refund that it is sent, duplicates "
            "too, and is told to hold back its reply to the first."
        )
        await self._payments.post("/faults", operation="refund", kind="delay_after", seconds=_TIMEOUT_SECONDS)
        self._explain(f"Started a worker, process {await self._start_worker()}. The goal: {_GOAL}")
        await self._client.start(agent, _GOAL, id=self._run, user="customer-17")
        steps = EventPrinter(self._screen)
        async with contextlib.aclosing(self._client.watch(self._run)) as events:
            # Wait for each event and for the worker's exit together, so that a dead worker cannot hang the demo.
            while await finishes(event := asyncio.ensure_future(anext(events, None)), before=self._workers[-1].wait()):
                if (news := event.result()) is None:
                    return
                steps.print_event(news)
                await self._react(news)
        raise SurefootError(f"The demo's worker exited by itself, with status {self._workers[-1].returncode}.")

    async def verdict(self) -> int:
        screen, run, ledger = self._screen, await self._client.show(self._run), await self._payments.get("/ledger")
        print_effects(screen, run)
        screen.heading("The payments service's own ledger")
        for entry in ledger:
            screen.say(f"{entry['seq']}. {entry['action']} of {entry['amount']}, order {entry['subject']}", indent=2)
        screen.verbatim()
        once = [entry["action"] for entry in ledger] == ["refund"]
        if not once:
            screen.say((f"The money should have moved once, and the ledger has {len(ledger)} entries.", "bold red"))
        elif not (self._reconciled and run.status == "ok"):
            screen.say((f"The money moved once, but the run did not recover. It is {run.status}.", "bold red"))
        else:
            screen.say(("The worker was killed in the middle of the refund, and the money moved once.", "bold green"))
        if run.link:
            screen.verbatim(("Web UI: ", "dim"), run.link)
        if self._connection.embedded:
            screen.suggest("The server stays up, so that the link works. To stop it:", command("down"))
        return 0 if once and self._reconciled and run.status == "ok" else 1

    async def clear(self) -> None:
        for worker in self._workers:
            await _kill(worker)
        # Terminate the run and its `once` claim: no worker will serve this queue again, and the database is deleted.
        for workflow in self._workflows:
            with contextlib.suppress(RPCError):  # It has closed, or was never started.
                await self._connection.temporal.get_workflow_handle(workflow).terminate(reason="The demo ended.")

    async def _react(self, event: Event) -> None:
        match event:
            case {"event": "asked", "kind": "approval", "ask": ask} if len(self._workers) == 1:
                self._explain("A person would confirm the refund here. The demo approves it: the money is not real.")
                await self._client.approve(self._run, ask, by="the demo itself")
            case {"event": "asked", "prompt": prompt}:
                raise SurefootError(f"The run needs a person, which the demo did not expect: {prompt}")
            case {"event": "claimed", "claim": {"workflow": workflow}}:
                self._workflows.append(workflow)
            case {"event": "attempted", "tool": "refund_order"} if len(self._workers) == 1:
                await self._crash()
            case {"event": "doubted"}:
                self._explain(
                    "The engine cannot know whether the money moved, so it does not send the refund again. "
                    "It reconciles: it asks the service for a refund under this call's key."
                )
            case {"event": "returned", "source": "reconcile"}:
                self._reconciled = True
                self._explain(
                    "The service has it, so the effect is done. Now the engine verifies its state and amount."
                )

    async def _crash(self) -> None:
        while not await self._payments.get("/ledger"):
            await asyncio.sleep(0.05)
        worker = self._workers[-1]
        await _kill(worker)
        self._explain(
            f"The service has moved the money, and has not replied. Killed process {worker.pid} with SIGKILL."
        )
        self._explain(
            f"Started another worker, process {await self._start_worker()}. "
            f"The first counts as lost after {self._heartbeat:g} seconds of silence (SUREFOOT_HEARTBEAT)."
        )

    async def _start_worker(self) -> int:
        environment = os.environ | {
            "SUREFOOT_REFUND_URL": str(self._payments.http.base_url),
            "SUREFOOT_REFUND_TIMEOUT": str(LONGEST_TIMEOUT),
            "SUREFOOT_HEARTBEAT": str(self._heartbeat),
        }
        worker = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "surefoot.cli.crash_demo", self._scope),
            stdin=PIPE,
            stdout=PIPE,
            env=environment,
            start_new_session=True,
        )
        self._workers.append(worker)
        assert worker.stdout
        if not await worker.stdout.readline():
            raise SurefootError(f"The demo's worker did not start. It exited with status {await worker.wait()}.")
        return worker.pid

    def _explain(self, text: str) -> None:
        self._screen.verbatim()
        self._screen.say((text, "bold magenta"))


async def _kill(worker: Process) -> None:
    if worker.returncode is None:
        with contextlib.suppress(ProcessLookupError):
            worker.kill()
    await worker.communicate(b"")


async def _work(scope: str) -> None:
    async with serve((await connect(start=False)).temporal, [agent], model="rules", scope=scope):
        print("ready", flush=True)
        await asyncio.Event().wait()


def _exit_with_the_demo() -> None:
    """Standard input closes when the demo exits, so this works even if the demo is killed."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_exit_with_the_demo, daemon=True).start()
    logs.execute(_work(sys.argv[1]))
