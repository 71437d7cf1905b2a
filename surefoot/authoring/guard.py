"""`Guard`: tools with no model, for an agent loop that runs elsewhere."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Annotated, Any, NoReturn

from surefoot.authoring.agent import Agent, Lifespan, config_of
from surefoot.authoring.options import Seconds, check_options
from surefoot.authoring.policy import Policy, in_seconds
from surefoot.authoring.tools import Tool
from surefoot.authoring.toolset import ToolSource
from surefoot.core.errors import DefinitionError


class Guard(Agent):
    """Tools that other code calls through `Client.call`. A worker serves a guard as it serves an agent.

    Args:
        name: Calls are sent by this name, on the task queue `surefoot.<name>`.
        tools: Functions made with `@tool`, and MCP servers.
        lifespan: A context manager function, sync or async. What it yields on the worker is `ctx.deps`.
        ask_timeout: How long an ask waits before it counts as rejected. By default it waits for ever.
        idle_timeout: How long a run stays open with no call. A later call opens the run again.
        validate: The timeout and retries of a schema validation.
    """

    def __init__(
        self,
        name: str,
        *,
        tools: "Iterable[Tool[..., Any] | ToolSource]" = (),
        lifespan: Lifespan | None = None,
        ask_timeout: Seconds | None = None,
        idle_timeout: Seconds = 300,
        validate: Annotated[Policy | None, "a Policy, such as Policy(timeout=10)"] = None,
    ) -> None:
        check_options(f"Guard {name!r}", Guard.__init__, locals())
        # Each call stands alone, so a failed write says nothing about the next.
        super().__init__(
            name,
            tools=tools,
            lifespan=lifespan,
            ask_timeout=ask_timeout,
            validate=validate,
            after_failed_write="continue",
        )
        config = config_of(self)
        if below := [tool.name for tool in config.toolset.tools.values() if tool.sub_agent]:
            raise DefinitionError(f"Guard {name!r} has the agent {below[0]!r} as a tool. Give a guard only tools.")
        self.__surefoot__ = replace(
            config, spec_fields={**config.spec_fields, "idle_timeout": in_seconds(idle_timeout)}
        )

    def __repr__(self) -> str:
        return f"<guard {self.name}>"

    def as_tool(self, *args: Any, **options: Any) -> NoReturn:
        raise DefinitionError(f"Guard {self.name!r} has no model, so it cannot be a sub-agent. Pass its tools instead.")

    for_each = as_tool
