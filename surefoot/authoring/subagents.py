"""Makes an agent into a tool of another agent."""

from collections.abc import Callable
from typing import Annotated, Any, cast

from pydantic import Field

from surefoot.authoring.tools import Options, SharedOptions, Tool, implementation_of
from surefoot.core.agent_spec import SubAgentSpec
from surefoot.core.base import truncate
from surefoot.core.errors import DefinitionError


def sub_agent_tool(
    agent: object, function: Callable[..., Any], child: SubAgentSpec, options: SharedOptions, *, writes: bool
) -> Tool[..., Any]:
    for option in options.keys() - (known := SharedOptions.__annotations__).keys():
        raise DefinitionError(f"Agent {child.agent!r} as a tool has no option {option!r}. Use: {', '.join(known)}.")
    defaults: Options = {"effect": "write" if writes else "read"}
    # Each write of the sub-agent is approved separately, so starting it needs no approval unless the user asks.
    if not options.get("approver") and options.get("self_approval", True):
        defaults["approval"] = False
    tool = Tool(function, cast(Options, {**defaults, **options}))
    implementation = implementation_of(tool)
    implementation.sub_agent = agent
    implementation.policy = implementation.policy.model_copy(update={"child": child})
    return tool


def request_function(name: str, instructions: str, input_type: Any, description: str | None) -> Callable[..., Any]:
    """A function whose signature is the sub-agent's request. It is never called: the workflow starts a child run."""

    def with_input(goal: str, input: Any) -> None: ...

    def without_input(goal: str) -> None: ...

    function: Callable[..., Any] = with_input if input_type else without_input
    goal = Annotated[str, Field(pattern=r"\S", description="The whole task. The agent sees nothing else of this run.")]
    function.__annotations__ = {"goal": goal} | ({"input": input_type} if input_type else {})
    function.__name__ = name
    job = truncate(instructions.strip().partition("\n")[0], 300)
    function.__doc__ = description or f"Hand a task to the agent {name}. {job}"
    return function
