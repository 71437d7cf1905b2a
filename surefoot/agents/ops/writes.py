"""The tools that change things, with their guards."""

import os

from pydantic import BaseModel

from surefoot import NOT_HAPPENED, NotYet, ToolContext, ToolError, tool
from surefoot.agents.ops import logs, reads, rotation, systemd
from surefoot.agents.ops.rotation import Rotation
from surefoot.agents.ops.settings import unit_name

_RESTART_SECONDS = 100


class Restart(BaseModel):
    service: str
    complaint: str


@tool(risk="medium", timeout=900, requires=[reads.find_big_files])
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


@tool(risk="high", timeout=_RESTART_SECONDS + 10, requires=[reads.list_services])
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


@restart_service.verify(waits=45)
def service_is_up(result: Restart, ctx: ToolContext) -> None:
    state = systemd.state_of(ctx.deps.programs, result.service)
    if state in ("activating", "deactivating", "reloading"):
        raise NotYet(f"{result.service} is {state}.", after=2)
    # If systemctl reported an error, "active" may describe the old process, which never stopped.
    if state != "active" or result.complaint:
        raise ToolError(f"{result.service} is {state} after the restart. {result.complaint}".strip())
