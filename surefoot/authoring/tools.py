"""`@tool`: a plain function, with the policy that the engine enforces on it."""

import re
from collections.abc import Callable, Mapping, Sequence
from difflib import get_close_matches
from typing import (
    Annotated,
    Any,
    Generic,
    Literal,
    ParamSpec,
    TypeAlias,
    TypedDict,
    TypeVar,
    Unpack,
    get_args,
    overload,
)

from pydantic import Field

from surefoot.authoring.callables import checked_signature, docstring_of, name_of
from surefoot.authoring.caps import Caps, tool_caps
from surefoot.authoring.foreign_tools import by_keyword, foreign_tool
from surefoot.authoring.hooks import HOOK_TIMING, Decorator, UndoDecorator
from surefoot.authoring.options import Count, Seconds, SecondsOrZero, check_options
from surefoot.authoring.outcomes import Kind
from surefoot.authoring.policy import duration, in_seconds, timing
from surefoot.authoring.schema_signatures import SchemaSignature
from surefoot.authoring.signatures import Signature
from surefoot.authoring.tool_implementation import ToolImplementation
from surefoot.core.agent_spec import HookDefinition, RepeatPolicy, Timing, ToolDefinition
from surefoot.core.approvers import MAX_APPROVERS
from surefoot.core.base import Json, Risk
from surefoot.core.errors import DefinitionError
from surefoot.core.masking import secret_paths
from surefoot.core.sources import NOTHING_TO_BIND
from surefoot.environment import extras

P = ParamSpec("P")
R = TypeVar("R")

_TIMING = Timing(timeout=60, attempts=3, backoff=1)
# Options that `ToolDefinition` takes as they are, with the same defaults.
_UNCHANGED = ("advice", "environments", "idempotent", "needed", "repeat", "roles", "self_approval", "untrusted")
_YEAR = 365 * 86400
_NAME = re.compile(r"\w[\w.-]{0,127}")


