"""Calls a suite's own functions, such as `setup` and scorers. Each gets the arguments that it names."""

import contextlib
import inspect
from collections.abc import Callable, Mapping
from typing import Any

OFFERED = {
    "setup": ("folder",),
    "prepare": ("folder", "world", "deps"),
    "observe": ("folder", "world", "deps"),
    "scorers": ("folder", "world", "deps", "run", "earlier", "state", "fault"),
}


def name_of(function: Callable[..., Any]) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


def wanted(function: Callable[..., Any]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [p.name for p in parameters if p.default is p.empty and p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]


async def call_by_name(function: Callable[..., Any], values: Mapping[str, Any]) -> Any:
    result = function(**{name: values[name] for name in wanted(function)})
    return await result if inspect.isawaitable(result) else result


async def enter(stack: contextlib.AsyncExitStack, function: Callable[..., Any], values: Mapping[str, Any]) -> Any:
    if inspect.isasyncgenfunction(function):
        function = contextlib.asynccontextmanager(function)
    elif inspect.isgeneratorfunction(function):
        function = contextlib.contextmanager(function)
    opened = await call_by_name(function, values)
    if hasattr(opened, "__aenter__"):
        return await stack.enter_async_context(opened)
    return stack.enter_context(opened) if hasattr(opened, "__enter__") else opened
