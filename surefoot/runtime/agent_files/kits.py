"""Toolkits in an agent file. A toolkit's keys are the keyword arguments of its function."""

import inspect
from pathlib import Path
from typing import Any, get_type_hints

import docstring_parser
from pydantic import TypeAdapter

from surefoot import toolkits
from surefoot.authoring.tools import Tool
from surefoot.core.base import Json, compact_json
from surefoot.mcp.settings import Seconds

TOOLKITS = ("commands", "email", "files", "http", "sql")
_SQLITE = "sqlite:///"


def toolkit_schema(name: str) -> dict[str, Json]:
    """One mapping of options, or a list of them."""
    factory = getattr(toolkits, name)
    parameters = inspect.signature(factory).parameters
    described = {item.arg_name: item.description for item in docstring_parser.parse(factory.__doc__).params}
    fields = {
        option: _without_formats(schema) | ({"description": described[option]} if option in described else {})
        for option, schema in _schemas(factory).items()
    }
    required = [option for option, parameter in parameters.items() if parameter.default is parameter.empty]
    one = {"type": "object", "properties": fields, "required": required, "additionalProperties": False}
    return {"anyOf": [one, {"type": "array", "items": one}]} if "prefix" in parameters else one


def make_toolkit(name: str, options: dict[str, Json], folder: Path) -> list[Tool[..., Any]]:
    factory = getattr(toolkits, name)
    paths = {option for option, schema in _schemas(factory).items() if "'format': 'path'" in repr(schema)}
    options = {option: _from(folder, value) if option in paths else value for option, value in options.items()}
    if name == "commands" and isinstance(programs := options["programs"], dict):
        options["programs"] = {program: _program(folder, settings) for program, settings in programs.items()}
    tools: list[Tool[..., Any]] = factory(**options)
    return tools


def _schemas(factory: Any) -> dict[str, dict[str, Json]]:
    hints = get_type_hints(factory)
    return {
        option: TypeAdapter(Seconds if option == "timeout" else hints[option]).json_schema()
        for option in inspect.signature(factory).parameters
    }


def _without_formats(schema: Json) -> Json:
    if isinstance(schema, list):
        plain = [_without_formats(item) for item in schema]
        return [item for index, item in enumerate(plain) if item not in plain[:index]]
    if isinstance(schema, dict):
        return {key: _without_formats(item) for key, item in schema.items() if key != "format"}
    return schema


def _program(folder: Path, settings: dict[str, Json]) -> dict[str, Json]:
    """Turns a command's words into strings, and resolves a program with a slash against the file's folder."""
    if not (isinstance(command := settings.get("command"), list) and command):
        return settings
    first, *rest = [compact_json(word) if isinstance(word, int | float) else word for word in command]
    return settings | {"command": [_from(folder, first) if "/" in str(first) else first, *rest]}


def _from(folder: Path, value: Json) -> Json:
    if isinstance(value, list):
        return [_from(folder, item) for item in value]
    if isinstance(value, dict):
        return {key: _from(folder, item) for key, item in value.items()}
    if not isinstance(value, str) or not value:
        return value
    if value.startswith(_SQLITE):
        return _SQLITE + _from(folder, value.removeprefix(_SQLITE))
    return value if "://" in value else str(folder / Path(value).expanduser())
