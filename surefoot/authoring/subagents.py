"""An agent as a tool of another: once for a call, or once for each item of a list."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated, Any, cast

from pydantic import Field

from surefoot.authoring.policy import count
from surefoot.authoring.tools import Options, SharedOptions, Tool
from surefoot.authoring.workspace import ITEM_NAME
from surefoot.core.agent_spec import SubAgentSpec
from surefoot.core.base import truncate
from surefoot.core.errors import DefinitionError

if TYPE_CHECKING:
    from surefoot.authoring.agent import Agent


class SubAgent(Tool[..., Any]):
    def __init__(
        self, agent: "Agent", function: Callable[..., Any], child: SubAgentSpec, options: SharedOptions
    ) -> None:
        for option in options.keys() - (known := SharedOptions.__annotations__).keys():
            raise DefinitionError(f"Agent {agent.name!r} as a tool has no option {option!r}. Use: {', '.join(known)}.")
        # Its own writes are approved one by one, so starting it needs no approval unless asked for.
        defaults: Options = {"effect": "write" if child.each or agent._writes() else "read"}
        if not options.get("approver") and options.get("self_approval", True):
            defaults["approval"] = False
        super().__init__(function, cast(Options, {**defaults, **options}))
        self.agent = agent
        self._child = child
        self._policy = self._policy.model_copy(update={"child": child})

    def _describe(self) -> str:
        child = self._child
        lines = [self._signature.description]
        lines += [f"Runs the agent {child.agent} for each item."] if child.each else []
        lines += [f"Use only after: {', '.join(self._policy.requires)}."] if self._policy.requires else []
        lines += [f"Reads the workspace items: {', '.join(child.reads)}."] if child.reads else []
        lines += [f"Writes the workspace items: {', '.join(child.writes)}."] if child.writes else []
        lines += ["Can change things."] if self._policy.writes else []
        return "\n".join(lines).strip()


def child_of(
    agent: "Agent", share: float, reads: Sequence[str], writes: Sequence[str], each: str | None = None, at_once: int = 1
) -> SubAgentSpec:
    owner = f"Agent {agent.name!r} as a tool"
    if isinstance(share, bool) or not isinstance(share, int | float) or not 0 < share <= 1:
        raise DefinitionError(f"{owner} has share={share!r}. Pass a number above 0, and at most 1.")
    for names in (reads, writes):
        if isinstance(names, str) or not all(isinstance(name, str) and ITEM_NAME.fullmatch(name) for name in names):
            raise DefinitionError(f"{owner} has the workspace items {names!r}. Pass a list of plain names.")
    at_once = count(owner, "at_once", at_once)
    return SubAgentSpec(
        agent=agent.name, share=share, reads=list(reads), writes=list(writes), each=each, at_once=at_once
    )


def delegation(agent: "Agent", description: str | None) -> Callable[..., Any]:
    """A function whose signature is the child's request. It is never called: the workflow starts the child."""

    def with_input(goal: str, input: Any) -> None: ...

    def without(goal: str) -> None: ...

    function: Callable[..., Any] = with_input if agent.input else without
    goal = Annotated[str, Field(pattern=r"\S", description="The whole task. The agent sees nothing else of this run.")]
    function.__annotations__ = {"goal": goal} | ({"input": agent.input} if agent.input else {})
    function.__name__ = agent.name
    job = truncate(agent.instructions.strip().partition("\n")[0], 300)
    function.__doc__ = description or f"Hand a task to the agent {agent.name}. {job}"
    return function
