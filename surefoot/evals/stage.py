"""One case's own world, worker and scope, and their removal."""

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
from surefoot.client.client import Client
from surefoot.core.entries import Claimed
from surefoot.core.errors import SurefootError
from surefoot.evals.casting import understudy
from surefoot.evals.functions import enter
from surefoot.evals.observation import family_of
from surefoot.evals.suite import Case, Suite, World
from surefoot.evals.witness import Witness
from surefoot.runtime.worker import serve
from surefoot.server.connection import Connection


@dataclass(frozen=True)
class Setting:
    """What is the same for all the cases of one evaluation."""

    suite: Suite
    connection: Connection
    model: str | None
    timeout: float | None
    seed: int
    starting: asyncio.Lock
    """Held while a worker starts, since the process has only one environment."""


@dataclass(frozen=True)
class Stage:
    client: Client
    hosts: list[Host]
    values: dict[str, Any]
    """What the suite's functions can take."""


@contextlib.asynccontextmanager
async def staged(
    setting: Setting, case: Case, scope: str, runs: Sequence[str], witness: Witness
) -> AsyncIterator[Stage]:
    suite, client = setting.suite, Client(setting.connection, scope)
    config = setting.connection.temporal.config()
    config["interceptors"] = [*config["interceptors"], witness]
    async with contextlib.AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="surefoot-eval-"))).resolve()
        home = folder / ".surefoot"
        home.mkdir()
        async with setting.starting:
            with environment({"SUREFOOT_HOME": str(home)} | suite.env | case.env):
                setup = case.setup or suite.setup
                given = await enter(stack, setup, {"folder": folder}) if setup else None
                world = given if isinstance(given, World) else World(deps=given)
                agent = understudy(suite.agent, setting.model, world.deps, setting.timeout)
                with environment(world.env):
                    hosts = await stack.enter_async_context(serve(Temporal(**config), [agent], scope=scope, home=home))
        stack.push_async_callback(_clear, client, runs)
        for host in hosts:
            witness.attach(host)
            host.deps = host.deps if world.deps is None else world.deps
        yield Stage(client, hosts, {"folder": folder, "world": given, "deps": hosts[0].deps})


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


async def _clear(client: Client, runs: Sequence[str]) -> None:
    """End whatever is still open. The workflow that holds a `once=` key would otherwise stay for a year."""
    ended: set[str] = set()
    while True:
        readings = []
        for run in runs:
            with contextlib.suppress(SurefootError):  # It was never started.
                readings += await family_of(client, run)
        running = {reading.workflow for reading in readings if reading.open} - ended
        entries = [entry for reading in readings for entry in reading.entries]
        claims = {entry.claim.workflow for entry in entries if isinstance(entry, Claimed) and entry.claim}
        for workflow in running or claims:
            with contextlib.suppress(RPCError):  # It has ended by itself.
                await client._temporal.get_workflow_handle(workflow).terminate(reason="Its eval case is over.")
        # A run can start a child between being read and being ended.
        if not running:
            return
        ended |= running
