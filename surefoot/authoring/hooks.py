"""Hooks: plain functions that take, by name, any of their tool's arguments, `result` and `ctx`."""

from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, TypeAlias, TypedDict, TypeVar, Unpack, overload

from surefoot.authoring.callables import bound_names, checked_signature
from surefoot.authoring.options import Count, Seconds, SecondsOrZero, check_options
from surefoot.authoring.policy import choose, timing
from surefoot.core.agent_spec import HookDefinition, HookName, Timing
from surefoot.core.errors import DefinitionError

F = TypeVar("F", bound=Callable[..., Any])

HOOK_TIMING = Timing(timeout=60, attempts=3, backoff=1)
_WAITS = 60

AddHook: TypeAlias = Callable[[HookName, Callable[..., Any], HookDefinition, bool], None]


class _Retries(TypedDict, total=False):
    timeout: Seconds | None
    attempts: Count | None
    backoff: SecondsOrZero | None


@dataclass(frozen=True)
class Hook:
    function: Callable[..., Any]
    names: list[str]
    """The keyword arguments that the function is called with."""
    definition: HookDefinition
    truthy: bool


def hook_parameters(name: str, tool: str, arguments: list[str], function: Callable[..., Any]) -> list[str]:
    """The names that the hook asks for. `**kwargs` asks for all of the tool's `arguments`."""
    owner = f"The {name} hook of tool {tool!r}"
    offered = [*arguments, "ctx", *(["result"] if name in ("verify", "undo", "undo_reconcile") else [])]
    names: list[str] = []
    for parameter in checked_signature(owner, function).parameters.values():
        named = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        if parameter.kind is parameter.VAR_KEYWORD:
            names += [argument for argument in arguments if argument not in bound_names(function)]
        elif named and parameter.name in offered:
            names.append(parameter.name)
        elif parameter.default is parameter.empty:
            nearest = "".join(f" Did you mean {near!r}?" for near in get_close_matches(parameter.name, offered, 1))
            raise DefinitionError(
                f"{owner} takes {parameter.name!r}.{nearest} It can take, by name: {', '.join(offered)}."
            )
    return names


class Decorator:
    """`@tool.check`, or `@tool.check(timeout=5)`. `waits` is how often the hook may raise `NotYet`.

    A `check` or a `verify` passes by returning None or True. With `truthy=True`, any true value but text passes too.
    """

    def __init__(self, name: HookName, tool: str, add_hook: AddHook) -> None:
        self._name: HookName = name
        self._owner = f"The {name} hook of tool {tool!r}"
        self._add_hook = add_hook

    @overload
    def __call__(self, function: F, /) -> F: ...

    @overload
    def __call__(
        self, /, *, waits: Count = _WAITS, truthy: bool = False, **retries: Unpack[_Retries]
    ) -> Callable[[F], F]: ...

    def __call__(
        self,
        function: Callable[..., Any] | None = None,
        /,
        *,
        timeout: Seconds | None = None,
        attempts: Count | None = None,
        backoff: SecondsOrZero | None = None,
        waits: Count = _WAITS,
        truthy: bool = False,
    ) -> Any:
        check_options(self._owner, Decorator.__call__, locals())
        choose(self._owner, "truthy", truthy, (True, False) if self._name in ("check", "verify") else (False,))
        definition = HookDefinition(timing=timing(HOOK_TIMING, timeout, attempts, backoff), waits=waits)

        def decorate(function: F) -> F:
            self._add_hook(self._name, function, definition, truthy)
            return function

        return decorate if function is None else decorate(function)


class Undo:
    """A tool's undo. It is a write too, so it can have a `.reconcile` of its own."""

    def __init__(self, function: Callable[..., Any], reconcile: Decorator) -> None:
        self.__wrapped__ = function
        self.__doc__ = function.__doc__
        self.reconcile: Decorator = reconcile
        """Adds a hook that finds out whether a lost undo happened. It returns True, or `NOT_HAPPENED`."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.__wrapped__(*args, **kwargs)


class UndoDecorator:
    """`@tool.undo`, or `@tool.undo(idempotent=True)` if an undo whose outcome was lost may be sent again."""

    def __init__(self, tool: str, default: Timing, add_hook: AddHook) -> None:
        self._owner = f"The undo hook of tool {tool!r}"
        self._default = default
        self._add_hook = add_hook
        self._reconcile = Decorator("undo_reconcile", tool, add_hook)

    @overload
    def __call__(self, function: Callable[..., Any], /) -> Undo: ...

    @overload
    def __call__(
        self, /, *, idempotent: bool = False, **retries: Unpack[_Retries]
    ) -> Callable[[Callable[..., Any]], Undo]: ...

    def __call__(
        self,
        function: Callable[..., Any] | None = None,
        /,
        *,
        idempotent: bool = False,
        timeout: Seconds | None = None,
        attempts: Count | None = None,
        backoff: SecondsOrZero | None = None,
    ) -> Any:
        check_options(self._owner, UndoDecorator.__call__, locals())
        definition = HookDefinition(timing=timing(self._default, timeout, attempts, backoff), idempotent=idempotent)

        def decorate(function: Callable[..., Any]) -> Undo:
            self._add_hook("undo", function, definition, False)
            return Undo(function, self._reconcile)

        return decorate if function is None else decorate(function)
