"""What `template.py` forks. Each job prepares what its processes share, and returns what one process then runs.

A job must start no thread and no Temporal client before the fork. This file runs under 0.1 too.
"""

import asyncio
import contextlib
import functools
import importlib
import os
import signal
import sys

from temporalio.service import RPCError
from temporalio.worker._worker import load_default_build_id

from surefoot import SurefootError
from surefoot.server.connection import connect_to
from tests.chaos.agents import IS_0_1, agents

if IS_0_1:
    from surefoot.contracts.base import Record, build_schemas
    from surefoot.server.embedded import Server as EmbeddedServer
    from surefoot.serving import serve
else:
    from surefoot.core.base import Record, build_schemas
    from surefoot.runtime.worker import serve
    from surefoot.server.embedded import EmbeddedServer


def work(on_stopping, temporal, ledger, suffix, version):
    served = _prepared_agents(ledger, suffix, version)

    async def main():
        stop = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
        connection = None
        while connection is None:
            try:
                connection = await connect_to(EmbeddedServer(temporal, ui="", pid=0))
            except SurefootError:  # The server is being restarted.
                await asyncio.sleep(0.2)
        async with contextlib.AsyncExitStack() as stack:
            try:
                await stack.enter_async_context(serve(connection.temporal, served))
            except (SurefootError, RPCError) as error:
                print(f"The worker did not start: {error}", file=sys.stderr, flush=True)
                sys.exit(os.EX_UNAVAILABLE)
            await stop.wait()
            on_stopping()

    return lambda: asyncio.run(main())


def command(on_stopping, *arguments):
    """The `surefoot` command."""
    importlib.import_module("surefoot.cli.app")
    return functools.partial(importlib.import_module("surefoot.cli").main, list(arguments))


@functools.cache
def _prepared_agents(ledger, suffix, version):
    build_schemas(Record)
    # Temporal hashes every imported module for this, and remembers the result.
    load_default_build_id()
    return agents(ledger, suffix, version)
