"""Generates JSON Schemas for models to read, and lists the keywords that hold subschemas."""

from typing import Any, TypeAlias

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode

from surefoot.core.base import Json

Schema: TypeAlias = dict[str, Json]

ONE_SCHEMA = ("items", "additionalProperties", "contains", "not", "if", "then", "else")
LIST_OF_SCHEMAS = ("anyOf", "oneOf", "allOf", "prefixItems")
SCHEMAS_BY_NAME = ("properties", "patternProperties", "$defs", "dependentSchemas")


class _Untitled(GenerateJsonSchema):
    """Titles only repeat the names, and cost tokens in each request."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def schema_of(adapter: TypeAdapter[Any], mode: JsonSchemaMode = "validation") -> dict[str, Json]:
    schema = adapter.json_schema(schema_generator=_Untitled, mode=mode)
    for part in (schema, *schema.get("$defs", {}).values()):
        part.pop("title", None)
    return schema


def without(schema: Schema, *keywords: str) -> Schema:
    return {keyword: value for keyword, value in schema.items() if keyword not in keywords}
