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
    # The child exits when its standard input closes, so it ends even if this process is killed. It has its own
    # session so that Ctrl-C does not reach it, because a stopping worker needs it to finish writes in progress.
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", __name__.rpartition(".")[0], "--db", database.absolute(), "--attached"),
        # The folder that holds the top-level package, so that a copy that is not installed is found too.
        cwd=Path(__file__).parents[__name__.count(".")],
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
