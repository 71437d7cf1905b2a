"""Runs agents for one test, with a worker in the test's own process and task queues that nothing else uses."""

import contextlib
import uuid
from pathlib import Path
from typing import Any

from surefoot.authoring.agent import Agent
from surefoot.client.client import Client
from surefoot.client.views import Ask, Receipt, Run
from surefoot.core.model import Model
from surefoot.runtime.worker import serve
from surefoot.server.connection import Connection


class Harness:
    """Each method returns the run once it has ended or needs a person. `client` is there for anything else."""

    def __init__(self, connection: Connection, home: Path) -> None:
        self._connection = connection
        self._home = home
        self._scope = f"test-{uuid.uuid4().hex[:12]}"
        self._workers: dict[str, tuple[Agent, str | Model | None, contextlib.AsyncExitStack]] = {}
        self.client = Client(connection, self._scope)
        self.timeout = 60.0

    async def serve(self, agent: Agent, model: str | Model | None = None) -> None:
        """Start a worker for the agent. It replaces any worker that serves another version of the agent."""
        if serving := self._workers.get(agent.name):
            if serving[0] is agent and model in (None, serving[1]):
                return
            await self._workers.pop(agent.name)[2].aclose()
        stack = contextlib.AsyncExitStack()
        worker = serve(self._connection.temporal, [agent], model=model, scope=self._scope, home=self._home)
        await stack.enter_async_context(worker)
        self._workers[agent.name] = (agent, model, stack)

    async def stop(self) -> None:
        """Stop the workers. Their runs stay, and go on when they are served again."""
        while self._workers:
            await self._workers.popitem()[1][2].aclose()

    async def run(self, agent: Agent, goal: str, *, model: str | Model | None = None, **request: Any) -> Run:
        """Start a run, with what `Client.start` takes."""
        await self.serve(agent, model)
        return await self.wait(await self.client.start(agent, goal, **request))

    async def wait(self, run: Run) -> Run:
        """Wait for the run. The test fails if the run is still working after `timeout` seconds."""
        try:
            return await self.client.wait(run, timeout=self.timeout)
        except TimeoutError:
            events = [event["event"] for event in await self.client.trace(run)]
            raise AssertionError(f"{run.id} was still running after {self.timeout:g} seconds: {events[-12:]}") from None

    async def approve(self, run: Run, **edits: Any) -> Run:
        """Approve the run's first open ask. Keywords edit its arguments."""
        return await self._after(run, await self.client.approve(run, _first(run), arguments=edits or None))

    async def reject(self, run: Run, reason: str | None = None) -> Run:
        """Reject the run's first open ask."""
        return await self._after(run, await self.client.reject(run, _first(run), reason=reason))

    async def answer(self, run: Run, text: str) -> Run:
        """Answer the run's first open ask, which must be a question."""
        return await self._after(run, await self.client.answer(run, _first(run), text))

    async def resolve(self, run: Run, *, happened: bool, result: Any = None) -> Run:
        """Say whether the write in the run's first open ask happened."""
        return await self._after(run, await self.client.resolve(run, _first(run), happened=happened, result=result))

    async def send(self, run: Run, text: str) -> Run:
        """Send the run its next message."""
        return await self._after(run, await self.client.send(run, text))

    async def rollback(self, run: Run, *, to: str | None = None) -> Run:
        """Undo the run's writes: all of them, or those after the call `to`."""
        return await self._after(run, await self.client.rollback(run, to=to))

    async def _after(self, run: Run, receipt: Receipt) -> Run:
        if receipt.status == "ignored":
            raise AssertionError(f"The signal was ignored: {receipt.reason}")
        return await self.wait(run)


def _first(run: Run) -> Ask:
    if not run.pending:
        raise AssertionError(f"{run.id} has no open ask. It is {run.status}: {run.stop_detail or run.answer}")
    return run.pending[0]
