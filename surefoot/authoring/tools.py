"""`@tool`: a plain function, with the policy that the engine holds it to."""

import re
from collections.abc import Callable, Mapping, Sequence
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any, Generic, Literal, ParamSpec, TypedDict, TypeVar, Unpack, get_args, overload

from surefoot.authoring.callables import checked_signature, docstring_of, name_of
from surefoot.authoring.descriptions import describe_output, describe_tool
from surefoot.authoring.hooks import HOOK_TIMING, Decorator, Hook, UndoDecorator
from surefoot.authoring.outcomes import Kind
from surefoot.authoring.policy import Duration, choose, optional_seconds, seconds, timing
from surefoot.authoring.schema_signatures import SchemaSignature
from surefoot.authoring.signatures import Signature
from surefoot.core.agent_spec import HookDefinition, HookName, RepeatPolicy, Timing, ToolDefinition
from surefoot.core.base import RISKS, Risk
from surefoot.core.errors import DefinitionError
from surefoot.core.masking import secret_paths

if TYPE_CHECKING:
    from surefoot.storage.rate_limits.limit import Limit

P = ParamSpec("P")
R = TypeVar("R")

_TIMING = Timing(timeout=60, attempts=3, backoff=1)
_YEAR = 365 * 86400
_NAME = re.compile(r"\w[\w.-]{0,127}")


class SharedOptions(TypedDict, total=False):
    """Those that a sub-agent takes too. It is a run, with its own retries, hooks and effects."""

    name: str
    risk: Risk
    approval: bool | Callable[..., Any] | None
    approver: str | None
    self_approval: bool
    timeout: Duration | None
    requires: "Sequence[Tool[..., Any] | str]"
    needed: bool
    roles: Sequence[str] | None
    environments: Sequence[str] | None
    repeat: RepeatPolicy
    version: str | int | None


class Options(SharedOptions, total=False):
    effect: Literal["read", "write"]
    idempotent: bool
    single_request: bool
    once: Callable[..., Any] | None
    once_for: Duration | None
    settle: Duration
    fresh_for: Duration | None
    cache_for: Duration | None
    fallback: "Tool[..., Any] | None"
    attempts: int | None
    backoff: Duration | None
    rate: str | None
    concurrency: int | None
    detect_errors: bool
    errors: Mapping[type[Exception], Kind]
    advice: Mapping[str, str]


