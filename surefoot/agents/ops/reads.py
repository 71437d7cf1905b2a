"""The read tools."""

import contextlib
import heapq
import os
import time

from pydantic import BaseModel

from surefoot import ToolContext, ToolError, tool
from surefoot.agents.common import log_lines
from surefoot.agents.ops import host, logs, systemd
from surefoot.agents.ops.scanning import Scan
from surefoot.agents.ops.settings import Settings

OVERSIZED_LOG = 10 * 10**6
BIG_FILE = 100 * 10**6
_MOST = 5
_TAIL_BYTES = 64_000


class BigFile(BaseModel):
    path: str
    mb: float


class BigFiles(BaseModel):
    rotatable_logs: list[BigFile]
    other_files: list[BigFile]
    gaps: list[str]


class Service(BaseModel):
    service: str
    state: str


class Services(BaseModel):
    failed_units: list[str]
    restartable: list[Service]
    gaps: list[str]


class Errors(BaseModel):
    commonest: list[log_lines.Repeated]
    gaps: list[str]


@tool(effect="read", fresh_for=300, timeout=20)
def read_host() -> host.Vitals:
    """Read the host's name, time, load, CPU, memory, swap and fullest disks. Start every diagnosis with it.

    It does not say which process is the cause: top_processes does.
    """
    return host.vitals()


@tool(effect="read", fresh_for=300, timeout=20, needed=False)
def top_processes() -> host.Processes:
    """List the processes that use the most CPU (100 is one core) and memory. Use it to explain a high load.

    It gives no command lines. Processes that it may not read are counted in `gaps`.
    """
    return host.busiest()


@tool(effect="read", fresh_for=300, timeout=30, needed=False)
def find_big_files(ctx: ToolContext) -> BigFiles:
    """Find the biggest files, and the oversized logs that may be rotated.

    It searches for a few seconds, and is no full listing: what it did not reach is in `gaps`.
    """
    settings: Settings = ctx.deps
    given, elsewhere = Scan(settings.folders, seconds=3), Scan(settings.scan, seconds=2)
    sizes = {path: size for path, status in given if (size := _on_disk(status)) >= OVERSIZED_LOG}
    rotatable: dict[str, BigFile] = {}
    gaps = []
    for path in heapq.nlargest(_MOST, filter(logs.named_like_a_log, sizes), key=sizes.__getitem__):
        try:
            with logs.opened(path, settings) as log:
                logs.require_rotatable(log)
                rotatable[path] = _big(path, sizes[path])
        except ToolError as error:
            gaps.append(f"Cannot be rotated: {error}")
    sizes |= {path: size for path, status in elsewhere if (size := _on_disk(status)) >= BIG_FILE}
    others = heapq.nlargest(_MOST, sizes.keys() - rotatable, key=sizes.__getitem__)
    return BigFiles(
        rotatable_logs=list(rotatable.values()),
        other_files=[_big(path, sizes[path]) for path in others],
        gaps=gaps + given.gaps() + elsewhere.gaps(),
    )


@tool(effect="read", fresh_for=300, needed=False)
def list_services(ctx: ToolContext) -> Services:
    """List failed systemd units, and the services that may be restarted.

    Without a working systemctl it finds nothing and says so in `gaps`. That does not mean that services are healthy.
    """
    programs = ctx.deps.programs
    try:
        failed = systemd.failed_units(programs)
        restartable = [Service(service=unit, state=systemd.state_of(programs, unit)) for unit in ctx.deps.services]
    except ToolError as error:
        return Services(failed_units=[], restartable=[], gaps=[f"Services were not checked. {error}"])
    gaps = [f"{len(failed) - 10} more failed units are not listed."] if len(failed) > 10 else []
    return Services(failed_units=failed[:10], restartable=restartable, gaps=gaps)


@tool(effect="read", fresh_for=300, timeout=30, needed=False)
def recent_errors(ctx: ToolContext) -> Errors:
    """Give the commonest errors in the last hour's system journal, and at the ends of the logs that were given.

    It cannot search for a text. A journal that cannot be read is in `gaps`.
    """
    try:
        lines, gaps = systemd.journal_errors(ctx.deps.programs)
    except ToolError as error:
        lines, gaps = [], [f"The system journal was not read. {error}"]
    found = log_lines.grouped("journal", lines)
    scan = Scan(ctx.deps.folders, seconds=3)
    written = [(status.st_mtime, path) for path, status in scan if logs.named_like_a_log(path)]
    for modified, path in heapq.nlargest(20, written):
        if modified > time.time() - 3600:
            with contextlib.suppress(ToolError), logs.opened(path, ctx.deps) as log:
                tail = os.pread(log.file, _TAIL_BYTES, max(os.fstat(log.file).st_size - _TAIL_BYTES, 0))
                found += log_lines.grouped(log.path.name, log_lines.error_lines(tail.decode(errors="replace")))
    return Errors(commonest=heapq.nlargest(_MOST, found, key=lambda group: group.count), gaps=gaps + scan.gaps())


def _on_disk(status: os.stat_result) -> int:
    """The bytes that a file really uses. A sparse file, such as lastlog, can report gigabytes and use none."""
    return min(status.st_size, status.st_blocks * 512)


def _big(path: str, size: int) -> BigFile:
    return BigFile(path=path, mb=round(size / 10**6, 1))
