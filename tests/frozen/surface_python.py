"""Facts about the Python API. Annotations are left out, since each version of Python prints them differently."""

import dataclasses
import inspect
import re
import typing
from functools import cached_property
from importlib import import_module
from inspect import Parameter

from pydantic import BaseModel

MODULES = ("", ".models", ".memory", ".mcp", ".toolkits", ".toolkits.tables", ".evals", ".testing", ".plugin")
MODULES += (".integrations.langchain", ".integrations.openai_agents", ".integrations.pydantic_ai")
# Users are handed these, and do not import them.
HANDED = {
    "ctx.memory": "surefoot.authoring.remembering.UserMemory",
    "ctx.workspace": "surefoot.authoring.workspace.Workspace",
    "tool.check": "surefoot.authoring.hooks.Decorator",
    "tool.undo": "surefoot.authoring.hooks.UndoDecorator",
    "undo": "surefoot.authoring.hooks.Undo",
}
# Only Surefoot makes these, so it may change how they are made.
MADE_FOR_USERS = re.compile(
    r"surefoot\.(client\..*|evals\.results\..*|.*\.(CapStatus|Ending|Harness|Pause|StandingApproval|Tool|World)"
    r"|toolkits\.tables\.shapes\.(Column|Table))"
)
# What these classes have only for the engine. A guard inherits the attributes of an agent's model, and uses none.
NOT_PUBLIC = {
    "Attachment": {"stored", "tokens"},
    "Guard": {"as_tool", "for_each", "budget", "input", "instructions", "memory", "on_failure", "rules", "validators"}
    | {"model", "small_model", "fallback_model"},
    "StandingTerms": {"seconds", "bounded", "fixed", "allows", "problem_with", "describe"},
}
_SPECIAL = ("__bool__", "__call__", "__enter__", "__aenter__", "__iter__", "__getitem__")


def facts():
    for suffix in MODULES:
        module = import_module(f"surefoot{suffix}")
        for name in module.__all__:
            value, thing = getattr(module, name), f"python {module.__name__}.{name}"
            if inspect.isclass(value):
                yield from _class(thing, value, made=not MADE_FOR_USERS.fullmatch(f"{value.__module__}.{name}"))
            elif inspect.isfunction(value):
                yield from _function(thing, value)
            else:
                yield thing, "is a value"
    for label, path in HANDED.items():
        module, _, name = path.rpartition(".")
        yield from _class(f"python ({label})", getattr(import_module(module), name), made=False)


def _class(thing, kind, made):
    yield thing, "is a class"
    ours = [base for base in kind.__mro__ if base.__module__.startswith("surefoot")]
    if issubclass(kind, BaseException):
        yield from ((thing, f"is caught as {base.__name__}") for base in kind.__mro__[1:-2])
    if issubclass(kind, BaseModel):
        yield from ((thing, f"has {name}") for name in kind.model_fields)
        yield from [(f"{thing}()", "is called")] * made
        for name, field in kind.model_fields.items() if made else ():
            default = Parameter.empty if field.is_required() else field.get_default(call_default_factory=True)
            yield from _parameter(f"{thing}()", field.alias or name, Parameter.KEYWORD_ONLY, default)
    elif dataclasses.is_dataclass(kind):
        yield from ((thing, f"has {field.name}") for field in dataclasses.fields(kind) if field.name[0] != "_")
    own_init = any("__init__" in vars(base) and typing.Protocol not in base.__bases__ for base in ours)
    if made and own_init and not issubclass(kind, BaseModel):
        yield from _function(thing, kind.__init__, method=True)
    yield from _members(thing, ours, kind)


def _members(thing, ours, kind):
    protocol = typing.Protocol in kind.__bases__
    names = set()
    for base in ours:
        names |= {*vars(base), *inspect.get_annotations(base)}
        init = vars(base).get("__init__")
        if (
            inspect.isfunction(init)
            and init.__qualname__.startswith(base.__name__)
            and not dataclasses.is_dataclass(base)
        ):
            names |= set(re.findall(r"self\.(\w+)(?=(?:, self\.\w+)*(?::[^=\n]+)? = )", inspect.getsource(init)))
    for name in names - NOT_PUBLIC.get(kind.__name__, set()):
        if (name.startswith("_") and name not in _SPECIAL) or (
            issubclass(kind, BaseModel) and hasattr(BaseModel, name)
        ):
            continue
        member = inspect.getattr_static(kind, name, None)
        yield thing, f"has {name}"
        if protocol:
            yield thing, f"requires {name}"
        if not isinstance(member, property | cached_property) and inspect.isroutine(member):
            function = getattr(member, "__func__", member)
            if inspect.isfunction(function):
                yield from _function(f"{thing}.{name}", function, method=not isinstance(member, staticmethod))


def _function(thing, function, method=False):
    thing, inner = f"{thing}()", inspect.unwrap(function)
    if inspect.isasyncgenfunction(inner):
        yield thing, "is for async for" if inner is function else "is for async with"
    else:
        yield thing, "is awaited" if inspect.iscoroutinefunction(inner) else "is called"
    for place, each in enumerate(list(inspect.signature(function).parameters.values())[method:], 1):
        if each.kind is Parameter.VAR_POSITIONAL:
            yield thing, f"takes any number of arguments from place {place}"
        elif each.kind is Parameter.VAR_KEYWORD:
            yield from ((thing, f"takes {name} by name") for name in _keywords(each.annotation, inner))
        elif not each.name.startswith("_"):
            yield from _parameter(thing, each.name, each.kind, each.default, place)


def _keywords(annotation, function):
    annotation = eval(annotation, function.__globals__) if isinstance(annotation, str) else annotation
    if typing.get_origin(annotation) is not typing.Unpack:
        return ["anything"]
    (options,) = typing.get_args(annotation)
    return options.__required_keys__ | options.__optional_keys__


def _parameter(thing, name, kind, default, place=None):
    if kind is not Parameter.POSITIONAL_ONLY:
        yield thing, f"takes {name} by name"
    if kind is not Parameter.KEYWORD_ONLY:
        yield thing, f"takes {name} in place {place}"
    if default is Parameter.empty:
        yield thing, f"requires {name}"
    else:
        simple = isinstance(default, str | int | float | tuple | list | dict | None)
        yield thing, f"defaults {name} to {default!r}" if simple else f"has a default for {name}"
