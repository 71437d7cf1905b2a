"""Turns validated pydantic objects back into the JSON that would produce them.

`model_dump` cannot do this: it applies serializers and serialization aliases, drops excluded fields, and writes out
fields that were never set.
"""

import contextlib
import dataclasses
import re
from collections.abc import Iterator, Mapping, Set
from typing import Any

from pydantic import AliasChoices, AliasPath, BaseModel, RootModel, Secret, SecretBytes, SecretStr
from pydantic_core import PydanticUndefined, to_jsonable_python

from surefoot.core.base import Json, compact_json, digest

GENERATED = "_generated"
"""The key that lists the fields of an object that hold a value although nobody set them, each with a checksum.

The value of a `default_factory` is stored so that every attempt and hook gets the same one.
The list keeps such a field unset. If a person edits the value, the checksum no longer matches, and the field is set.
"""

_CHECKSUM = re.compile(r"[0-9a-f]{8}")


@dataclasses.dataclass(frozen=True)
class Field:
    name: str
    keys: list[str]
    """The keys that may hold it in the input. The first is the one in the JSON Schema."""
    default: object
    has_factory: bool
    """It has a `default_factory` that does not depend on the other fields."""
    excluded: bool = False


def fields_of(value: object) -> list[Field] | None:
    """The fields of a model or dataclass instance, or None for any other value."""
    kind = type(value)
    if (infos := getattr(kind, "__pydantic_fields__", None)) is not None:
        config = getattr(kind, "model_config", None) or getattr(kind, "__pydantic_config__", {})
        return [
            Field(
                name,
                [*(_alias_keys(info.validation_alias) if config.get("validate_by_alias", True) else ()), name],
                info.default,
                info.default_factory is not None and not info.default_factory_takes_validated_data,
                bool(info.exclude),
            )
            for name, info in infos.items()
            if hasattr(value, name)
        ]
    if dataclasses.is_dataclass(kind):
        return [
            Field(field.name, [field.name], field.default, field.default_factory is not dataclasses.MISSING)
            for field in dataclasses.fields(kind)
            if field.init
        ]
    return None


def as_input(value: object, *, by_name: bool = False) -> Json:
    """The value as JSON, without its unset fields. Raises ValueError for a secret, or a value with no JSON form."""
    if isinstance(value, Secret | SecretStr | SecretBytes | Iterator):
        raise ValueError(f"a {type(value).__name__} cannot be stored")
    if isinstance(value, RootModel):
        return as_input(value.root, by_name=by_name)
    if (fields := fields_of(value)) is not None:
        return _object_as_input(value, fields, by_name)
    if isinstance(value, Mapping):
        return to_jsonable_python({key: as_input(item, by_name=by_name) for key, item in value.items()})
    if isinstance(value, list | tuple | Set):
        items = [as_input(item, by_name=by_name) for item in value]
        return sorted(items, key=compact_json) if isinstance(value, Set) else items
    return to_jsonable_python(value)


def _object_as_input(value: object, fields: list[Field], by_name: bool) -> Json:
    result = as_input(getattr(value, "model_extra", None) or {}, by_name=by_name)
    for field in fields:
        key, item = field.name if by_name else field.keys[0], getattr(value, field.name)
        if not isinstance(value, BaseModel) or field.name in value.model_fields_set:
            result[key] = as_input(item, by_name=by_name)
            continue
        is_generated = (field.has_factory and (by_name or not field.excluded)) or _was_changed(field, item)
        # An empty value, such as that of `default_factory=list`, will be the same next time.
        if is_generated and (stored := as_input(item, by_name=by_name)):
            result[key] = stored
            result.setdefault(GENERATED, {})[key] = checksum(stored)
    return result


def _was_changed(field: Field, item: object) -> bool:
    """Appending to a default list does not make pydantic count the field as set."""
    return field.default is not PydanticUndefined and isinstance(item, list | dict | set) and item != field.default


