"""Gives one case its own folder, worker and scope, and removes them afterwards."""

import asyncio
import contextlib
import os
import tempfile
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from temporalio.client import Client as Temporal
from temporalio.service import RPCError

from surefoot.activities.host import Host
from surefoot.client.client import Client, internals
from surefoot.core.entries import Claimed
from surefoot.core.errors import SurefootError
from surefoot.evals.agent_copy import copy_for_eval
from surefoot.evals.callbacks import enter
from surefoot.evals.fault_injector import FaultInjector
from surefoot.evals.observation import read_family
from surefoot.evals.suite import Case, Suite, World
from surefoot.runtime.worker import serve
from surefoot.server.connection import Connection


@dataclass(frozen=True)
class EvalOptions:
    """The options that all cases of one evaluation share."""

    suite: Suite
    connection: Connection
    model: str | None
    timeout: float | None
    seed: int
    starting: asyncio.Lock
    """Held while a worker starts, because each case sets variables in the one `os.environ`."""


@dataclass(frozen=True)
class CaseWorker:
    client: Client
    hosts: list[Host]
    values: dict[str, Any]
    """The arguments that the suite's functions can ask for."""


@contextlib.asynccontextmanager
async def case_worker(
    options: EvalOptions, case: Case, scope: str, runs: Sequence[str], injector: FaultInjector
) -> AsyncIterator[CaseWorker]:
    suite, client = options.suite, Client(options.connection, scope)
    config = options.connection.temporal.config()
    config["interceptors"] = [*config["interceptors"], injector]
    async with contextlib.AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="surefoot-eval-"))).resolve()
        home = folder / ".surefoot"
        home.mkdir()
        async with options.starting:
            with environment({"SUREFOOT_HOME": str(home)} | suite.env | case.env):
                setup = case.setup or suite.setup
                given = await enter(stack, setup, {"folder": folder}) if setup else None
                world = given if isinstance(given, World) else World(deps=given)
                agent = copy_for_eval(suite.agent, options.model, world.deps, options.timeout)
                with environment(world.env):
                    hosts = await stack.enter_async_context(serve(Temporal(**config), [agent], scope=scope, home=home))
        stack.push_async_callback(_terminate_all, client, runs)
        for host in hosts:
            injector.attach(host)
            host.deps = host.deps if world.deps is None else world.deps
        yield CaseWorker(client, hosts, {"folder": folder, "world": given, "deps": hosts[0].deps})


@contextlib.contextmanager
def environment(values: Mapping[str, str | None]) -> Iterator[None]:
    def put(chosen: Mapping[str, str | None]) -> None:
        for name, value in chosen.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value

    before = {name: os.environ.get(name) for name in values}
    try:
        put(values)
        yield
    finally:
        put(before)


async def _terminate_all(client: Client, runs: Sequence[str]) -> None:
    """Terminate open runs and their claims. The workflow that holds a `once` key would otherwise stay for a year."""
    ended: set[str] = set()
    while True:
        histories = []
        for run in runs:
            with contextlib.suppress(SurefootError):  # It was never started.
                histories += await read_family(client, run)
        running = {history.workflow for history in histories if history.open} - ended
        entries = [entry for history in histories for entry in history.entries]
        claims = {entry.claim.workflow for entry in entries if isinstance(entry, Claimed) and entry.claim}
        for workflow in running or claims:
            with contextlib.suppress(RPCError):  # It has ended by itself.
                await (
                    internals(client).temporal.get_workflow_handle(workflow).terminate(reason="Its eval case is over.")
                )
        # Look again, because a run can start a child after it was read and before it was terminated.
        if not running:
            return
        ended |= running
