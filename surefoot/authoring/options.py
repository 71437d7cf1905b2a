"""Checks options against their type annotations with pydantic, so that a mistake fails where it is written.

The text at the end of an `Annotated` type is the remedy that the error gives. An option is checked if it has a remedy,
or is a bool or a `Literal`.
"""

import functools
from collections.abc import Mapping
from datetime import timedelta
from typing import Annotated, Any, Literal, TypeAlias, get_args, get_origin, get_type_hints

from pydantic import AfterValidator, ConfigDict, Field, TypeAdapter, ValidationError

from surefoot.core.errors import DefinitionError

_CENTURY = timedelta(days=100 * 366)

Seconds: TypeAlias = Annotated[
    Annotated[float, Field(ge=0.001, le=_CENTURY.total_seconds())]
    | Annotated[timedelta, Field(ge=timedelta(milliseconds=1), le=_CENTURY)],
    "a positive number of seconds, or a timedelta",
]
SecondsOrZero: TypeAlias = Annotated[
    Annotated[float, Field(ge=0, le=_CENTURY.total_seconds())]
    | Annotated[timedelta, Field(ge=timedelta(), le=_CENTURY)],
    "zero or a positive number of seconds, or a timedelta",
]
Count: TypeAlias = Annotated[int, Field(ge=1, lt=2**31), "a whole number, 1 or more"]


def _refuse_class(value: object) -> object:
    if isinstance(value, type):
        raise ValueError("a class")
    return value


NOT_A_CLASS = AfterValidator(_refuse_class)
"""A class is callable and has the methods of its instances, so it would pass as a function or as a protocol."""


def check_options(owner: str, declared: Any, given: Mapping[str, object]) -> None:
    """`declared` is the function, dataclass or TypedDict that has the annotations."""
    for name, annotation in _annotations(declared).items():
        if name in given:
            check_option(owner, name, given[name], annotation)


def check_option(owner: str, name: str, value: object, annotation: Any) -> None:
    if remedy := _remedy(annotation):
        try:
            _adapter(annotation).validate_python(value, strict=True)
        except ValidationError:
            raise DefinitionError(f"{owner} has {name}={value!r}. Pass {remedy}.") from None


def _remedy(annotation: Any) -> str | None:
    parts = get_args(annotation)
    if annotation is bool or get_origin(annotation) is Literal:
        return f"one of: {', '.join(map(repr, parts or (True, False)))}"
    if get_origin(annotation) is Annotated:
        return str(parts[-1])
    return _remedy(parts[0]) if type(None) in parts else None


@functools.cache
def _annotations(declared: Any) -> dict[str, Any]:
    return get_type_hints(declared, include_extras=True)


@functools.cache
def _adapter(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(annotation, config=ConfigDict(arbitrary_types_allowed=True))
