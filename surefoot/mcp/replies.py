"""Converts the reply of an MCP tool to one JSON value."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pydantic_core import from_json

from surefoot.core.base import Json

if TYPE_CHECKING:
    from mcp import types

_REPLY, _VALUE = "_mcp_reply", "_mcp_value"


class ServerError(Exception):
    """A call failed after it was sent, so it may have changed something."""


@dataclass(frozen=True)
class Reply:
    value: Json = None
    """The value with any secrets still in it, so that conditions can test it. Hide them before returning it."""
    error: str | None = None
    """The tool's error message, if it reported a failure."""
    notice: str = ""  # Tells the model that the server has restarted, if it has.
    result: types.CallToolResult | None = None


def with_reply(value: Json, reply: dict[str, Json]) -> Json:
    """The value with its MCP result. An object's fields stay at the top, where the engine's rules read them."""
    if isinstance(value, str) and reply == {"content": [{"type": "text", "text": value}]}:
        return value
    return (value if isinstance(value, dict) else {_VALUE: value}) | {_REPLY: reply}


def original_reply(value: Json) -> Json:
    return value.get(_REPLY) if isinstance(value, dict) else None


def without_reply(value: Json) -> Json:
    """A hook gets the same result whether or not the write went through the gateway."""
    if original_reply(value) is None:
        return value
    return value.get(_VALUE, {name: item for name, item in value.items() if name != _REPLY})


def value_of(result: types.CallToolResult, schema: dict[str, Json] | None) -> Json:
    """The structured value if there is one, and otherwise the content: one block as itself, several as a list."""
    value = result.structured_content
    if value is None or (result.is_error and result.content):
        blocks = [_block(block) for block in result.content]
        return blocks if len(blocks) > 1 else next(iter(blocks), None)
    if _wrapped(value, schema or {}):
        value = value["result"]
    # Text blocks only repeat the structured value, so they are left out.
    if others := [_block(block) for block in result.content if block.type != "text"]:
        return (value if isinstance(value, dict) else {"result": value}) | {"_content": others}
    return value


def _wrapped(value: Json, schema: dict[str, Json]) -> bool:
    """Python servers put a string, a number or a list under "result"."""
    return isinstance(value, dict) and list(value) == list(schema.get("properties", ())) == ["result"]


def _block(block: types.ContentBlock) -> Json:
    if block.type == "text":
        with contextlib.suppress(ValueError):
            if block.text.lstrip().startswith(("{", "[")):
                return from_json(block.text, allow_inf_nan=False)
        return block.text
    if block.type == "image" or block.type == "audio":
        return f"[{block.type}, {block.mime_type}, {_size(block.data)} bytes: not shown]"
    if block.type == "resource_link":
        return f"[link to {block.name}: {block.uri}]"
    resource = block.resource
    if hasattr(resource, "text"):
        return {"uri": str(resource.uri), "text": resource.text}
    return f"[resource {resource.uri}, {resource.mime_type or 'binary'}, {_size(resource.blob)} bytes: not shown]"


def _size(encoded: str) -> int:
    return len(encoded.rstrip("=")) * 3 // 4
