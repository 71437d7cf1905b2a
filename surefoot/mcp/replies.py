"""Converts the reply of an MCP tool to one JSON value."""

from __future__ import annotations

import base64
import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pydantic_core import from_json

from surefoot.core.base import Json
from surefoot.core.file_formats import problem_with
from surefoot.core.files import BASE64, File, as_text, with_content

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
    for part, key in _encoded_parts(reply):  # In this form, the worker moves the content to the store.
        part[key] = _file_content(part[key]) or part[key]
    return (value if isinstance(value, dict) else {_VALUE: value}) | {_REPLY: reply}


def original_reply(value: Json) -> Json:
    return value.get(_REPLY) if isinstance(value, dict) else None


def reply_with_files(reply: dict[str, Json], files: list[File]) -> Json:
    """The reply as its server sent it."""
    whole = with_content(reply, files)
    for part, key in _encoded_parts(whole):
        part[key] = part[key].removeprefix(BASE64)
    return whole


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
    if block.type == "image" and (content := _file_content(block.data)):
        return {"name": f"image.{block.mime_type.rpartition('/')[2]}", "data": content}
    if block.type == "image" or block.type == "audio":
        return f"[{block.type}, {block.mime_type}, {_size(block.data)} bytes: not shown]"
    if block.type == "resource_link":
        return f"[link to {block.name}: {block.uri}]"
    resource = block.resource
    if hasattr(resource, "text"):
        return {"uri": str(resource.uri), "text": resource.text}
    if content := _file_content(resource.blob):
        return {"name": str(resource.uri), "data": content}
    return f"[resource {resource.uri}, {resource.mime_type or 'binary'}, {_size(resource.blob)} bytes: not shown]"


def _file_content(encoded: str) -> str | None:
    """The content as a `File` has it in JSON, if it is an image or a PDF that can be attached."""
    with contextlib.suppress(ValueError):
        if not problem_with(data := base64.b64decode(encoded)):
            return as_text(data)
    return None


def _encoded_parts(reply: dict[str, Json]) -> Iterator[tuple[dict[str, Json], str]]:
    """Each object of the reply that may hold a file in base64, with the key that holds it."""
    for block in reply["content"]:
        if block["type"] == "image":
            yield block, "data"
        elif block["type"] == "resource" and "blob" in block["resource"]:
            yield block["resource"], "blob"


def _size(encoded: str) -> int:
    return len(encoded.rstrip("=")) * 3 // 4
