"""Validates JSON against a pydantic type, but refuses the lax coercions that could change what a model meant."""

import contextlib
import functools
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import ErrorDetails, InitErrorDetails, PydanticCustomError

from surefoot.activities.values.core_schemas import parts, relaxed
from surefoot.activities.values.field_paths import unset_generated
from surefoot.authoring.conversions import convert, mismatches
from surefoot.core.base import Json, compact_json
from surefoot.core.model_inputs import without_generated_lists


def parse(adapter: TypeAdapter[Any], value: Json, *, by_name: bool = False) -> Any:
    """Validate under the type's own config. Raises ValidationError."""
    plain = without_generated_lists(value)
    parsed = adapter.validate_json(compact_json(plain), by_name=by_name or _has_path_alias(adapter) or None)
    if plain != value:
        unset_generated(parsed, value)
    return parsed


def parse_again(adapter: TypeAdapter[Any], value: Json, *, by_name: bool = False) -> Any:
    """Rebuild a value that was valid once. A rule such as "must be in the future" must not block an undo later."""
    try:
        return parse(adapter, value, by_name=by_name)
    except Exception:
        return rebuild(adapter, value, run_validators=True)


def rebuild(adapter: TypeAdapter[Any], value: Json, *, run_validators: bool, by_alias: bool = True) -> Any:
    """Build the types with no checks. Raises ValidationError if the value has another shape altogether."""
    text = compact_json(without_generated_lists(value))
    validator = relaxed(adapter, run_validators=run_validators)
    parsed = validator.validate_json(text, strict=False, by_name=True, by_alias=by_alias)
    unset_generated(parsed, value)
    return parsed


def parse_new(adapter: TypeAdapter[Any], schema: dict[str, Json], value: Json) -> tuple[Json, Any]:
    """Validate what a model or an approver wrote. Returns the JSON that was valid, and the object made from it."""
    converted = convert(value, [schema], schema)
    if compact_json(converted) != compact_json(value):
        # The user's validators get the value as it was written, if they can take it.
        with contextlib.suppress(Exception):
            if not lax_coercions(adapter, value):
                return value, parse(adapter, value)
    coercions = lax_coercions(adapter, converted)
    try:
        parsed = parse(adapter, converted)
    except ValidationError as error:
        if not coercions:
            raise
        places = {coercion["loc"] for coercion in coercions}
        coercions += [each for each in error.errors() if each["loc"] not in places]
    if coercions:
        raise ValidationError.from_exception_data("arguments", [_as_error(each) for each in coercions])
    return converted, parsed


def lax_coercions(adapter: TypeAdapter[Any], value: Json) -> list[ErrorDetails]:
    """Errors for what lax mode would hide: unknown fields, and values such as true for an int.

    A field or a value that an alias or a validator accepts is not an error.
    """
    value, schema = without_generated_lists(value), _lax_aware_schema(adapter)
    suspects = list(mismatches(convert(value, [schema], schema), [schema], schema))
    if suspects:
        try:
            adapter.validate_json(compact_json(value), strict=True, extra="forbid")
        except ValidationError as error:
            # Strict mode also refuses valid input, such as a date that has passed through a `before` validator.
            return [each for each in error.errors() if any(_is_about(each, *suspect) for suspect in suspects)]
    return []


def _is_about(error: ErrorDetails, key: str | None, value: Json) -> bool:
    is_extra = error["type"] in ("extra_forbidden", "unexpected_keyword_argument")
    if is_extra or key is not None:
        return is_extra and error["loc"][-1] == key
    return type(error["input"]) is type(value) and bool(error["input"] == value) and error["type"] != "missing"


def _as_error(error: ErrorDetails) -> InitErrorDetails:
    return {"type": PydanticCustomError(error["type"], error["msg"]), "loc": error["loc"], "input": error["input"]}


class _LaxAwareSchema(GenerateJsonSchema):
    """A JSON Schema that also shows where the author chose `extra="ignore"` or `strict=False`."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default", "skipped-discriminator"}

    def generate_inner(self, schema: Any) -> dict[str, Any]:
        result, config = super().generate_inner(schema), schema.get("config", {})
        target = self.resolve_ref_schema(result) if config else result
        if config.get("extra_fields_behavior") == "ignore":
            target["additionalProperties"] = True
        if config.get("strict") is False:
            target["properties"] = {key: {} for key in target.get("properties", ())}
        return {} if schema.get("strict") is False and schema["type"] in ("int", "float", "bool") else result


@functools.lru_cache(maxsize=1024)
def _lax_aware_schema(adapter: TypeAdapter[Any]) -> dict[str, Json]:
    return adapter.json_schema(schema_generator=_LaxAwareSchema)


@functools.lru_cache(maxsize=1024)
def _has_path_alias(adapter: TypeAdapter[Any]) -> bool:
    """A JSON Schema cannot show an `AliasPath`. It shows the field's name instead, so that name must be accepted."""
    aliases = [part.get("validation_alias") for part in parts(adapter.core_schema)]
    choices = [alias if isinstance(alias[0], list) else [alias] for alias in aliases if isinstance(alias, list)]
    return any(all(len(path) > 1 for path in paths) for paths in choices)
