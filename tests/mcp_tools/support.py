import asyncio
import contextlib
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil

from surefoot import ToolContext
from surefoot.activities.failures import from_exception
from surefoot.mcp import Server
from tests.processes import until

WIRE = Path(__file__).with_name("wire.py")
READ = {"effect": "read"}


def wire(folder, name="shop", **settings):
    return Server(name, command=["python", "-S", WIRE], cwd=folder, **settings)


@contextlib.asynccontextmanager
async def opened(server):
    """A function that calls one of its tools, and gives the value or the failure."""
    async with server._open() as tools:

        async def use(name, /, seconds=60, run="r-1", **arguments):
            ctx = ToolContext(run=run, deadline=datetime.now(UTC) + timedelta(seconds=seconds))
            try:
                return await next(tool for tool in tools if tool.name == name)(arguments, ctx)
            except Exception as error:
                return from_exception(error)

        yield use


def ledger(folder):
    return (folder / "ledger").read_text().splitlines() if (folder / "ledger").exists() else []


def pids(folder):
    return [int(pid) for pid in (folder / "pids").read_text().split()]


async def all_end(processes):
    def alive(pid):
        with contextlib.suppress(psutil.NoSuchProcess):
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE

    await asyncio.to_thread(until, lambda: not any(map(alive, processes)), lambda: f"Some of {processes} still run.")
