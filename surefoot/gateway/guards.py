"""Makes the guard that a gateway serves, from the FILE that the command was given."""

from dataclasses import replace

from surefoot.authoring.agent import Agent, config_of
from surefoot.authoring.family import copy_agent
from surefoot.authoring.guard import Guard
from surefoot.authoring.tools import implementation_of
from surefoot.core.errors import DefinitionError
from surefoot.gateway import client_files
from surefoot.runtime.loading import load_agent


def load_guard(spec: str, port: int | None) -> Agent:
    """`port` is where this gateway listens, if it does."""
    is_json = spec.lower().endswith((".json", ".jsonc", ".json5"))
    found = client_files.guard_from(spec, port) if is_json else load_agent(spec)
    guard, toolset = found if isinstance(found, Guard) else _guard_of(found), config_of(found).toolset
    if not (guard.tools or toolset.deferred):
        raise DefinitionError(f"{spec} has no tools for a gateway to serve. Add a tool or an MCP server.")
    deferred = tuple(replace(source, open=source.open_for_gateway or source.open) for source in toolset.deferred)
    return copy_agent(guard, lambda agent: agent, toolset=replace(config_of(guard).toolset, deferred=deferred))


def _guard_of(agent: Agent) -> Guard:
    """The guard needs its own name and task queue, because the agent's workers refuse a caller's calls."""
    return Guard(
        f"{agent.name[:92]}-gateway",
        tools=[tool for tool in agent.tools if not implementation_of(tool).sub_agent],
        lifespan=agent.lifespan,
        ask_timeout=config_of(agent).spec_fields["ask_timeout"],
    )
