"""Hooks: plain functions that take, by name, any of their tool's arguments, `result` and `ctx`."""

from collections.abc import Callable
from difflib import get_close_matches
from typing import Any, Protocol, TypeVar, overload

from surefoot.authoring.callables import bound_names, checked_signature
from surefoot.authoring.policy import Duration, choose, count, timing
from surefoot.core.agent_spec import HookDefinition, HookName, Timing
from surefoot.core.errors import DefinitionError

F = TypeVar("F", bound=Callable[..., Any])

HOOK_TIMING = Timing(timeout=60, attempts=3, backoff=1)
_WAITS = 60


class Hook:
    def __init__(
        self, name: HookName, tool: str, arguments: list[str], function: Callable[..., Any], card: HookDefinition
    ) -> None:
        owner = f"The {name} hook of tool {tool!r}"
        signature = checked_signature(owner, function)
        offered = [*arguments, "ctx", *(["result"] if name in ("verify", "undo", "undo_reconcile") else [])]
        self.function = function
        self.names: list[str] = []
        for parameter in signature.parameters.values():
            named = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
            if parameter.kind is parameter.VAR_KEYWORD:
                self.names += [name for name in arguments if name not in bound_names(function)]
            elif named and parameter.name in offered:
                self.names.append(parameter.name)
            elif parameter.default is parameter.empty:
                nearest = "".join(f" Did you mean {near!r}?" for near in get_close_matches(parameter.name, offered, 1))
                raise DefinitionError(
                    f"{owner} takes {parameter.name!r}.{nearest} It can take, by name: {', '.join(offered)}."
                )
        self.card = card.model_copy(update={"needs_result": "result" in self.names})


class Attach(Protocol):
    def __call__(self, name: HookName, function: Callable[..., Any], card: HookDefinition) -> None: ...


class Decorator:
    """`@tool.check`, or `@tool.check(timeout=5)`. `waits` is how often the hook may raise `NotYet`.

    A `check` or a `verify` passes by returning None or True. With `truthy=True`, any true value but text passes too.
    """

    def __init__(self, name: HookName, tool: str, attach: Attach) -> None:
        self._name: HookName = name
        self._owner = f"The {name} hook of tool {tool!r}"
        self._attach = attach
        self._truthy = False

    @overload
    def __call__(self, function: F, /) -> F: ...

    @overload
    def __call__(
        self,
        /,
        *,
        timeout: Duration | None = None,
        attempts: int | None = None,
        backoff: Duration | None = None,
        waits: int = _WAITS,
        truthy: bool = False,
    ) -> Callable[[F], F]: ...

    def __call__(
        self,
        function: Callable[..., Any] | None = None,
        /,
        *,
        timeout: Duration | None = None,
        attempts: int | None = None,
        backoff: Duration | None = None,
        waits: int = _WAITS,
        truthy: bool = False,
    ) -> Any:
        policy = timing(self._owner, HOOK_TIMING, timeout, attempts, backoff)
        choose(self._owner, "truthy", truthy, (True, False) if self._name in ("check", "verify") else (False,))
        card = HookDefinition(timing=policy, waits=count(self._owner, "waits", waits))

        def decorate(function: F) -> F:
            self._attach(self._name, function, card)
            self._truthy = truthy
            return function

        return decorate if function is None else decorate(function)


class Undo:
    """A tool's undo. It is a write too, so it can have a `.reconcile` of its own."""

    def __init__(self, function: Callable[..., Any], reconcile: Decorator) -> None:
        self.__wrapped__ = function
        self.__doc__ = function.__doc__
        self.reconcile = reconcile

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.__wrapped__(*args, **kwargs)


class UndoDecorator:
    """`@tool.undo`, or `@tool.undo(idempotent=True)`."""

    def __init__(self, tool: str, default: Timing, attach: Attach) -> None:
        self._owner = f"The undo hook of tool {tool!r}"
        self._default = default
        self._attach = attach
        self._reconcile = Decorator("undo_reconcile", tool, attach)

    @overload
    def __call__(self, function: Callable[..., Any], /) -> Undo: ...

    @overload
    def __call__(
        self,
        /,
        *,
        idempotent: bool = False,
        timeout: Duration | None = None,
        attempts: int | None = None,
        backoff: Duration | None = None,
    ) -> Callable[[Callable[..., Any]], Undo]: ...

    def __call__(
        self,
        function: Callable[..., Any] | None = None,
        /,
        *,
        idempotent: bool = False,
        timeout: Duration | None = None,
        attempts: int | None = None,
        backoff: Duration | None = None,
    ) -> Any:
        choose(self._owner, "idempotent", idempotent, (True, False))
        card = HookDefinition(
            timing=timing(self._owner, self._default, timeout, attempts, backoff), idempotent=idempotent
        )

        def decorate(function: Callable[..., Any]) -> Undo:
            self._attach("undo", function, card)
            return Undo(function, self._reconcile)

        return decorate if function is None else decorate(function)
