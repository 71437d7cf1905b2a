"""One set of tools for each environment. Which site a tool reaches is fixed here, and is never an argument."""

from collections.abc import Callable
from typing import Any

from surefoot import NotYet, Tool, ToolContext, ToolError, tool
from surefoot.agents.incident import sources
from surefoot.agents.incident.records import Health, Logs, Metrics, Scope
from surefoot.agents.incident.sites import ENVIRONMENTS, RESTART_SECONDS, SOURCES, variable
from surefoot.toolkits import Rows

# Logs and rows hold whatever the service's users sent to it.
_QUOTE_OUTSIDERS = ("read_logs", "query_database")


def scope(ctx: ToolContext) -> Scope:
    """The environment to look into, and the sources that it has."""
    environment = ctx.environment or "staging"
    if environment not in ENVIRONMENTS:
        raise ToolError(f"There is no environment {environment!r}. Use {' or '.join(ENVIRONMENTS)}.", "fatal")
    site = ctx.deps[environment]
    available = [source for source in SOURCES if getattr(site, source)]
    if not available:
        raise ToolError(
            f"Nothing is set for {environment}. Choose another environment, or set {variable(environment, 'logs')}.",
            "fatal",
        )
    return Scope(environment=environment, sample=site.sample, sources=available)


def tools_for(environment: str) -> list[Tool[..., Any]]:
    def source(ctx: ToolContext, name: str) -> Any:
        if found := getattr(ctx.deps[environment], name):
            return found
        raise ToolError(f"{variable(environment, name)} is not set.", "not_found")

    def read(function: Callable[..., Any]) -> Tool[..., Any]:
        # Any run may read staging, so that a run with no environment can still investigate safely.
        bound = None if environment == "staging" else [environment]
        name, untrusted = f"{environment}_{function.__name__}", function.__name__ in _QUOTE_OUTSIDERS
        return tool(function, name=name, effect="read", untrusted=untrusted, needed=False, environments=bound)

    @read
    async def check_health(ctx: ToolContext) -> Health:
        """Whether the service is healthy now."""
        return await sources.health(source(ctx, "health"))

    @read
    def read_logs(ctx: ToolContext, find: str = "") -> Logs:
        """The errors at the end of the service's logs, or else the lines that hold `find`. Like lines count as one."""
        return sources.read(source(ctx, "logs"), find)

    @read
    async def read_metrics(ctx: ToolContext, find: str = "") -> Metrics:
        """The service's metrics now, or those whose name holds `find`, and which are near their maximum."""
        return await sources.metrics(source(ctx, "metrics"), find)

    @read
    def describe_database(ctx: ToolContext, name: str = "") -> Rows:
        """The tables and views of the service's database. `name` filters them."""
        rows: Rows = source(ctx, "database").describe(name)
        return rows

    @read
    def query_database(
        ctx: ToolContext, statement: str, parameters: dict[str, str | int | float | bool | None] | None = None
    ) -> Rows:
        """Run one SELECT on the service's database. Write each value as :name, and give it in `parameters`."""
        rows: Rows = source(ctx, "database").query(statement, parameters)
        return rows

    @tool(
        name=f"{environment}_restart",
        risk="high",
        timeout=RESTART_SECONDS + 30,
        requires=[check_health],
        roles=["operator"],
        environments=[environment],
    )
    def restart(ctx: ToolContext) -> str:
        """Restart the service. Requests in flight are lost."""
        return str(source(ctx, "restart")())

    @restart.check
    async def still_down(ctx: ToolContext) -> None:
        source(ctx, "restart")
        if (await sources.health(source(ctx, "health"))).healthy:
            raise ToolError("The service is healthy now, so it was not restarted.")

    @restart.preview
    def what_stops(ctx: ToolContext) -> str:
        how = "the sample service" if ctx.deps[environment].sample else f"by {variable(environment, 'restart')}"
        return f"Restarts {environment} ({how}). Requests in flight are lost."

    @restart.verify(waits=30)
    async def came_up(ctx: ToolContext) -> bool:
        now = await sources.health(source(ctx, "health"))
        if not now.healthy:
            raise NotYet(now.detail, after=2)
        return True

    return [check_health, read_logs, read_metrics, describe_database, query_database, restart]
