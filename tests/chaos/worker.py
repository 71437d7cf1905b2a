"""One worker process: `python -m tests.chaos.worker TEMPORAL_ADDRESS LEDGER_ADDRESS SUFFIX VERSION`."""

import asyncio
import os
import signal
import sys
import threading

from surefoot import SurefootError
from surefoot.runtime.worker import serve
from surefoot.server.connection import connect_to
from surefoot.server.embedded import EmbeddedServer
from tests.chaos.agents import agents


async def main(temporal, ledger, suffix, version):
    stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    connection = None
    while connection is None:
        try:
            connection = await connect_to(EmbeddedServer(temporal, ui="", pid=0))
        except SurefootError:  # The server is being restarted.
            await asyncio.sleep(0.2)
    async with serve(connection.temporal, agents(ledger, suffix, version)):
        await stop.wait()
        print("stopping", file=sys.__stdout__, flush=True)


def exit_with_the_suite():
    """The pipe closes however the suite ends, even by kill -9."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    sys.stdout = sys.stderr  # The real one carries only the line that the fleet waits for.
    threading.Thread(target=exit_with_the_suite, daemon=True).start()
    asyncio.run(main(*sys.argv[1:]))
