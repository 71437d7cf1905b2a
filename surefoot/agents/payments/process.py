"""Running the service as a child process."""

import asyncio
import contextlib
import sys
from collections.abc import AsyncIterator
from pathlib import Path

from surefoot import SurefootError

_START_SECONDS = 60


@contextlib.asynccontextmanager
async def running(database: Path) -> AsyncIterator[str]:
    """Serve the database for the length of the block, and yield the URL. Several processes can serve one database."""
    # The child watches a pipe from us, so it ends even if we are killed. Its own session keeps Ctrl-C from it: a
    # worker that is stopping still needs it for the writes in flight.
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "surefoot.agents.payments", "--db", str(database), "--attached"),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        start_new_session=True,
    )
    assert process.stdin and process.stdout
    try:
        url = b""
        with contextlib.suppress(TimeoutError):
            url = await asyncio.wait_for(process.stdout.readline(), _START_SECONDS)
        if not url:
            raise SurefootError(
                f"The sample payments service did not start on {database}. "
                "Check that it can be written, or move it away to begin with a new one."
            )
        yield url.decode().strip()
    finally:
        process.stdin.close()
        try:
            await asyncio.wait_for(process.communicate(), 5)
        except TimeoutError:
            process.kill()
            await process.communicate()
