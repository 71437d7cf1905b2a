"""The dev server's command line and environment."""

import json
import os

from surefoot.server.ports import HOST, Ports

# Relative to the server's working folder. SQLite reads the name as a URI, so a full path with ? # or % would break.
DATABASE = "temporal.db"

_TUNING: dict[str, object] = {
    "system.enableActivityEagerExecution": True,
    "history.transferProcessorMaxPollRPS": 10_000,
    # The default of a second is also the soonest that any timer, timeout or retry can fire.
    "history.timerProcessorMaxTimeShift": "10ms",
    # Lists and counts of runs are otherwise held to 100 a second.
    "frontend.namespaceRPS.visibility": 10_000,
}
# Partitions spread a task queue over a cluster's hosts, and only add latency in a single process. Do not copy this to a
# server that is in use: the tasks that wait in a removed partition are lost.
_ONE_PARTITION = {"matching.numTaskqueueReadPartitions": 1, "matching.numTaskqueueWritePartitions": 1}
# Deleting a workflow that has just closed otherwise takes a minute, which a test cannot wait for.
_FOR_TESTS = {"history.transferProcessorEnsureCloseBeforeDelete": False}


def arguments(ports: Ports, *, scratch: bool) -> list[str]:
    words = ["server", "start-dev", "--ip", HOST, "--port", str(ports.grpc), "--ui-port", str(ports.ui)]
    words += ["--db-filename", DATABASE, "--sqlite-pragma", "journal_mode=WAL"]
    words += ["--sqlite-pragma", f"synchronous={'NORMAL' if scratch else 'FULL'}"]
    for key, value in (_TUNING | _ONE_PARTITION | (_FOR_TESTS if scratch else {})).items():
        words += ["--dynamic-config-value", f"{key}={json.dumps(value)}"]
    return words


def ports_in(command: list[str]) -> Ports | None:
    """The ports that `arguments` put on a command line."""
    try:
        return Ports(int(command[command.index("--port") + 1]), int(command[command.index("--ui-port") + 1]))
    except (ValueError, IndexError):
        return None


def environment() -> dict[str, str]:
    """This process's environment, without the variables meant for the user's own server or traces."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("TEMPORAL_", "OTEL_"))}
    return kept | {"TEMPORAL_VERSION_CHECK_DISABLED": "1"}
