"""The pauses and caps of one worker, for as long as it serves."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from temporalio.client import Client as Temporal

from surefoot.activities.controls.caps import Caps
from surefoot.activities.controls.pauses import Pauses
from surefoot.authoring.agent import Agent, config_of
from surefoot.core.errors import SurefootError
from surefoot.storage import identity
from surefoot.storage.controls.caps import CapTable
from surefoot.storage.controls.pauses import PauseTable
from surefoot.storage.database.engine import Database


@dataclass(frozen=True)
class WorkerControls:
    pauses: Pauses
    caps: Caps

    def activities(self) -> list[Callable[..., Any]]:
        return [self.pauses.wait_while_held, self.caps.release_share]


@contextlib.asynccontextmanager
async def worker_controls(
    temporal: Temporal, database: Database, scope: str, agents: Sequence[Agent]
) -> AsyncIterator[WorkerControls]:
    space = identity.space(temporal, scope)
    pauses, table = Pauses(temporal, scope, PauseTable(database, space)), CapTable(database, space)
    await asyncio.to_thread(_declare, table, agents)
    model_rules = {agent.name: [each.rule for each in config_of(agent).caps] for agent in agents}
    waking = asyncio.create_task(pauses.wake_waiters())
    try:
        yield WorkerControls(pauses, Caps(table, pauses, model_rules))
    finally:
        waking.cancel()
        await pauses.hand_back_waiters()


def _declare(table: CapTable, agents: Sequence[Agent]) -> None:
    """Store the caps for display. A worker that has caps does not start without a database."""
    rules = {}
    for agent in agents:
        config = config_of(agent)
        of_tools = [each for tool in config.toolset.tools.values() for each in tool.caps]
        rules[agent.name] = [each.rule for each in (*config.caps, *of_tools)]
    with contextlib.nullcontext() if any(rules.values()) else contextlib.suppress(SurefootError):
        declared = table.declared()
        for name, own in rules.items():
            if own != declared.get(name, []):
                table.declare(name, own)
