"""The read tools, and the two writes with their guards."""

import contextlib
import heapq
import os
import time

from pydantic import BaseModel

from surefoot import NOT_HAPPENED, NotYet, ToolContext, ToolError, tool
from surefoot.agents.common import log_lines
from surefoot.agents.ops import host, logs, rotation, systemd
from surefoot.agents.ops.rotation import Rotation
from surefoot.agents.ops.settings import Settings, unit_name

OVERSIZED_LOG = 10 * 10**6
BIG_FILE = 100 * 10**6
_MOST = 5
_TAIL_BYTES = 64_000
_RESTART_SECONDS = 100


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
    given, elsewhere = host.Scan(settings.folders, seconds=3), host.Scan(settings.scan, seconds=2)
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


@tool(effect="read", untrusted=True, fresh_for=300, timeout=30, needed=False)
def recent_errors(ctx: ToolContext) -> Errors:
    """Give the commonest errors in the last hour's system journal, and at the ends of the logs that were given.

    It cannot search for a text. A journal that cannot be read is in `gaps`.
    """
    try:
        lines, gaps = systemd.journal_errors(ctx.deps.programs)
    except ToolError as error:
        lines, gaps = [], [f"The system journal was not read. {error}"]
    found = log_lines.grouped("journal", lines)
    scan = host.Scan(ctx.deps.folders, seconds=3)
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


class Restart(BaseModel):
    service: str
    complaint: str


@tool(risk="medium", timeout=900, requires=[find_big_files], sources={"path": "find_big_files.rotatable_logs.path"})
def rotate_log(path: str, ctx: ToolContext) -> Rotation:
    """Free disk space by moving a log's lines into a gzip archive beside it. Nothing is deleted.

    Use it only on the `rotatable_logs` of find_big_files. It is refused for any other file.

    Args:
        path: The log's full path.
    """
    with logs.opened(path, ctx.deps, os.O_RDWR) as log:
        logs.require_rotatable(log)
        return rotation.rotate(log, ctx.idempotency_key)


@rotate_log.check
def may_rotate(path: str, ctx: ToolContext) -> None:
    with logs.opened(path, ctx.deps) as log:
        logs.require_rotatable(log)
        logs.require_appending_writers(log)


@rotate_log.preview
def what_moves(path: str, ctx: ToolContext) -> str:
    """This leaves out the size, because a log grows while the ask waits."""
    with logs.opened(path, ctx.deps) as log:
        return f"Empties {log.path.name}, and keeps its lines in a new gzip archive in {log.path.parent}."


@rotate_log.reconcile(timeout=900)
def find_rotation(path: str, ctx: ToolContext) -> object:
    with logs.opened(path, ctx.deps) as log:
        return rotation.find(log, ctx.idempotency_key) or NOT_HAPPENED


@rotate_log.verify(timeout=900)
def space_was_freed(result: Rotation, ctx: ToolContext) -> None:
    with logs.opened(result.path, ctx.deps) as log:
        if problem := rotation.verification_problem(log, result):
            raise ToolError(problem)


@rotate_log.undo(idempotent=True)
def restore_log(result: Rotation, ctx: ToolContext) -> None:
    with logs.opened(result.path, ctx.deps) as log:
        logs.require_appending_writers(log)
    with logs.opened(result.path, ctx.deps, os.O_RDWR) as log:
        rotation.restore(log, result)


@tool(
    risk="high",
    timeout=_RESTART_SECONDS + 10,
    requires=[list_services],
    sources={"service": "list_services.restartable.service"},
)
def restart_service(service: str, ctx: ToolContext) -> Restart:
    """Restart a systemd service, which interrupts its users. Use it if the service has failed, or the user asks.

    Do not use it just because the host is slow. It is refused for any service that is not `restartable`.

    Args:
        service: The unit's name.
    """
    may_restart(service, ctx)
    unit = unit_name(service)
    return Restart(service=unit, complaint=systemd.restart(ctx.deps.programs, unit, _RESTART_SECONDS))


@restart_service.check
def may_restart(service: str, ctx: ToolContext) -> None:
    unit = unit_name(service)
    if unit not in ctx.deps.services:
        given = ", ".join(ctx.deps.services) or "none; see SUREFOOT_OPS_SERVICES"
        raise ToolError(f"{service} is not among the services that this agent may restart ({given}).")


@restart_service.preview
def what_stops(service: str) -> str:
    """This leaves out the state, because a service that keeps crashing changes state by itself."""
    return f"Stops {unit_name(service)} and starts it again. Its users are interrupted."


@restart_service.verify(waits=45)
def service_is_up(result: Restart, ctx: ToolContext) -> None:
    state = systemd.state_of(ctx.deps.programs, result.service)
    if state in ("activating", "deactivating", "reloading"):
        raise NotYet(f"{result.service} is {state}.", after=2)
    # If systemctl reported an error, "active" may describe the old process, which never stopped.
    if state != "active" or result.complaint:
        raise ToolError(f"{result.service} is {state} after the restart. {result.complaint}".strip())