class Tool(Generic[P, R]):
    """What `@tool` makes. Calling it calls the plain function; `check`, `reconcile`, `verify` and `undo` add hooks."""

    def __init__(self, function: Callable[P, R], options: Options, signature: SchemaSignature | None = None) -> None:
        self.name: str = options.get("name", name_of(function))
        self._owner = owner = f"Tool {self.name!r}"
        checked_signature(owner if self.name else "What @tool was given", function)
        _check_options(owner, self.name, options)
        self.__wrapped__ = function
        self.__doc__ = docstring_of(function) or None
        self._signature = signature or Signature(owner, function)
        self._hooks: dict[HookName, Hook] = {}
        self._detect_errors = options.get("detect_errors", True)
        self._single_request = options.get("single_request", False)
        self._errors = dict(options.get("errors", {}))
        self._fallback = options.get("fallback")
        self._limit = _limit(owner, options.get("rate"), options.get("concurrency"))
        approval, once = options.get("approval"), options.get("once")
        writes = options.get("effect", "write") == "write"
        approver, self_approval = options.get("approver"), options.get("self_approval", True)
        if approval is None and (approver or not self_approval):
            approval = True
        self._policy = ToolDefinition(
            name=self.name,
            description="",
            parameters=self._signature.parameters,
            writes=writes,
            risk=options.get("risk", "medium" if writes else "low"),
            timing=timing(owner, _TIMING, options.get("timeout"), options.get("attempts"), options.get("backoff")),
            approval=approval if isinstance(approval, bool) else None,
            approver=approver,
            self_approval=self_approval,
            secret_arguments=secret_paths(self._signature.parameters),
            secret_results=secret_paths(self._signature.output),
            idempotent=options.get("idempotent", False),
            settle=seconds(owner, "settle", options.get("settle", 30), zero=True),
            once_for=(optional_seconds(owner, "once_for", options.get("once_for")) or _YEAR) if once else None,
            fresh_for=optional_seconds(owner, "fresh_for", options.get("fresh_for")),
            cache_for=optional_seconds(owner, "cache_for", options.get("cache_for")),
            fallback=self._checked_fallback(writes),
            requires=tool_names(owner, options.get("requires", ())),
            needed=options.get("needed", True),
            roles=_names(owner, "roles", options.get("roles")),
            environments=_names(owner, "environments", options.get("environments")),
            advice=dict(options.get("advice", {})),
            limited=self._limit is not None,
            repeat=options.get("repeat"),
            version=None if (version := options.get("version")) is None else str(version),
        )
        if callable(approval):
            self._attach("approval", approval, HookDefinition(timing=HOOK_TIMING))
        if once is not None:
            self._attach("once", once, HookDefinition(timing=HOOK_TIMING))
        self.check = Decorator("check", self.name, self._attach)
        self.reconcile = Decorator("reconcile", self.name, self._attach)
        self.verify = Decorator("verify", self.name, self._attach)
        self.undo = UndoDecorator(self.name, self._policy.timing, self._attach)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.__wrapped__(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<tool {self.name}>"

    def _card(self) -> ToolDefinition:
        hooks = {name: hook.card for name, hook in self._hooks.items()}
        card = self._policy.model_copy(
            update={"hooks": hooks, "returns": describe_output(self._policy, self._signature.returned)}
        )
        return card.model_copy(update={"description": self._describe(), "digest": card.policy_digest()})

    def _describe(self) -> str:
        return describe_tool(self._policy, self._signature.description, "undo" in self._hooks)

    def _attach(self, name: HookName, function: Callable[..., Any], card: HookDefinition) -> None:
        if name in self._hooks:
            raise DefinitionError(f"{self._owner} already has a {name} hook. Put both in one function.")
        if self._policy.child and name not in ("approval", "check"):
            raise DefinitionError(f"{self._owner} is a sub-agent. Put the {name} hook on the tools inside it.")
        if not self._policy.writes and name not in ("approval", "check"):
            raise DefinitionError(
                f"{self._owner} is a read, so it can have no {name}. Remove that, or make it a write."
            )
        self._hooks[name] = Hook(name, self.name, self._signature.offered, function, card)

    def _checked_fallback(self, writes: bool) -> str | None:
        other = self._fallback
        if other is None:
            return None
        if not isinstance(other, Tool):
            raise DefinitionError(f"{self._owner} has fallback={other!r}. Pass another function made with @tool.")
        if missing := [name for name in other._signature.required if name not in self._signature.names]:
            raise DefinitionError(
                f"{self._owner} falls back to {other.name!r}, which also needs {', '.join(missing)}. "
                "A fallback is given the same arguments: give those a default."
            )
        if other._policy.writes and not writes:
            raise DefinitionError(
                f'{self._owner} is a read, but its fallback {other.name!r} is a write. Give that effect="read".'
            )
        return other.name


def tool_names(owner: str, requires: object) -> list[str]:
    if isinstance(requires, list | tuple) and all(isinstance(each, Tool | str) for each in requires):
        return [each if isinstance(each, str) else each.name for each in requires]
    raise DefinitionError(f"{owner} has requires={requires!r}. Pass a list of tools, or of their names.")


def _limit(owner: str, rate: object, concurrency: object) -> "Limit | None":
    if rate is None and concurrency is None:
        return None
    from surefoot.storage.rate_limits.limit import limit_of

    return limit_of(owner, rate, concurrency)


def _names(owner: str, option: str, names: object) -> list[str] | None:
    if names is None or (isinstance(names, list | tuple) and names and all(isinstance(each, str) for each in names)):
        return None if names is None else list(names)
    raise DefinitionError(f"{owner} has {option}={names!r}. Pass a list of names.")


def _check_policy(owner: str, errors: object, advice: object) -> None:
    if not isinstance(errors, Mapping) or not all(
        isinstance(each, type) and issubclass(each, Exception) for each in errors
    ):
        raise DefinitionError(
            f'{owner} has errors={errors!r}. Map exception classes to kinds: {{KeyError: "not_found"}}'
        )
    if not isinstance(advice, Mapping) or not all(isinstance(text, str) for text in advice.values()):
        raise DefinitionError(f'{owner} has advice={advice!r}. Map kinds to text: {{"not_found": "Search by name."}}')
    for kind in errors.values():
        choose(owner, "errors", kind, get_args(Kind))
    for code in advice:
        choose(owner, "advice", code, (*get_args(Kind), "error", "bad_result", "rejected", "already_done"))


def _check_options(owner: str, name: object, options: Options) -> None:
    known = list(Options.__annotations__)
    for option in options.keys() - known:
        nearest = "".join(f" Did you mean {near!r}?" for near in get_close_matches(option, known, 1))
        raise DefinitionError(f"{owner} has no option {option!r}.{nearest} The options are: {', '.join(known)}.")
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise DefinitionError(f"{owner} needs a name of up to 128 letters, digits, '_', '.' or '-'. Pass name=.")
    _check_policy(owner, options.get("errors", {}), options.get("advice", {}))
    choose(owner, "needed", options.get("needed", True), (True, False))
    choose(owner, "effect", options.get("effect", "write"), ("read", "write"))
    choose(owner, "risk", options.get("risk", "low"), RISKS)
    choose(owner, "idempotent", options.get("idempotent", False), (True, False))
    choose(owner, "detect_errors", options.get("detect_errors", True), (True, False))
    choose(owner, "single_request", options.get("single_request", False), (True, False))
    choose(owner, "repeat", options.get("repeat", "ask"), get_args(RepeatPolicy))
    if type(version := options.get("version")) not in (str, int, type(None)):
        raise DefinitionError(f'{owner} has version={version!r}. Pass text or a whole number, such as "2".')
    approval = options.get("approval")
    if not (approval is None or isinstance(approval, bool) or callable(approval)):
        raise DefinitionError(f"{owner} has approval={approval!r}. Pass True, False or a function.")
    choose(owner, "self_approval", options.get("self_approval", True), (True, False))
    approver: object = options.get("approver")
    if not (approver is None or (isinstance(approver, str) and approver.strip())):
        raise DefinitionError(f'{owner} has approver={approver!r}. Pass the name of a role, such as "finance".')
    if approval is False and (approver or not options.get("self_approval", True)):
        raise DefinitionError(f"{owner} says who must approve it, and has approval=False. Remove one of them.")
    once: object = options.get("once")
    if not (once is None or callable(once)):
        raise DefinitionError(
            f"{owner} has once={once!r}. Pass a function that gives the key: lambda order_id: order_id"
        )
    if options.get("once_for") is not None and once is None:
        raise DefinitionError(f"{owner} has once_for but no once. Add once=, or remove once_for.")
    if options.get("fresh_for") is not None and options.get("effect") != "read":
        raise DefinitionError(f'{owner} has fresh_for, but is a write. Remove that, or pass effect="read".')
    if options.get("cache_for") is not None and options.get("effect") != "read":
        raise DefinitionError(f'{owner} has cache_for, but is a write. Remove that, or pass effect="read".')


@overload
def tool(function: Callable[P, R], /, **options: Unpack[Options]) -> Tool[P, R]: ...


@overload
def tool(**options: Unpack[Options]) -> Callable[[Callable[P, R]], Tool[P, R]]: ...


def tool(function: Callable[P, R] | None = None, /, **options: Unpack[Options]) -> Any:
    """Make a function, sync or async, into a tool. Its types and docstring become the card that the model reads.

    A tool that declares nothing is a write, and needs approval.

    Args:
        name: What the model calls it; by default, the function's name.
        effect: "read", or "write" (the default).
        risk: "low", "medium" (the default) or "high". Reads and low-risk writes need no approval.
        approval: Overrides that: a bool, or a hook that returns a bool or the approver's role.
        approver: The role that must approve it, where no hook names another. Without a hook, each call is asked about.
        self_approval: Pass False so that whoever asked for the run cannot approve. Each call is then asked about too.
        idempotent: The service honours `ctx.idempotency_key`, so a write whose outcome was lost may be sent again.
        single_request: The function makes one request, so an HTTP 4xx status proves that nothing was changed.
        repeat: What happens to a write that repeats one still in effect in the run: "allow", "ask" or "refuse".
            The default is "allow" for a low-risk write, and "ask" for any other.
        version: Change it when you change what the function does. Calls that were approved are then asked again.
        once: A hook that gives a key. Across all runs, the write is made once for each key.
        once_for: How long that key is held after the write; a year by default.
        settle: How long after its deadline an attempt could still land; 30 seconds by default.
        fresh_for: How long a result stays good as evidence.
        cache_for: How long a read's result is reused within a run. Any write drops the cache.
        fallback: Another tool, tried with the same arguments after a system failure.
        timeout: Of one attempt; 60 seconds by default.
        attempts: 3 by default.
        backoff: The first wait between attempts, which then doubles; 1 second by default.
        rate: How often it may start, across all workers: "10/s", "500/min", "1/5s". Calls wait their turn.
        concurrency: How many of its calls may run at once, across all workers.
        requires: Tools that must have given a fresh result first, with the same values for the arguments they share.
        needed: Pass False for a read that an answer can do without, so that its failure does not bar `ok`.
        roles: Only runs with one of these roles are shown the tool, or can use it.
        environments: The same, by the run's environment.
        errors: The kind of failure that each exception class means, as in {KeyError: "not_found"}.
        advice: What the model is told to do after each kind of failure.
        detect_errors: Pass False where a result such as {"error": ...} is data, and not a failure.
    """
    return Tool(function, options) if function is not None else lambda function: Tool(function, options)
