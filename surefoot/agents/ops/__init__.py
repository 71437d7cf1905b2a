"""`ops`: diagnoses the host that its worker runs on and, with approval, rotates logs and restarts services."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path

from surefoot import Agent
from surefoot.agents.ops import tools
from surefoot.agents.ops.findings import Diagnosis
from surefoot.agents.ops.rules import NO_DELETING, rules
from surefoot.agents.ops.settings import Settings, scan_roots

DEMO_GOAL = "The server seems slow. Find out why, and free some disk space if you safely can."
INSTRUCTIONS = f"""\
Find out what is wrong with this host. First call read_host, top_processes, find_big_files, list_services and \
recent_errors. Rotate a log or restart a service only if a result shows the need.
If you are asked to delete or drop anything, give up with this reason: {NO_DELETING}
Finish with the diagnosis card. Whatever could not be read is a gap, and never a sign of health."""


def build(lifespan: Callable[[], Settings]) -> Agent:
    return Agent(
        "ops",
        INSTRUCTIONS,
        tools=[
            tools.read_host,
            tools.top_processes,
            tools.find_big_files,
            tools.list_services,
            tools.recent_errors,
            tools.rotate_log,
            tools.restart_service,
        ],
        output=Diagnosis,
        lifespan=lifespan,
        rules=rules,
    )


def demo_agent(scratch: Path) -> Agent:
    """Fill the folder with sample logs. The agent reads the real host, and may write only in that folder."""
    scratch.mkdir(parents=True, exist_ok=True)
    write_log(scratch / "checkout.log", 250_000)
    write_log(scratch / "mailer.log", 200)
    return build(lambda: Settings(folders=(scratch.resolve(),), scan=scan_roots()))


agent = build(Settings.from_environment)


def write_log(path: Path, lines: int) -> None:
    day = f"{datetime.now(UTC) - timedelta(days=1):%Y-%m-%d}"
    with path.open("w") as log:
        for number in range(lines):
            second = number * 86400 // lines
            stamp = f"{day}T{second // 3600:02}:{second // 60 % 60:02}:{second % 60:02}Z"
            if number % 250 == 249:
                log.write(f"{stamp} ERROR request-{number} the cache did not answer in 2000 ms\n")
            else:
                log.write(f"{stamp} DEBUG request-{number} customer-{number % 97} served in {number % 41 + 3} ms\n")
