"""The pauses, caps and standing approvals of one worker, for as long as it serves."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from typing import Any

import structlog
from temporalio.client import Client as Temporal
from temporalio.service import RPCError

from surefoot.activities.controls.caps import Caps
from surefoot.activities.controls.pauses import Pauses
from surefoot.activities.controls.standing import Standing
from surefoot.authoring.agent import Agent, config_of
from surefoot.client.workers import live_workers
from surefoot.core.controls import CapRule
from surefoot.core.errors import SurefootError
from surefoot.storage import identity
from surefoot.storage.controls.caps import CapTable
from surefoot.storage.controls.pauses import PauseTable
from surefoot.storage.controls.standing import StandingTable
from surefoot.storage.database.engine import Database
from surefoot.storage.payloads import store_of

log = structlog.get_logger("surefoot")


@dataclass(frozen=True)
class WorkerControls:
    pauses: Pauses
    caps: Caps
    standing: Standing

    def activities(self) -> list[Callable[..., Any]]:
        return [self.pauses.wait_while_held, self.caps.release_share, self.standing.grant, self.standing.find]


@contextlib.asynccontextmanager
async def worker_controls(
    temporal: Temporal, database: Database, scope: str, agents: Sequence[Agent]
) -> AsyncIterator[WorkerControls]:
    space = identity.space(temporal, scope)
    pauses, table = Pauses(temporal, scope, PauseTable(database, space)), CapTable(database, space)
    rules = {agent.name: _rules_of(agent) for agent in agents}
    await asyncio.to_thread(_declare, table, rules)
    await _warn_of_older_workers(temporal, scope, [name for name in rules if rules[name]])
    model_rules = {agent.name: [each.rule for each in config_of(agent).caps] for agent in agents}
    standing = Standing(StandingTable(database, store_of(temporal).keys, space), pauses)
    waking = asyncio.create_task(pauses.wake_waiters())
    try:
        yield WorkerControls(pauses, Caps(table, pauses, model_rules), standing)
    finally:
        waking.cancel()
        await pauses.hand_back_waiters()


def _rules_of(agent: Agent) -> list[CapRule]:
    config = config_of(agent)
    of_tools = [each for tool in config.toolset.tools.values() for each in tool.caps]
    return [each.rule for each in (*config.caps, *of_tools)]


async def _warn_of_older_workers(temporal: Temporal, scope: str, capped: list[str]) -> None:
    with contextlib.suppress(RPCError):
        for agent, workers in (await live_workers(temporal, scope, capped) if capped else {}).items():
            if agent in capped and (older := [each for each in workers if identity.database_of(each) is None]):
                log.warning("Workers of Surefoot 0.1 obey no cap. Upgrade them.", agent=agent, workers=older)


def _declare(table: CapTable, rules: dict[str, list[CapRule]]) -> None:
    """Store the caps, for listing and for the workers of sub-agents. A worker with caps needs a database to start."""
    with contextlib.nullcontext() if any(rules.values()) else contextlib.suppress(SurefootError):
        declared = table.declared()
        for name, own in rules.items():
            if own != declared.get(name, []):
                table.declare(name, own)
