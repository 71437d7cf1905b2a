"""The sample: a scratch folder with a log that has grown too big."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from surefoot import Agent
from surefoot.agents.ops.definition import build
from surefoot.agents.ops.reach import Reach, scan_roots

DEMO_GOAL = "The server seems slow. Find out why, and free some disk space if you safely can."


def demo_agent(scratch: Path) -> Agent:
    """Fill the folder with sample logs. The agent reads the real host, and may write only in that folder."""
    scratch.mkdir(parents=True, exist_ok=True)
    _write_log(scratch / "checkout.log", 250_000)
    _write_log(scratch / "mailer.log", 200)
    return build(lambda: Reach(folders=(scratch.resolve(),), scan=scan_roots()))


def _write_log(path: Path, lines: int) -> None:
    day = f"{datetime.now(UTC) - timedelta(days=1):%Y-%m-%d}"
    with path.open("w") as log:
        for number in range(lines):
            second = number * 86400 // lines
            stamp = f"{day}T{second // 3600:02}:{second // 60 % 60:02}:{second % 60:02}Z"
            if number % 250 == 249:
                log.write(f"{stamp} ERROR request-{number} the cache did not answer in 2000 ms\n")
            else:
                log.write(f"{stamp} DEBUG request-{number} customer-{number % 97} served in {number % 41 + 3} ms\n")
