"""Reads and rewrites pydantic's core schemas, to rebuild values that have been validated once already."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import SchemaValidator, core_schema

Schema = dict[str, Any]

# These keys hold the user's data, which could look like a schema.
_DATA_KEYS = ("default", "metadata", "expected", "members", "config", "custom_error_context")
_CONSTRAINTS = ("gt", "ge", "lt", "le", "multiple_of", "min_length", "max_length", "pattern", "now_op", "strict")
_VALIDATORS = ("function-before", "function-after", "function-wrap", "function-plain")


def parts(schema: object, *, enter_models: bool = True) -> Iterator[Schema]:
    """The schema, and every schema and field inside it."""
    if isinstance(schema, dict):
        is_schema = isinstance(schema.get("type"), str)
        if is_schema and schema["type"] == "model" and not enter_models:
            return
        if is_schema:
            yield schema
        schema = [item for key, item in schema.items() if not (is_schema and key in _DATA_KEYS)]
    if isinstance(schema, list | tuple):
        for item in schema:
            yield from parts(item, enter_models=enter_models)


def is_user_function(function: object) -> bool:
    """False for a class, and for pydantic's own functions, with which it builds types such as Path and SecretStr."""
    while isinstance(function, functools.partial):
        function = function.func
    module = str(getattr(function, "__module__", "")).partition(".")[0]
    return callable(function) and not isinstance(function, type) and module not in ("pydantic", "pydantic_core")


@functools.lru_cache(maxsize=1024)
def runs_user_code(adapter: TypeAdapter[Any] | None) -> bool:
    """Whether validating or serialising can call the user's code, and must therefore stay off the event loop."""
    return adapter is not None and any(
        part.get("post_init")
        or part.get("custom_init")
        or part["type"] in ("computed-field", "call")
        or part.get("default_factory", list) not in (list, dict, set)
        or any(is_user_function(part.get(key)) for key in ("discriminator", "missing"))
        or callable(part.get("function"))
        for part in parts(adapter.core_schema)
    )


@functools.lru_cache(maxsize=1024)
def relaxed(adapter: TypeAdapter[Any], *, run_validators: bool) -> SchemaValidator:
    """A validator that builds the same types, but ignores constraints and errors from the user's validators."""
    return SchemaValidator(_relax(adapter.core_schema, run_validators))


def _relax(schema: Any, run_validators: bool) -> Any:
    if type(schema) in (list, tuple):
        return type(schema)(_relax(item, run_validators) for item in schema)
    if not isinstance(schema, dict):
        return schema
    if not isinstance(kind := schema.get("type"), str):
        return {key: _relax(item, run_validators) for key, item in schema.items()}
    result = {
        key: item if key in _DATA_KEYS else _relax(item, run_validators)
        for key, item in schema.items()
        if key not in (*_CONSTRAINTS, "serialization")
    }
    if kind in _VALIDATORS and is_user_function(function := schema["function"]["function"]):
        tolerant = _tolerant(function if run_validators else None, wraps=kind == "function-wrap")
        result["function"] = schema["function"] | {"function": tolerant}
    elif kind == "model":
        return _without_own_validator(result)
    elif kind == "dataclass":
        # pydantic-core reuses the validator of a dataclass, unless the dataclass is generic.
        result |= {"generic_origin": schema["cls"], "post_init": run_validators and schema.get("post_init", False)}
    elif kind == "dataclass-args" and not run_validators:
        result["collect_init_only"] = False
    elif "serialization_alias" in schema and not run_validators:
        result["validation_alias"] = schema["serialization_alias"]
    return result


def _tolerant(function: Callable[..., Any] | None, *, wraps: bool) -> Callable[..., Any]:
    def validate(value: Any, *rest: Any) -> Any:
        try:
            if function:
                return function(value, *rest)
        except Exception:
            pass
        return rest[0](value) if wraps else value

    return validate


class _Fields:
    """A substitute for a model class. With the real class, pydantic-core would reuse the strict validator."""

    __slots__ = ("__dict__", "__pydantic_extra__", "__pydantic_fields_set__", "__pydantic_private__")


def _without_own_validator(schema: Schema) -> core_schema.CoreSchema:
    def construct(fields: Any) -> Any:
        extra = getattr(fields, "__pydantic_extra__", None) or {}
        model = schema["cls"].model_construct(fields.__pydantic_fields_set__, **vars(fields), **extra)
        # `model_construct` looks for aliases first, and one field's alias can be another field's name.
        vars(model).update(vars(fields))
        return model

    inner = {key: item for key, item in schema.items() if key not in ("ref", "post_init", "generic_origin")}
    inner |= {"cls": _Fields, "custom_init": False}
    return core_schema.no_info_after_validator_function(construct, inner, ref=schema.get("ref"))
