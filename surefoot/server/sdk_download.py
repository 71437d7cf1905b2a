"""Downloads Temporal's CLI through Temporal's Python SDK."""

import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from surefoot.core.errors import SurefootError
from surefoot.environment.redaction import redact

STALL_SECONDS = 15.0

# The SDK downloads only as part of starting a server, with no time limit, and shares its terminal with that server. So
# this runs in a separate process, and `--help` stops the server from starting. The call always raises.
_PROGRAM = """
import asyncio, datetime, os, sys
from temporalio.testing import WorkflowEnvironment

try:
    asyncio.run(WorkflowEnvironment.start_local(
        download_dest_dir=sys.argv[1],
        dev_server_extra_args=["--help"],
        dev_server_startup_timeout=datetime.timedelta(milliseconds=1),
    ))
except Exception as error:
    print(error, file=sys.stderr, flush=True)
os._exit(0)
"""


def download(target: Path) -> None:
    """Write the binary to `target` atomically. The caller must hold the lock on the download cache."""
    for leftover in target.parent.glob("download-*"):
        shutil.rmtree(leftover, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix="download-", dir=target.parent, ignore_cleanup_errors=True) as name:
        folder = Path(name)
        error = _fetch_into(folder)
        whole = [file for file in folder.iterdir() if file.suffix != ".downloading"]
        if not whole:
            raise SurefootError(redact(error))
        whole[0].replace(target)


def _fetch_into(folder: Path) -> str:
    """Wait for the SDK as long as the download grows. Returns the last line of its error output."""
    command = [sys.executable, "-P", "-c", _PROGRAM, str(folder)]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as sdk:
        try:
            received, progressed = 0, time.monotonic()
            while time.monotonic() - progressed < STALL_SECONDS:
                with suppress(subprocess.TimeoutExpired):
                    lines = sdk.communicate(timeout=0.25)[1].decode(errors="replace").strip().splitlines()
                    return lines[-1] if lines else "it ended without a file"
                with suppress(FileNotFoundError):  # The SDK renames the file when the download is complete.
                    if (size := sum(file.stat().st_size for file in folder.iterdir())) != received:
                        received, progressed = size, time.monotonic()
            return f"nothing arrived for {STALL_SECONDS:g} seconds"
        finally:
            sdk.kill()