def input_json(value: object) -> Json:
    """A run's input as JSON. Unset fields keep their defaults, for the model to read, and are listed as generated."""
    if isinstance(value, Mapping):
        return to_jsonable_python({key: input_json(item) for key, item in value.items()})
    if isinstance(value, list | tuple):
        return [input_json(item) for item in value]
    dumped = to_jsonable_python(value, round_trip=True)
    if isinstance(value, BaseModel):
        for candidate in (dumped, _with_all_fields(value)):
            with contextlib.suppress(Exception):
                again = type(value).model_validate_json(compact_json(without_generated_lists(candidate)), by_name=True)
                if _field_values(again) == _field_values(value):
                    return _with_unset_listed(value, candidate)
    return dumped


def _with_all_fields(value: object) -> Json:
    """Like a dump, but with no serializer applied, and under the keys that validation reads."""
    if isinstance(value, RootModel):
        return _with_all_fields(value.root)
    if (fields := fields_of(value)) is not None:
        extra = getattr(value, "model_extra", None) or {}
        value = extra | {field.keys[0]: getattr(value, field.name) for field in fields if not field.excluded}
    if isinstance(value, Mapping):
        return to_jsonable_python({key: _with_all_fields(item) for key, item in value.items()})
    if isinstance(value, list | tuple):
        return [_with_all_fields(item) for item in value]
    return to_jsonable_python(value, fallback=str)


def _field_values(value: object) -> str:
    return digest(_with_all_fields(value))


def _with_unset_listed(value: object, data: Json) -> Json:
    if isinstance(value, RootModel):
        return _with_unset_listed(value.root, data)
    if isinstance(data, list) and isinstance(value, list | tuple) and len(data) == len(value):
        return list(map(_with_unset_listed, value, data))
    if isinstance(data, dict) and isinstance(value, Mapping) and len(data) == len(value):
        return dict(zip(data, map(_with_unset_listed, value.values(), data.values()), strict=True))
    for field in (fields_of(value) or ()) if isinstance(data, dict) else ():
        if key := next((key for key in field.keys if key in data), None):
            data = data | {key: _with_unset_listed(getattr(value, field.name), data[key])}
            if isinstance(value, BaseModel) and field.name not in value.model_fields_set:
                data[GENERATED] = data.get(GENERATED, {}) | {key: checksum(data[key])}
    return data


def changes_when_sent(value: object) -> bool:
    """Whether it is a model whose validators would change it if they ran on it a second time."""
    if not isinstance(value, BaseModel):
        return False
    text = compact_json(without_generated_lists(input_json(value)))
    try:
        first, second = (_field_values(type(value).model_validate_json(text, by_name=True)) for _ in range(2))
    except Exception:
        return False
    # A validator that writes the time or a new id gives another value each time, which is what its author means.
    return first == second != _field_values(value)


def checksum(value: Json) -> str:
    return digest(value)[:8]


def generated_keys(value: Mapping[str, Json]) -> list[str]:
    """The keys of an object that still hold their generated values."""
    listed = value[GENERATED] if _has_list(value) else {}
    return [key for key in listed if key in value and checksum(value[key]) == listed[key]]


def without_generated_lists(value: Json) -> Json:
    if isinstance(value, dict):
        dropped = GENERATED if _has_list(value) else None
        return {key: without_generated_lists(item) for key, item in value.items() if key != dropped}
    return [without_generated_lists(item) for item in value] if isinstance(value, list) else value


def _has_list(value: Mapping[str, Json]) -> bool:
    listed = value.get(GENERATED)
    return bool(listed) and isinstance(listed, dict) and all(_CHECKSUM.fullmatch(str(each)) for each in listed.values())


def _alias_keys(alias: Any) -> list[str]:
    choices = alias.choices if isinstance(alias, AliasChoices) else [alias]
    paths = [choice.path if isinstance(choice, AliasPath) else [choice] for choice in choices]
    return [path[0] for path in paths if len(path) == 1 and isinstance(path[0], str)]
