"""Builds an `Agent` from the data of an agent file."""

import contextlib
import inspect
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, cast

from pydantic import ValidationError

from surefoot.authoring.agent import Agent
from surefoot.authoring.guard import Guard
from surefoot.authoring.policy import Budget, Policy
from surefoot.authoring.tools import Options, Tool
from surefoot.authoring.toolset import ToolSource
from surefoot.core.base import Json
from surefoot.core.errors import SurefootError
from surefoot.mcp.checks import Keys
from surefoot.mcp.server import Server
from surefoot.mcp.settings import caps_from, first_problem
from surefoot.runtime.agent_files.document import Document
from surefoot.runtime.agent_files.form import AgentFile, reading_schema
from surefoot.runtime.agent_files.kits import make_toolkit, toolkit_schema
from surefoot.runtime.agent_files.syntax import Source

Importer = Callable[[Path, str], Any]
"""Imports MODULE:NAME, looking first in the given folder."""


class Files:
    """Reads each agent file once, so that a sub-agent which two agents share is one `Agent`."""

    def __init__(self, importer: Importer) -> None:
        self.importer = importer
        self.reading: list[Path] = []
        self._agents: dict[Path, Agent] = {}

    def agent(self, shown: str) -> Agent:
        path = Path(os.path.realpath(Path(shown).expanduser()))
        if path not in self._agents:
            self.reading.append(path)
            document = Document(Source(path, shown), reading_schema(), toolkit_schema)
            self._agents[path] = _Builder(self, document, path.parent).agent()
            self.reading.pop()
        return self._agents[path]


class _DeclaredServer(Server):
    """An MCP server from an agent file. Its errors name the line, even if they occur only when a worker starts."""

    def __init__(self, document: Document, name: str, settings: dict[str, Any]) -> None:
        self._document = document
        super().__init__(name, **settings, secrets=document.secrets(("mcp", name)))

    def _place(self, keys: Keys) -> str:
        return self._document.place(("mcp", self.name, *keys))


class _Builder:
    def __init__(self, files: Files, document: Document, folder: Path) -> None:
        self._files = files
        self._document = document
        self._folder = folder

    def agent(self) -> Agent:
        options = dict(self._document.data)
        try:
            AgentFile.model_validate(options)
        except ValidationError as error:
            raise self._document.error(*first_problem(error, options)) from None
        tools = [
            *(tool for index, item in enumerate(options.pop("tools", ())) for tool in self._tools(index, item)),
            *(tool for name, item in options.pop("toolkits", {}).items() for tool in self._toolkit(name, item)),
            *(self._child(index, item) for index, item in enumerate(options.pop("agents", ()))),
            *(self._server(name, item) for name, item in options.pop("mcp", {}).items()),
        ]
        for key, value in options.items():
            with self._at((key,)):
                options[key] = self._option(key, value)
        kind = Guard if options.pop("guard", False) else Agent
        for key in options.keys() - inspect.signature(kind).parameters.keys():
            remedy = "A guard has no model, so remove it." if kind is Guard else "Add `guard: true`, or remove it."
            raise self._document.error((key,), f"{key} is not an option of this {kind.__name__.lower()}. {remedy}")
        # `Agent` checks all its options at once. Adding them one at a time shows which line an error belongs to.
        given: dict[str, Any] = {}
        options["tools"] = tools
        for key in dict.fromkeys(["name", "rules", "tools", "context", *options]):
            if key in options:
                given[key] = options[key]
                with self._at((key,)):
                    agent = kind(**given)
        return agent

    def _option(self, key: str, value: Json) -> Any:
        if key in ("input", "output", "lifespan", "rules"):
            return self._import(value)
        if key in ("context", "validators"):
            return [self._import(each) for each in value]
        kind = {"budget": Budget, "decide": Policy, "validate": Policy}.get(key)
        if key == "cap":
            return caps_from(value)
        return kind(**value) if kind else value

    def _tools(self, index: int, item: Json) -> list[Any]:
        options = {"use": item} if isinstance(item, str) else dict(item)
        with self._at(("tools", index)):
            found = self._import(reference := options.pop("use"))
            if not isinstance(found, Tool | Agent | ToolSource | list | tuple):
                return [Tool(found, cast(Options, options | {"cap": caps_from(options.get("cap"))}))]
            if options:
                raise SurefootError(f"{reference} has its options in Python. Set them there, and list it by name.")
        return list(found) if isinstance(found, list | tuple) else [found]

    def _toolkit(self, name: str, item: Json) -> Iterator[Tool[..., Any]]:
        for index, options in enumerate(item if isinstance(item, list) else [item]):
            with self._at(("toolkits", name, index)):
                tools = make_toolkit(name, options, self._folder)
            yield from tools

    def _child(self, index: int, item: Json) -> Tool[..., Any]:
        keys = ("agents", index)
        options: dict[str, Any] = {"file": item} if isinstance(item, str) else dict(item)
        path = self._folder / Path(options.pop("file")).expanduser()
        if not os.path.isfile(path):  # noqa: PTH113 - Unlike Path.is_file, this never raises.
            raise self._document.error(keys, f"There is no file {path}.")
        if path.resolve() in self._files.reading:
            raise self._document.error(keys, f"{path.name} would be its own sub-agent. Break the circle.")
        agent = self._files.agent(str(path))
        with self._at(keys):
            if batch := dict(options.pop("for_each", {})):
                for key in options.keys() & {"description", "writes"}:
                    raise SurefootError(f"{key} does not go with for_each. Remove it.")
                return agent.for_each(self._import(batch.pop("items")), **batch, **options)
            return agent.as_tool(**options)

    def _server(self, name: str, settings: dict[str, Json]) -> Server:
        for tool, options in settings.get("tools", {}).items():
            for hook in options.keys() & {"check", "preview", "verify", "reconcile", "undo"}:
                if isinstance(options[hook], str) and re.fullmatch(r"\S+:\w+", options[hook]):
                    with self._at(("mcp", name, "tools", tool, hook)):
                        options[hook] = self._import(options[hook])
        if "command" in settings:
            settings["cwd"] = self._folder / Path(settings.get("cwd", "")).expanduser()
        return _DeclaredServer(self._document, name, settings)

    def _import(self, reference: str) -> Any:
        return self._files.importer(self._folder, reference)

    @contextlib.contextmanager
    def _at(self, keys: Keys) -> Iterator[None]:
        try:
            yield
        except SurefootError as error:
            raise self._document.error(keys, str(error)) from None
