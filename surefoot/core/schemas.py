"""JSON Schemas as models are shown them."""

from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode

from surefoot.core.base import Json


class _Untitled(GenerateJsonSchema):
    """Titles only repeat the names, and cost tokens in each request."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def schema_of(adapter: TypeAdapter[Any], mode: JsonSchemaMode = "validation") -> dict[str, Json]:
    schema = adapter.json_schema(schema_generator=_Untitled, mode=mode)
    for part in (schema, *schema.get("$defs", {}).values()):
        part.pop("title", None)
    return schema
