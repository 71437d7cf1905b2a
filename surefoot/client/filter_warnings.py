"""Warns when filters select less than a person probably meant, so that a short answer is not taken as complete."""

import contextlib

from surefoot.client.internals import ClientInternals
from surefoot.client.reader import NEWEST
from surefoot.core.errors import SurefootError
from surefoot.core.filters import Filters, RunFilters

_NAMES = {"agent", "user", "tenant", "tool", "version", "stop_reason"}


async def unknown_names(shared: ClientInternals, filters: Filters) -> list[str]:
    """A warning for each filter that matches no run even by itself. Its value is probably misspelt."""
    warnings = []
    # A client without the record cannot tell, and its answer must not fail for the sake of a warning.
    with contextlib.suppress(SurefootError), shared.rpc_errors():
        for name, value in filters.model_dump(include=_NAMES, exclude_none=True).items():
            if not (await shared.fleet.runs_page(RunFilters(**{name: value}), limit=1)).items:
                warnings.append(f"No run has the {name.replace('_', ' ')} {value!r}. Check the spelling.")
    return warnings


async def omitted_sub_agents(shared: ClientInternals, filters: Filters) -> list[str]:
    """A warning if the newest run of this agent or version has sub-agents, which `audit` and `costs` leave out."""
    if filters.agent is None and filters.version is None:
        return []
    with contextlib.suppress(SurefootError), shared.rpc_errors():
        newest = await shared.fleet.runs_page(RunFilters(agent=filters.agent, version=filters.version), limit=1)
        for run in newest.items:
            spec = (await shared.read(run.id, NEWEST)).state.accepted_spec
            if spec and (names := sorted({tool.child.agent for tool in spec.tools.values() if tool.child})):
                return [
                    f"This leaves out the sub-agents of {run.agent!r}: {', '.join(names)}. A sub-agent has its own "
                    "name and version. To include them, use --since in place of --agent and --version."
                ]
    return []
