"""`Server`: an MCP server as an entry of `Agent(tools=[...])`."""

import asyncio
import contextlib
import functools
import importlib
import os
import re
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import structlog
from pydantic import ValidationError

from surefoot.authoring.schema_signatures import SchemaSignature
from surefoot.authoring.tools import Tool
from surefoot.authoring.toolset import DeferredTools
from surefoot.core.base import Json, sanitize_text, truncate
from surefoot.core.errors import DefinitionError, SurefootError
from surefoot.environment import extras
from surefoot.mcp.binding import Binding
from surefoot.mcp.checks import Keys, SettingError, check_against, check_settings, hook_calls, nearest
from surefoot.mcp.hiding import Secrets
from surefoot.mcp.settings import ServerSettings, ToolSettings, first_problem

if TYPE_CHECKING:
    from surefoot.mcp.connection import Connection

log = structlog.get_logger("surefoot")

_NAME = re.compile(r"\w[\w-]{0,31}")
_LONGEST_DESCRIPTION = 4000


class ListedSignature(SchemaSignature):
    listed: dict[str, Json]
    """The rest of what the server lists about the tool, which the gateway passes on."""


class Server:
    """An MCP server, which each worker starts or connects to. Its tools are writes that need approval unless `tools`
    says otherwise.

    Args:
        name: Used in errors, and put before the name of a tool that clashes with another.
        command: The program and its arguments, for a server on stdio. "python" is the Python that runs the worker.
        env: The command's environment, beyond HOME, PATH and a few more.
        cwd: The folder that the command runs in.
        url: The address of a server on streamable HTTP.
        headers: Sent with each request to it.
        tools: Settings for each tool, such as {"get_order": {"effect": "read"}}.
        only: Offer the model only these tools. Hooks can still use the others.
        start_timeout: For starting or connecting, and listing the tools.
        stateless: The server keeps nothing between calls, so a run need not be told that it restarted.
        secrets: Values to hide in all that the server says, beyond the `env` and `headers` that are named like secrets.
    """

    def __init__(
        self,
        name: str,
        *,
        command: Sequence[str | os.PathLike[str]] | None = None,
        env: Mapping[str, str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        url: str | None = None,
        headers: Mapping[str, str] | None = None,
        tools: Mapping[str, Mapping[str, Any]] | None = None,
        only: Sequence[str] | None = None,
        start_timeout: float = 60,
        stateless: bool = False,
        secrets: Sequence[str] = (),
    ) -> None:
        self.name = name
        extras.require("mcp", "An MCP server")
        self._secrets = Secrets(ServerSettings(), secrets)
        if isinstance(command, list | tuple):
            command = [os.fspath(word) if isinstance(word, os.PathLike) else word for word in command]
        folder = str(Path(cwd or "").expanduser().absolute()) if cwd or command else None
        given: dict[str, Any] = {"command": command, "env": env, "cwd": folder, "url": url, "headers": headers}
        given |= {"tools": tools, "only": only, "start_timeout": start_timeout, "stateless": stateless}
        with self._at(()):
            if not isinstance(name, str) or not _NAME.fullmatch(name):
                raise SettingError((), "A server needs a name of up to 32 letters, digits, '_' or '-'.")
            try:
                settings = ServerSettings.model_validate({key: item for key, item in given.items() if item is not None})
            except ValidationError as error:
                raise SettingError(*first_problem(error, given)) from None
            self._settings, self._secrets = settings, Secrets(settings, secrets)
            check_settings(settings)
        for tool in settings.tools:
            with self._at(("tools", tool)):
                Binding(tool, settings, None, {}).tool(SchemaSignature("", "", {}), {tool: self._name_for(tool)})
        may_write = not only or any(self._of(tool).effect != "read" for tool in only)
        self.__surefoot_source__ = DeferredTools(
            name, may_write, self._open, functools.partial(self._open, keep_replies=True)
        )

    def __repr__(self) -> str:
        return f"<MCP server {self.name}>"

    @contextlib.asynccontextmanager
    async def _open(self, *, keep_replies: bool = False) -> AsyncIterator[list[Tool[..., Any]]]:
        """Start or connect to the server, and give its tools for the length of the block."""
        # The import takes a second. It runs in a thread, so that it does not block the other workers in this process.
        module = await asyncio.to_thread(importlib.import_module, "surefoot.mcp.connection")
        with self._secrets.out_of_logs():
            connection: Connection = module.Connection(self.name, self._settings, self._secrets)
            try:
                if problem := await connection.session.started():
                    verb = "did not start" if self._settings.command else "cannot be reached"
                    raise SurefootError(self._secrets.message(f"{self._place(())}: The server {verb}. {problem}"))
                yield self._tools(connection, keep_replies)
            finally:
                await connection.session.close()

    def _tools(self, connection: "Connection", keep_replies: bool) -> list[Tool[..., Any]]:
        settings, listed = self._settings, connection.session.tools
        named: dict[Keys, str] = {("only", index): name for index, name in enumerate(settings.only or ())}
        for name, tool in settings.tools.items():
            named |= {("tools", name): name} | {("tools", name, *keys): use.tool for keys, use in hook_calls(tool)}
        signatures: dict[str, SchemaSignature] = {}
        for keys, name in named.items():
            with self._at(keys):
                if name not in listed:
                    raise SettingError(keys, f"The server has no tool {name!r}. {nearest(name, listed)}")
                signatures[name] = SchemaSignature(
                    f"Tool {name!r}", "", self._secrets.schema(listed[name].input_schema)
                )
        names = {name: self._name_for(name) for name in listed}
        tools = []
        for name in dict.fromkeys(settings.only or listed):
            try:
                with self._at(("tools", name)):
                    if name in settings.tools:
                        check_against(name, settings, signatures)
                    binding = Binding(name, settings, connection, signatures)
                    tools.append(binding.tool(self._shown(name, connection), names, keep_replies=keep_replies))
            except DefinitionError as error:
                if name in signatures:
                    raise
                log.warning("tool left out", server=self.name, reason=str(error))
        return tools

    def _shown(self, name: str, connection: "Connection") -> SchemaSignature:
        """The tool as the model sees it, without its fixed arguments."""
        listed, settings = connection.session.tools[name], self._of(name)
        schema, fixed = self._secrets.schema(listed.input_schema), settings.arguments
        if fixed:
            schema["properties"] = {key: part for key, part in schema.get("properties", {}).items() if key not in fixed}
            schema["required"] = [key for key in schema.get("required", ()) if key not in fixed]
        description = sanitize_text(settings.description or self._secrets.value(listed.description or "")).strip()
        signature = ListedSignature(f"Tool {name!r}", truncate(description, _LONGEST_DESCRIPTION), schema)
        rest = listed.model_dump(by_alias=True, exclude_none=True, include={"title", "annotations", "output_schema"})
        signature.listed = self._secrets.value(rest)
        return signature

    def _of(self, tool: str) -> ToolSettings:
        return self._settings.tools.get(tool, ToolSettings())

    def _name_for(self, tool: str) -> str:
        return self._of(tool).name or re.sub(r"^\W|[^\w.-]", "_", tool)[:128]

    def _place(self, keys: Keys) -> str:
        return f"MCP server {self.name!r}" + (f", {'.'.join(map(str, keys))}" if keys else "")

    @contextlib.contextmanager
    def _at(self, keys: Keys) -> Iterator[None]:
        try:
            yield
        except DefinitionError as error:
            place = self._place(error.keys if isinstance(error, SettingError) else keys)
            raise DefinitionError(self._secrets.message(f"{place}: {error}")) from None
