"""Serialises a result by its tool's return type, and rebuilds the typed object for the tool's hooks."""

import contextlib
import dataclasses
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, SecretStr, TypeAdapter, ValidationError

from surefoot.activities.values.core_schemas import is_user_function, parts
from surefoot.activities.values.field_paths import Part, contents, unset, walk
from surefoot.activities.values.parsing import parse, parse_again, rebuild
from surefoot.activities.values.to_json import jsonable
from surefoot.authoring.outcomes import ToolError
from surefoot.core.base import Json, compact_json
from surefoot.core.calls import ToolResult
from surefoot.core.model_inputs import as_input

_MAX_FIELDS_BYTES = 16_000
_MAX_UNSET = 10_000
_MASKED = "**********"


def serialise(adapter: TypeAdapter[Any], value: object) -> tuple[object, bool]:
    """The value to store, and whether it is known to have the return type.

    Such a value is not validated again: its serialised form need not be valid input.
    """
    has_serializers = _has_serializers(adapter)
    if has_serializers or _holds_instances(value):
        with contextlib.suppress(Exception):
            dumped = adapter.dump_python(
                value, mode="json" if has_serializers else "python", by_alias=True, warnings="error"
            )
            if not _holds_instances(value):
                adapter.validate_python(value, by_name=True)
            return dumped if has_serializers else value, True
    if any(part["type"] in ("tuple", "list") for part in parts(adapter.core_schema)):
        # A return type such as `list[tuple[int, str]]` asks for rows without their names.
        named, positional = jsonable(value), jsonable(value, row_names=False)
        if named != positional and not _is_valid(adapter, named) and _is_valid(adapter, positional):
            return jsonable(value, hide_secrets=False, row_names=False), False
    return value, False


def details_for_hooks(adapter: TypeAdapter[Any], value: object, *, has_secrets: bool) -> dict[str, Json]:
    """The extra fields that `ToolResult` needs if its serialised form would not validate back to the same value."""
    serialised = jsonable(value)
    with contextlib.suppress(Exception):
        if contents(parse(adapter, serialised, by_name=True)) == contents(value):
            return {}
    # Secret fields are masked by their place in the serialised form, so they must not be stored twice.
    with contextlib.suppress(Exception):
        fields = as_input(value, by_name=True)
        storable = (
            not has_secrets and len(compact_json(fields).encode()) <= _MAX_FIELDS_BYTES and jsonable(fields) == fields
        )
        if storable and contents(_from_fields(adapter, fields)) == contents(value):
            return {"fields": fields}
    paths = [list(part.path) for part in walk(value, serialised) if _is_unset(part)]
    return {"unset": paths} if len(paths) <= _MAX_UNSET else {"fidelity": "lossy"}


def _is_unset(part: Part) -> bool:
    return isinstance(part.owner, BaseModel) and bool(part.field and part.field.name not in part.owner.model_fields_set)


def restore(adapter: TypeAdapter[Any], result: ToolResult, value: Json) -> Any:
    """The object that the tool returned. `value` is the whole of its serialised form."""
    restored = _restore(adapter, result, value)
    unset_paths = set(map(tuple, result.unset))
    for part in walk(restored, value) if unset_paths or _MASKED in compact_json(value) else ():
        if part.path in unset_paths:
            unset(part)
        if type(part.value) is SecretStr and part.value.get_secret_value() == _MASKED:
            part.value.__class__ = _UnstoredSecret
    return restored


class _UnstoredSecret(SecretStr):
    """Pydantic stores a secret as asterisks. A hook may use the rest of the result, but must not write those back."""

    def get_secret_value(self) -> str:
        raise ToolError("The hook read a SecretStr of the result. A secret is not stored, so it has no value here.")

    def _display(self) -> str:
        return _MASKED


def _restore(adapter: TypeAdapter[Any], result: ToolResult, value: Json) -> Any:
    if result.fields is not None:
        with contextlib.suppress(ValidationError):  # A deploy may have changed the type.
            return _from_fields(adapter, result.fields)
    if result.typed:
        # The validators have run once already. Use their second run only if it leaves the value unchanged.
        with contextlib.suppress(Exception):
            parsed = parse(adapter, value, by_name=True)
            if jsonable(parsed, hide_secrets=False) == value:
                return parsed
        with contextlib.suppress(ValidationError):
            return rebuild(adapter, value, run_validators=False)
    return parse_again(adapter, value, by_name=True)


def _from_fields(adapter: TypeAdapter[Any], fields: Json) -> Any:
    return rebuild(adapter, fields, run_validators=False, by_alias=False)


def _is_valid(adapter: TypeAdapter[Any], value: Json) -> bool:
    try:
        parse(adapter, value, by_name=True)
    except Exception:
        return False
    return True


def _holds_instances(value: object, depth: int = 0) -> bool:
    """Whether it is a model or a dataclass, or a container that holds one."""
    if isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
        return True
    items = value.values() if isinstance(value, Mapping) else value if isinstance(value, list | tuple | set) else ()
    return depth < 4 and any(_holds_instances(item, depth + 1) for item in items)


def _has_serializers(adapter: TypeAdapter[Any]) -> bool:
    """Whether the type has custom serialisation outside its models. A model applies its own without the adapter."""
    return any(
        is_user_function(part.get("serialization", {}).get("function"))
        or part.get("serialization_alias")
        or part.get("serialization_exclude")
        or part["type"] == "computed-field"
        for part in parts(adapter.core_schema, enter_models=False)
    )
