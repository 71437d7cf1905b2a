"""Matches the parts of a validated object with the parts of the JSON that it was validated from."""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum

from pydantic import BaseModel, RootModel, Secret, SecretBytes, SecretStr

from surefoot.core.base import Json
from surefoot.core.model_inputs import Field, fields_of, generated_keys

Path = tuple[str | int, ...]
ABSENT = object()


@dataclass(frozen=True)
class Part:
    path: Path
    value: object
    given: Json
    """The JSON at that path, or ABSENT."""
    is_leaf: bool
    owner: object = None
    """The model or dataclass that it is a field of."""
    field: Field | None = None


def walk(
    value: object, given: Json, path: Path = (), owner: object = None, field: Field | None = None
) -> Iterator[Part]:
    """Every part, parents first. Where a validator changed the shape of the input, the part is a leaf."""
    while isinstance(value, RootModel):
        value = value.root
    children: list[tuple[str | int, object, Json, Field | None]] | None = None
    if isinstance(given, dict) and (fields := fields_of(value)) is not None:
        keyed = [(next((key for key in each.keys if key in given), each.keys[0]), each) for each in fields]
        children = [(key, getattr(value, each.name), given.get(key, ABSENT), each) for key, each in keyed]
    elif isinstance(given, dict) and isinstance(value, Mapping) and len(value) == len(given):
        # Keys such as numbers and dates are converted, but they keep their order.
        items = [value[key] for key in given] if value.keys() == given.keys() else value.values()
        children = [(key, item, given[key], None) for key, item in zip(given, items, strict=True)]
    elif isinstance(given, list) and isinstance(value, list | tuple | deque) and len(value) == len(given):
        children = [(index, item, given[index], None) for index, item in enumerate(value)]
    yield Part(path, value, given, children is None, owner, field)
    for key, item, item_given, item_field in children or ():
        yield from walk(item, item_given, (*path, key), value, item_field)


def unset_generated(value: object, stored: Json) -> None:
    """Mark the fields whose stored values came from a default factory as unset again."""
    generated: set[Path] = set()
    for part in walk(value, stored):
        if isinstance(part.given, dict):
            generated.update((*part.path, key) for key in generated_keys(part.given))
        if part.path in generated:
            unset(part)


def unset(part: Part) -> None:
    if isinstance(part.owner, BaseModel) and part.field:
        part.owner.model_fields_set.discard(part.field.name)


def contents(value: object) -> object:
    """A form of the value that compares equal only if its types and its set fields are the same too."""
    if isinstance(value, Secret | SecretStr | SecretBytes):
        return contents(value.get_secret_value())
    if (fields := fields_of(value)) is not None:
        return outline(value), [contents(getattr(value, field.name)) for field in fields]
    if isinstance(value, Mapping):
        return type(value), {key: contents(item) for key, item in value.items()}
    if isinstance(value, list | tuple | deque):
        return type(value), [contents(item) for item in value]
    # An object with no equality of its own, an array or a NaN would differ even from a true copy.
    comparable = type(value).__eq__ is not object.__eq__ and (value == value) is True
    return type(value), value if comparable or isinstance(value, Enum) else None


def outline(value: object) -> object:
    """The part of `contents` that does not belong to any one field or item."""
    if isinstance(value, BaseModel):
        return type(value), value.model_fields_set, contents(value.model_extra), contents(value.__pydantic_private__)
    return type(value), set(value) if isinstance(value, Mapping) else None
