"""Reads the JSON file in which a desktop client or a coding agent lists its MCP servers."""

import json
import os
import re
from pathlib import Path

import json5
import structlog

from surefoot.authoring.guard import Guard
from surefoot.core.base import Json, as_object, digest, value_at
from surefoot.core.errors import DefinitionError, SurefootError
from surefoot.environment import user_files
from surefoot.gateway import client_entries
from surefoot.gateway.client_servers import ClientServer, left_out

GUARDED = "guardedServers"
"""The client does not know this key, so it reaches the servers under it only through the gateway."""
INSIDE = "_SUREFOOT_INSIDE_GATEWAY"
"""Set for each server that a gateway starts. It stops a loop that goes through a script, which no entry shows."""

_LISTS = ("mcpServers", "servers", "context_servers", "mcp")
_UNGUARDED = f'The client can also call the servers beside this entry directly. Move them under "{GUARDED}".'
_MAX_BYTES = 20_000_000

log = structlog.get_logger("surefoot")


def guard_from(shown: str, port: int | None) -> Guard:
    if os.environ.get(INSIDE):
        raise DefinitionError("A gateway started this gateway, which could go on for ever. Remove its entry.")
    path = Path(os.path.realpath(Path(shown).expanduser()))
    servers: dict[str, ClientServer] = {}
    problems, uses_this_folder = [], False
    for key, entry in _entries(_read(path, shown), shown).items():
        name = re.sub(r"[^\w-]+", "_", key).strip("_-")[:32] or "server"
        try:
            if client_entries.is_disabled(entry):
                continue
            settings = client_entries.settings_of(entry, path)
            if client_entries.is_gateway(settings, port):
                log.warning("gateway skipped", server=key, note=_UNGUARDED)
                continue
            if name in servers:
                raise SurefootError(f"Another server is also called {name!r}. Rename one.")
            if "command" in settings:
                settings["env"] = settings.get("env", {}) | {INSIDE: "1"}
                uses_this_folder |= "cwd" not in settings
            servers[name] = ClientServer(name, **settings)
        except SurefootError as error:
            problems.append(f"{key}: {error}")
            left_out(key, error)
    if not servers:
        cause = " ".join(problems) or "Each one is disabled, or is the gateway itself. Add or enable one."
        raise DefinitionError(f"{shown} has no server that the gateway can use. {cause}")
    # Gateways with one name share their work. Many files are called mcp.json, and a server may act on its folder.
    place = digest(str(path), str(Path.cwd()) if uses_this_folder else "")[:8]
    stem = re.sub(r"[^A-Za-z0-9]+", "-", path.stem).strip("-")[:30] or "mcp"
    return Guard(f"{stem}-{place}", tools=servers.values())


def _read(path: Path, shown: str) -> Json:
    try:
        text = user_files.decode(user_files.read(path, _MAX_BYTES), if_not_unicode="utf-8").text
    except OSError as error:
        raise DefinitionError(f"Cannot read {shown}: {error.strerror}. Give the file's whole path.") from None
    except user_files.TooLarge as error:
        raise DefinitionError(f"{shown} {error}. Copy its servers into a file of their own.") from None
    except user_files.NotText as error:
        raise DefinitionError(f"{shown}: {error} Save the file as UTF-8.") from None
    try:
        try:
            return json.loads(text)
        except ValueError:
            # Editors allow comments and trailing commas. json5 reads those, but is too slow for a large plain file.
            return json5.loads(text)
    except (ValueError, RecursionError) as error:
        raise DefinitionError(f"{shown} is not valid JSON: {str(error).replace('<string>:', 'line ')}.") from None


def _entries(data: Json, shown: str) -> dict[str, Json]:
    """By name. Claude Code also keeps servers for each project's folder."""
    places = [data, value_at(data, ["projects", str(Path.cwd())]), value_at(data, ["mcp"])]
    for key in (GUARDED, *_LISTS):
        lists = [as_object(value_at(place, [key])) for place in places]
        if found := {name: entry for entries in lists for name, entry in entries.items()}:
            return found
    example = '{"mcpServers": {"git": {"command": "mcp-server-git"}}}'
    raise DefinitionError(f"{shown} lists no MCP servers. List them by name, as in {example}.")
