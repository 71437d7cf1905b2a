"""The engine's side of a tool. `Tool` is what a user holds, and `ToolDefinition` is the data that a workflow gets."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from surefoot.authoring.caps import BoundCap
from surefoot.authoring.descriptions import describe_output, describe_tool
from surefoot.authoring.hooks import Hook, hook_parameters
from surefoot.authoring.outcomes import Kind
from surefoot.authoring.schema_signatures import SchemaSignature
from surefoot.authoring.signatures import Signature
from surefoot.core.agent_spec import HookDefinition, HookName, ToolDefinition
from surefoot.core.errors import DefinitionError
from surefoot.core.messages import Part

if TYPE_CHECKING:
    from surefoot.storage.rate_limits.limit import Limit

ToolWrapper: TypeAlias = Callable[[ToolDefinition, Part, Callable[..., Any]], Callable[..., Any]]
"""Given a tool, "call" or the name of a hook, and that function, returns the function to run instead."""


@dataclass(eq=False, kw_only=True)
class ToolImplementation:
    function: Callable[..., Any]
    signature: Signature | SchemaSignature
    policy: ToolDefinition
    """The tool's options. Hooks can be added later, so `definition()` fills in what depends on them."""
    limit: "Limit | None"
    caps: list[BoundCap]
    errors: Mapping[type[Exception], Kind]
    detect_errors: bool
    fallback: "ToolImplementation | None"
    hooks: dict[HookName, Hook] = field(default_factory=dict)
    sub_agent: Any = None
    """The `Agent` that a call starts, if any. It has no type here because tools must not import agents."""

    @property
    def name(self) -> str:
        return self.policy.name

    def definition(self) -> ToolDefinition:
        hooks = {name: hook.definition for name, hook in self.hooks.items()}
        returns = describe_output(self.policy, self.signature.returned)
        judged = self.hooks["approval"].names if self.policy.sources and "approval" in self.hooks else []
        policy = self.policy.model_copy(update={"hooks": hooks, "returns": returns, "approval_reads": judged})
        # The digest is taken without the description, so that rewording a docstring does not cancel approvals.
        description = describe_tool(policy, self.signature.description)
        return policy.model_copy(update={"description": description, "digest": policy.policy_digest()})

    def add_hook(
        self, name: HookName, function: Callable[..., Any], definition: HookDefinition, truthy: bool = False
    ) -> None:
        owner = f"Tool {self.name!r}"
        if name in self.hooks:
            raise DefinitionError(f"{owner} already has a {name} hook. Put both in one function.")
        if self.policy.child and name not in ("approval", "check"):
            raise DefinitionError(f"{owner} is a sub-agent. Put the {name} hook on the tools inside it.")
        if not self.policy.writes and name not in ("approval", "check"):
            raise DefinitionError(f"{owner} is a read, so it can have no {name}. Remove that, or make it a write.")
        names = hook_parameters(name, self.name, self.signature.offered, function)
        definition = definition.model_copy(update={"needs_result": "result" in names})
        self.hooks[name] = Hook(function, names, definition, truthy)

    def wrapped(self, wrapper: ToolWrapper) -> Self:
        """A copy whose function and hooks are wrapped. Its definition and its digest do not change."""
        tool = self.definition()
        hooks = {name: replace(hook, function=wrapper(tool, name, hook.function)) for name, hook in self.hooks.items()}
        return replace(self, function=wrapper(tool, "call", self.function), hooks=hooks)
