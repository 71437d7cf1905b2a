"""Turns one server's entry, in any client's spelling, into the arguments of `Server`. Unknown keys are the client's."""

import os
import re
import shlex
import shutil
from pathlib import Path
from typing import Any

from surefoot.core.base import Json, as_object, compact_json
from surefoot.core.errors import SurefootError

# ${NAME}, ${NAME:-default}, ${env:NAME}, {env:NAME}, and the editors' own, such as ${workspaceFolder}.
_VARIABLE = re.compile(r"(?:\$\{(?:env:)?|\{env:)([^}]+?)(?::-([^}]*))?\}")
_GATEWAY = re.compile(r"\bsurefoot\b.*\sgateway(\s|$)|starter\.py\s+gateway(\s|$)")
_KINDS: dict[type, str] = {dict: "an object", list: "a list", str: "a string"}
_OWN_SETTINGS = {"tools", "only", "start_timeout", "stateless", "trust_read_only"}


def is_disabled(entry: Json) -> bool:
    return as_object(entry).get("disabled") in (True, "true") or as_object(entry).get("enabled") in (False, "false")


def is_gateway(settings: dict[str, Any], port: int | None) -> bool:
    if "command" in settings:
        return bool(_GATEWAY.search(" ".join(settings["command"])))
    own = {f"{host}:{port}" for host in ("localhost", "127.0.0.1", "0.0.0.0", "[::1]")}
    return settings["url"].partition("://")[2].partition("/")[0] in own


def settings_of(entry: Json, file: Path) -> dict[str, Any]:
    entry = as_object(entry)
    if isinstance(nested := entry.get("command"), dict):  # Zed
        entry = entry | nested | {"command": nested.get("path")}
    own: dict[str, Any] = _typed(entry, dict, "surefoot")
    for key in own.keys() - _OWN_SETTINGS:
        raise SurefootError(f"There is no setting surefoot.{key}. Choose from: {', '.join(sorted(_OWN_SETTINGS))}.")
    variables = _Variables(file)
    if entry.get("command"):
        settings = _process(entry, variables)
    elif url := _typed(entry, str, "url", "httpUrl", "serverUrl"):
        if "sse" in (entry.get("type"), entry.get("transport"), entry.get("transportType")):
            raise SurefootError("The old SSE transport is not supported. Give the server's streamable HTTP address.")
        settings = {"url": variables.fill(url), "headers": variables.fill_each(_typed(entry, dict, "headers"))}
    else:
        raise SurefootError("It has neither a command nor a url. Add one.")
    hidden, shown = _typed(entry, list, "disabledTools", "excludeTools"), _typed(entry, list, "includeTools")
    return settings | {"secrets": variables.values, "without": hidden, "only": shown or None} | own


def _process(entry: dict[str, Json], variables: "_Variables") -> dict[str, Any]:
    if entry.get("envFile"):
        raise SurefootError("envFile is not supported. Put its variables under env.")
    command, arguments = entry["command"], _typed(entry, list, "args")
    if isinstance(command, str) and not arguments and not shutil.which(variables.fill(command)):
        try:
            command = shlex.split(command) or command  # Cursor takes a whole command line.
        except ValueError as error:
            raise SurefootError(f"The command cannot be read: {error}. Put its arguments under args.") from None
    words = [variables.fill(word) for word in (*(command if isinstance(command, list) else [command]), *arguments)]
    env = variables.fill_each(_typed(entry, dict, "env", "environment"))
    # To `Server`, "python" is Surefoot's own Python. To the client that wrote this file, it is the one on PATH.
    if words[0] in ("python", "python3"):
        words[0] = shutil.which(words[0], path=env.get("PATH")) or words[0]
    folder = _typed(entry, str, "cwd")
    return {"command": words, "env": env} | ({"cwd": variables.fill(folder)} if folder else {})


def _typed(entry: dict[str, Json], kind: type, *keys: str) -> Any:
    """The value of the first of these keys that has one, or else an empty value."""
    key = next((key for key in keys if entry.get(key)), None)
    if key and not isinstance(entry[key], kind):
        raise SurefootError(f"Its {key} must be {_KINDS[kind]}.")
    return entry[key] if key else kind()


class _Variables:
    def __init__(self, file: Path) -> None:
        workspace = file.parent.parent if file.parent.name.startswith(".") else file.parent
        if workspace == Path.home():  # The file is for all projects.
            workspace = Path.cwd()
        self._editors = {"workspaceFolder": str(workspace), "workspaceFolderBasename": workspace.name}
        self._editors |= {"userHome": str(Path.home()), "pathSeparator": os.sep, "/": os.sep}
        self.values: list[str] = []
        """What the environment gave, except paths. These values are hidden as secrets."""

    def fill(self, value: Json) -> str:
        return _VARIABLE.sub(self._value, value) if isinstance(value, str) else compact_json(value)

    def fill_each(self, values: dict[str, Json]) -> dict[str, str]:
        return {name: self.fill(value) for name, value in values.items() if value is not None}

    def _value(self, match: re.Match[str]) -> str:
        name, default = match.groups()
        if name in self._editors:
            return self._editors[name]
        if not name.isidentifier():
            raise SurefootError(f"Only the client can fill in {match[0]}. Use an environment variable, as ${{NAME}}.")
        if value := os.environ.get(name):
            if not os.path.exists(value.partition(os.pathsep)[0]):  # noqa: PTH110 - Unlike Path.exists, it never raises.
                self.values.append(value)
            return value
        if default is None and value is None:
            raise SurefootError(f"The variable {name} is not set. Set it under env in the gateway's own entry.")
        return default or ""
