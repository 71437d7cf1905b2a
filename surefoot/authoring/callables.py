"""Inspects a callable through its decorators, whether it is a function, a method, a partial or an object."""

import contextlib
import functools
import inspect
from collections.abc import Iterator
from typing import Any

from surefoot.core.errors import DefinitionError

_NAMED = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def layers(function: Any) -> Iterator[Any]:
    """The callable, then the one that it wraps, and so on down to the function that the author wrote."""
    for _ in range(100):
        yield function
        if (function := _inner(function)) is None:
            return


def _inner(function: Any) -> Any:
    if isinstance(function, functools.partial):
        return function.func
    if inspect.ismethod(function):
        return function.__func__
    if hasattr(function, "__wrapped__"):
        return function.__wrapped__
    return function.__call__ if inspect.isfunction(inspect.getattr_static(type(function), "__call__", None)) else None


def signature_of(function: Any) -> inspect.Signature:
    """Unlike `inspect.signature`, it leaves out what a partial has bound or a decorator supplies."""
    inner = _inner(function)
    if isinstance(function, functools.partial):
        remaining = _after_binding(signature_of(inner), function.args)
        kept = [each for name, each in remaining.parameters.items() if name not in function.keywords]
        return remaining.replace(parameters=kept)
    if inspect.ismethod(function):
        return _after_binding(signature_of(inner), [function.__self__])
    if inner is None or isinstance(getattr(function, "__signature__", None), inspect.Signature):
        return inspect.signature(function, follow_wrapped=False)
    wrapped = signature_of(inner)
    if inspect.isfunction(function):
        own = inspect.signature(function, follow_wrapped=False)
        kinds = {each.kind for each in own.parameters.values()}
        if inspect.Parameter.VAR_KEYWORD not in kinds and own.parameters.keys() != wrapped.parameters.keys():
            # A wrapper's extra parameter that has a default is not one of the tool's arguments.
            names = wrapped.parameters.keys()
            shown = [each for each in own.parameters.values() if each.name in names or each.default is each.empty]
            return own.replace(parameters=shown)
    return wrapped


def _after_binding(signature: inspect.Signature, arguments: Any) -> inspect.Signature:
    bound = signature.bind_partial(*arguments).arguments
    kept = [each for name, each in signature.parameters.items() if name not in bound or each.kind in _VARIADIC]
    return signature.replace(parameters=kept)


def bound_names(function: Any) -> set[str]:
    return {name for layer in layers(function) if isinstance(layer, functools.partial) for name in layer.keywords}


def name_of(function: Any) -> str:
    names = (getattr(layer, "__name__", "") for layer in layers(function))
    name = next(filter(None, names), "")
    return "" if name == "__call__" else name


def docstring_of(function: Any) -> str:
    """For an object, the docstring of its `__call__`, or else of its class."""
    for layer in layers(function):
        # `functools.wraps` around a partial copies the docstring of the `partial` class, which is not the tool's.
        has_own = inspect.isroutine(layer) or "__doc__" in getattr(layer, "__dict__", ())
        is_bare_call = getattr(layer, "__name__", "") == "__call__" and not layer.__doc__
        if has_own and not is_bare_call and layer.__doc__ != functools.partial.__doc__ and inspect.getdoc(layer):
            return inspect.getdoc(layer) or ""
    instance = next(layer for layer in layers(function) if not isinstance(layer, functools.partial))
    return "" if inspect.isroutine(instance) else inspect.getdoc(instance) or ""


def checked_signature(owner: str, function: object) -> inspect.Signature:
    """The signature of a tool or a hook. Raises DefinitionError if the engine could not call it and run its body."""
    if not callable(function) or inspect.isclass(function):
        raise DefinitionError(f"{owner} is {function!r}, not a function. Options go by keyword, as in (timeout=5).")
    for layer in layers(function):
        if inspect.isgeneratorfunction(layer) or inspect.isasyncgenfunction(layer):
            raise DefinitionError(f"{owner} is a generator. Return a value instead of yielding.")
        if inspect.isfunction(layer):
            if layer.__code__.co_filename == contextlib.__file__ and layer.__code__.co_name == "helper":
                raise DefinitionError(f"{owner} is a context manager, so a call would not run it. Return a value.")
            break  # Check no deeper, because a decorator may consume the generator that it wraps.
    try:
        signature = signature_of(function)
    except (TypeError, ValueError) as error:
        raise DefinitionError(f"{owner} has no signature that can be read ({error}). Wrap it in a function.") from None
    for parameter in signature.parameters.values():
        if parameter.kind is parameter.POSITIONAL_ONLY and parameter.default is parameter.empty:
            raise DefinitionError(
                f"{owner} takes {parameter.name!r} by position only, but arguments are passed by name. Remove the `/`."
            )
    kinds = {parameter.kind for parameter in signature.parameters.values()}
    if inspect.Parameter.VAR_POSITIONAL in kinds and kinds.isdisjoint(_NAMED):
        raise DefinitionError(
            f"{owner} takes only {signature}. Give each argument a name of its own. If that is a decorator's "
            "wrapper, it needs `functools.wraps`, and `**kwargs` since arguments are passed by name."
        )
    return signature