class Tool(Generic[P, R]):
    """What `@tool` makes. Calling it calls the plain function.

    Its decorators add hooks, as in `@refund.check`. A hook takes, by name, any of the tool's arguments and `ctx`.
    """

    def __init__(self, function: Callable[P, R], options: "Options", signature: SchemaSignature | None = None) -> None:
        self.name: str = options.get("name", name_of(function))
        """The name by which a model or a caller calls the tool."""
        self.__surefoot__ = implementation = _implement(self.name, function, options, signature)
        self.__wrapped__ = function
        self.__doc__ = docstring_of(function) or None
        self.check: Decorator = Decorator("check", self.name, implementation.add_hook)
        """Adds a hook that can refuse a call. It runs before anyone is asked, and again after any wait."""
        self.preview: Decorator = Decorator("preview", self.name, implementation.add_hook)
        """Adds a hook that shows the approver what the write would change. It returns a `Change`, or text."""
        self.reconcile: Decorator = Decorator("reconcile", self.name, implementation.add_hook)
        """Adds a hook that finds out whether a lost write happened. It returns the result, or `NOT_HAPPENED`."""
        self.verify: Decorator = Decorator("verify", self.name, implementation.add_hook)
        """Adds a hook that confirms, after the write, that it worked. The hook can take `result`."""
        self.undo: UndoDecorator = UndoDecorator(self.name, implementation.policy.timing, implementation.add_hook)
        """Adds a hook that reverses the write, in a rollback or an undo. The hook can take `result`."""

    @staticmethod
    def from_schema(
        function: Callable[..., Any],
        schema: Mapping[str, Json],
        *,
        description: str | None = None,
        **options: "Unpack[Options]",
    ) -> "Tool[..., Any]":
        """Make a tool whose arguments a JSON Schema describes. The function takes them by name, and may take `ctx`.

        `description` is by default the function's docstring. The options are those of `@tool`.
        """
        options.setdefault("name", name_of(function))
        checked_signature(f"Tool {options['name']!r}", function)
        description = docstring_of(function) if description is None else description
        made = _from_schema(by_keyword(function), schema, description, options)
        made.__wrapped__ = function
        return made

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.__wrapped__(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<tool {self.name}>"


def implementation_of(tool: Tool[..., Any]) -> ToolImplementation:
    return tool.__surefoot__


Requires: TypeAlias = Annotated[Sequence[Tool[..., Any] | str], "a list of tools, or of their names"]
_Names: TypeAlias = Annotated[Sequence[str], Field(min_length=1), "a list of names"]
_Role: TypeAlias = Annotated[str, Field(pattern=r"\S")]
_Roles: TypeAlias = Annotated[Sequence[_Role], Field(min_length=1, max_length=MAX_APPROVERS)]
_Source: TypeAlias = Annotated[str, Field(pattern=r"^\S+$")]
_Sources: TypeAlias = Annotated[Sequence[_Source], Field(min_length=1)]
_FailureCode: TypeAlias = Literal[Kind, "error", "bad_result", "rejected", "already_done", "over_cap"]
_ERRORS = f'a mapping such as {{KeyError: "not_found"}}. The kinds are: {", ".join(get_args(Kind))}'
_ADVICE = f'a mapping such as {{"not_found": "Search by name."}}. The keys are: {", ".join(get_args(_FailureCode))}'


class SharedOptions(TypedDict, total=False):
    """The options that a sub-agent takes too. It has no use for the rest, because its run has its own retries."""

    name: str
    risk: Risk
    approval: Annotated[bool | Callable[..., Any] | None, "True, False or a function"]
    approver: Annotated[_Role | _Roles, f'a role such as "finance", or a list of up to {MAX_APPROVERS} roles'] | None
    escalate: Annotated[Mapping[str | Seconds, _Role], 'a mapping such as {"1h": "director"}']
    approve_own_edit: bool
    sources: Annotated[Mapping[str, _Source | _Sources], 'a mapping such as {"account": "get_order.account"}']
    untrusted: bool
    self_approval: bool
    timeout: Seconds | None
    requires: Requires
    needed: bool
    roles: _Names | None
    environments: _Names | None
    repeat: RepeatPolicy
    version: Annotated[str | int | None, 'text or a whole number, such as "2"']


class Options(SharedOptions, total=False):
    effect: Literal["read", "write"]
    idempotent: bool
    single_request: bool
    standing_approval: bool
    once: Annotated[Callable[..., Any] | None, "a function that gives the key, such as `lambda order_id: order_id`"]
    once_for: Seconds | None
    settle: SecondsOrZero
    fresh_for: Seconds | None
    cache_for: Seconds | None
    fallback: Annotated[Tool[..., Any] | None, "another function made with @tool"]
    attempts: Count | None
    backoff: SecondsOrZero | None
    rate: str | None
    concurrency: int | None
    cap: Caps
    detect_errors: bool
    errors: Annotated[Mapping[type[Exception], Kind], _ERRORS]
    advice: Annotated[Mapping[_FailureCode, str], _ADVICE]


def tool_names(requires: Requires) -> list[str]:
    return [each if isinstance(each, str) else each.name for each in requires]


def _implement(
    name: str, function: Callable[..., Any], options: Options, schema: SchemaSignature | None
) -> ToolImplementation:
    owner = f"Tool {name!r}"
    checked_signature(owner if name else "What @tool was given", function)
    _check_options(owner, name, options)
    signature = schema or Signature(owner, function)
    limit, fallback = None, options.get("fallback")
    if (policy := _policy(name, options, signature)).limited:
        from surefoot.storage.rate_limits.limit import limit_of

        limit = limit_of(owner, options.get("rate"), options.get("concurrency"))
    tool = ToolImplementation(
        function=function,
        signature=signature,
        policy=policy,
        limit=limit,
        caps=tool_caps(name, options.get("cap"), signature.names, signature.offered),
        errors=dict(options.get("errors", {})),
        detect_errors=options.get("detect_errors", True),
        fallback=implementation_of(fallback) if fallback else None,
    )
    if tool.fallback:
        _check_fallback(owner, tool, tool.fallback)
    for hook in ("approval", "once"):
        if callable(given := options.get(hook)):
            tool.add_hook(hook, given, HookDefinition(timing=HOOK_TIMING))
    return tool


def _policy(name: str, options: Mapping[str, Any], signature: Signature | SchemaSignature) -> ToolDefinition:
    writes, approval = options.get("effect") != "read", options.get("approval")
    if approval is None and (options.get("approver") or not options.get("self_approval", True)):
        approval = True
    roles, waits = _as_list(options.get("approver") or []), options.get("escalate", {}).items()
    sources = {argument: _as_list(given) for argument, given in options.get("sources", {}).items()}
    for unknown in {name.partition(".")[0] for name in sources} - set(signature.names):
        takes = ", ".join(signature.names) or "nothing"
        raise DefinitionError(
            f"Tool {name!r} has sources for {unknown!r}, which is not an argument. It takes: {takes}."
        )
    return ToolDefinition(
        name=name,
        description="",
        parameters=signature.parameters,
        writes=writes,
        risk=options.get("risk", "medium" if writes else "low"),
        timing=timing(_TIMING, options.get("timeout"), options.get("attempts"), options.get("backoff")),
        approval=approval if isinstance(approval, bool) else None,
        approver=next(iter(roles), None),
        approvers=roles if len(roles) > 1 else [],
        escalation=sorted((duration(f"Tool {name!r}", "escalate", after), role) for after, role in waits),
        edit_needs_another=not options.get("approve_own_edit", True),
        standing_approval=options.get("standing_approval", False),
        sources=NOTHING_TO_BIND if options.get("sources") == {} else sources,
        secret_arguments=secret_paths(signature.parameters),
        secret_results=secret_paths(signature.output),
        single_request=options.get("single_request", False),
        settle=in_seconds(options.get("settle", 30)) or 0,
        once_for=(in_seconds(options.get("once_for")) or _YEAR) if options.get("once") else None,
        fresh_for=in_seconds(options.get("fresh_for")),
        cache_for=in_seconds(options.get("cache_for")),
        fallback=fallback.name if (fallback := options.get("fallback")) else None,
        requires=tool_names(options.get("requires", ())),
        limited=options.get("rate") is not None or options.get("concurrency") is not None,
        capped=bool(options.get("cap")),
        version=None if (version := options.get("version")) is None else str(version),
        **{option: options[option] for option in _UNCHANGED if option in options},
    )


def _as_list(given: str | Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def _check_options(owner: str, name: object, options: Options) -> None:
    known = list(Options.__annotations__)
    for option in options.keys() - known:
        nearest = "".join(f" Did you mean {near!r}?" for near in get_close_matches(option, known, 1))
        raise DefinitionError(f"{owner} has no option {option!r}.{nearest} The options are: {', '.join(known)}.")
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise DefinitionError(f"{owner} needs a name of up to 128 letters, digits, '_', '.' or '-'. Pass name=.")
    check_options(owner, Options, options)
    if options.get("approval") is False and (options.get("approver") or not options.get("self_approval", True)):
        raise DefinitionError(f"{owner} says who must approve it, and has approval=False. Remove one of them.")
    if options.get("once_for") is not None and options.get("once") is None:
        raise DefinitionError(f"{owner} has once_for but no once. Add once=, or remove once_for.")
    if options.get("cap") and options.get("effect") == "read":
        raise DefinitionError(f"{owner} has a cap, but is a read. Remove the cap, or limit the read with rate=.")
    if options.get("standing_approval") and options.get("effect") == "read":
        raise DefinitionError(f"{owner} has standing_approval, but is a read. Only a write can have it.")
    if options.get("standing_approval") and len(_as_list(options.get("approver") or [])) > 1:
        raise DefinitionError(f"{owner} needs several approvers, so it cannot have standing_approval. Remove that.")
    for option in ("fresh_for", "cache_for"):
        if options.get(option) is not None and options.get("effect") != "read":
            raise DefinitionError(f'{owner} has {option}, but is a write. Remove that, or pass effect="read".')


def _check_fallback(owner: str, tool: ToolImplementation, fallback: ToolImplementation) -> None:
    if missing := [name for name in fallback.signature.required if name not in tool.signature.names]:
        raise DefinitionError(
            f"{owner} falls back to {fallback.name!r}, which also needs {', '.join(missing)}. "
            "A fallback is given the same arguments: give those a default."
        )
    if fallback.policy.writes and not tool.policy.writes:
        raise DefinitionError(
            f'{owner} is a read, but its fallback {fallback.name!r} is a write. Give that effect="read".'
        )


def _from_schema(
    function: Callable[..., Any], schema: Mapping[str, Json], description: str, options: Options
) -> Tool[..., Any]:
    owner = f"Tool {options['name']!r}"
    extras.require("jsonschema", owner)
    if not isinstance(schema, Mapping) or schema.get("type", "object") != "object":
        raise DefinitionError(f'{owner} needs the schema of an object: {{"type": "object", "properties": {{...}}}}.')
    return Tool(function, options, SchemaSignature(owner, description, dict(schema)))


def _make(given: Any, options: Options) -> Tool[..., Any]:
    if (foreign := foreign_tool(given)) is None:
        return Tool(given, options)
    own: Options = {"name": foreign.name, "approval": True} if foreign.needs_approval else {"name": foreign.name}
    return _from_schema(foreign.function, foreign.schema, foreign.description, own | options)


@overload
def tool(function: Callable[P, R], /, **options: Unpack[Options]) -> Tool[P, R]: ...  # type: ignore[overload-overlap]


@overload
def tool(**options: Unpack[Options]) -> Callable[[Callable[P, R]], Tool[P, R]]: ...


@overload
def tool(function: object, /, **options: Unpack[Options]) -> Tool[..., Any]: ...


def tool(function: object = None, /, **options: Unpack[Options]) -> Any:
    """Make a function, sync or async, into a tool. Its types and docstring become the definition that the model reads.

    A tool that declares nothing is a write, and needs approval. In place of a function, pass a tool of LangChain,
    pydantic-ai or the OpenAI Agents SDK.

    Args:
        name: What the model calls it; by default, the function's name.
        effect: "read", or "write" (the default).
        risk: "low", "medium" (the default) or "high". Reads and low-risk writes need no approval.
        approval: Overrides that: a bool, or a hook that returns a bool, the approver's role or a list of roles.
        approver: The role that must approve it, where no hook names another. Without a hook, each call is asked about.
            With a list, each role needs a different person.
        escalate: After each time, that role is notified, and may approve too: {"1h": "director"}.
        approve_own_edit: Pass False so that an approver's edit needs another person's approval.
        sources: Where each argument's value must come from: "TOOL.FIELD", "input.FIELD", "user", "tenant" or "any", or
            a list of these. Any other value needs a person. Pass {} for a write with no argument to bind.
        untrusted: Its result holds text that outsiders wrote. After it, a write needs a person, unless `sources`
            binds its arguments.
        self_approval: Pass False so that whoever asked for the run cannot approve. Each call is then asked about too.
        standing_approval: An approver may also approve its later calls, within bounds and for a time.
        idempotent: The service honours `ctx.idempotency_key`, so a write whose outcome was lost may be sent again.
        single_request: The function and its undo each make one request, so a 4xx status proves that nothing changed.
        repeat: What happens to a write that repeats one still in effect in the run: "allow", "ask" or "refuse".
            The default is "allow" for a low-risk write, and "ask" for any other.
        version: Change it when you change what the function does. Approved calls then need a new approval.
        once: A hook that gives a key. Across all runs, the write is made once for each key.
        once_for: How long that key is held after the write; a year by default.
        settle: How long after an attempt has ended or timed out it could still take effect; 30 seconds by default.
        fresh_for: How long a result stays good as evidence.
        cache_for: How long a read's result is reused within a run. Any write drops the cache.
        fallback: Another tool, tried with the same arguments after a system failure. Its own checks and approval apply.
        timeout: Of one attempt; 60 seconds by default.
        attempts: 3 by default.
        backoff: The first wait between attempts; 1 second by default. It doubles each time, up to a minute.
        rate: How often it may start, across all workers: "10/s", "500/min", "1/5s". Other calls wait.
        concurrency: How many of its calls may run at once, across all workers.
        cap: A `Cap`, or a list of them: the most that this write may add up to, across all runs.
        requires: Tools that must have given a fresh result first, with the same values for the arguments they share.
        needed: Pass False for a read that an answer can do without, so that its failure does not prevent `ok`.
        roles: Only runs with one of these roles are shown the tool, or can use it.
        environments: The same, by the run's environment.
        errors: The kind of failure that each exception class means, as in {KeyError: "not_found"}.
        advice: What the model is told to do after each kind of failure.
        detect_errors: Pass False where a result such as {"error": ...} is data, and not a failure.
    """
    return _make(function, options) if function is not None else lambda function: _make(function, options)
