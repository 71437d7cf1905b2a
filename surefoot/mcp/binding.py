"""Builds a Surefoot `Tool` from one tool of an MCP server, and from the tools that are configured as its hooks."""

from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any, cast

from surefoot.authoring.context import ToolContext
from surefoot.authoring.conversions import convert
from surefoot.authoring.outcomes import NOT_HAPPENED, ToolError
from surefoot.authoring.schema_signatures import InvalidArguments, SchemaSignature
from surefoot.authoring.tools import Options, Tool
from surefoot.core.base import Arguments, Json, compact_json, truncate
from surefoot.core.sources import with_tools_renamed
from surefoot.mcp.checks import Keys, fixed_for, hook_calls
from surefoot.mcp.replies import Reply, ServerError, with_reply
from surefoot.mcp.settings import (
    HookCall,
    Policy,
    Reconcile,
    Retries,
    ServerSettings,
    ToolSettings,
    Undo,
    Verify,
    caps_from,
)
from surefoot.mcp.templates import MissingValue, holds, mentions, references, render

if TYPE_CHECKING:
    from surefoot.mcp.connection import Connection


class Binding:
    def __init__(
        self, name: str, server: ServerSettings, connection: "Connection | None", signatures: dict[str, SchemaSignature]
    ) -> None:
        """With no connection the tool cannot be called, but building it still validates its options."""
        self._name = name
        self._server = server
        self._settings = server.tools.get(name, ToolSettings())
        self._connection = connection
        self._signatures = signatures

    def tool(
        self, signature: SchemaSignature, names: Mapping[str, str], *, keep_replies: bool = False
    ) -> Tool[..., Any]:
        settings = self._settings
        options = settings.given(Policy) | {"name": names[self._name], "once_for": settings.once_for}
        options["requires"] = [names.get(name, name) for name in settings.requires or ()]
        options["cap"] = caps_from(settings.cap)
        if self._connection is None:
            options.pop("sources", None)  # The tool's arguments are not known until its server has started.
        elif settings.sources:
            sources = {name: [each] if isinstance(each, str) else each for name, each in settings.sources.items()}
            options["sources"] = with_tools_renamed(sources, names)
        if once := settings.once:
            options["once"] = lambda arguments: [arguments.get(name) for name in once]
        tool = Tool(self._call_keeping_reply if keep_replies else self._call, cast(Options, options), signature)
        for part in ("check", "preview", "verify", "reconcile", "undo"):
            if callable(function := getattr(settings, part)) and self._connection:
                getattr(tool, part)(function)
        for keys, hook in hook_calls(settings):
            timing, function = hook.given(Retries), self._hook_function(keys, hook)
            if isinstance(hook, Undo):
                undo = tool.undo(idempotent=hook.idempotent, **timing)(function)
            else:
                (undo.reconcile if keys[0] == "undo" else getattr(tool, str(keys[0])))(**timing)(function)
        return tool

    async def _call(self, arguments: Arguments, ctx: ToolContext) -> Json:
        reply, value = await self._send(arguments, ctx)
        return {"notice": reply.notice, "result": value} if reply.notice else value

    async def _call_keeping_reply(self, arguments: Arguments, ctx: ToolContext) -> Json:
        reply, value = await self._send(arguments, ctx)
        assert reply.result
        parts = {"content", "structured_content"}
        kept = self._hidden(reply.result.model_dump(mode="json", by_alias=True, exclude_none=True, include=parts))
        if reply.notice:
            kept["content"].append({"type": "text", "text": reply.notice})
        return with_reply(value, kept)

    async def _send(self, arguments: Arguments, ctx: ToolContext) -> tuple[Reply, Json]:
        assert self._connection
        writes = self._settings.effect != "read"
        if self._settings.arguments:
            fixed = render(self._settings.arguments, {"key": ctx.idempotency_key})
            arguments = self._validated(self._name, arguments | fixed)
        reply = await self._connection.call(self._name, arguments, ctx, writes=writes, hook=False)
        return reply, self._value(self._name, reply, writes)

    def _value(self, tool: str, reply: Reply, writes: bool) -> Json:
        if reply.error is None:
            return self._hidden(reply.value)
        errors = self._server.tools.get(tool, ToolSettings()).errors
        named = (kind for text, kind in errors.items() if text != "*" and mentions(reply.error, text))
        kind = next(named, errors.get("*"))
        message = f"{reply.notice} The tool reported an error: {reply.error}".lstrip()
        # Servers report every exception this way, even one in the middle of a write, so a write's outcome is unknown.
        raise ServerError(message) if writes and kind is None else ToolError(message, kind or "refused")

    def _hook_function(self, keys: Keys, hook: HookCall) -> Callable[..., Awaitable[Json]]:
        async def with_result(arguments: Arguments, result: Json, ctx: ToolContext) -> Json:
            known = {"key": ctx.idempotency_key, "result": result}
            known["arguments"] = arguments | render(fixed_for(keys, self._settings), known)
            return await self._call_hook(hook, known, ctx)

        async def without(arguments: Arguments, ctx: ToolContext) -> Json:
            return await with_result(arguments, None, ctx)

        # Take `result` only if it is used: if a hook takes it and it was lost, the engine asks a person for it.
        needed = any(path[0] == "result" for path in references(hook.model_dump(exclude={"tool", "reconcile"})))
        return with_result if needed else without

    async def _call_hook(self, hook: HookCall, known: dict[str, Json], ctx: ToolContext) -> Json:
        assert self._connection
        target, writes = self._signatures[hook.tool], isinstance(hook, Undo)
        shared = {name: value for name, value in known["arguments"].items() if name in target.names}
        try:
            fixed = render(self._server.tools.get(hook.tool, ToolSettings()).arguments, known)
            given = shared if hook.arguments is None else render(hook.arguments, known)
            arguments = self._validated(hook.tool, fixed | given)
        except MissingValue as error:
            raise ToolError(f"{error}, so {hook.tool} was not called.", "refused") from None
        reply = await self._connection.call(hook.tool, arguments, ctx, writes=writes, hook=True)
        if isinstance(hook, Undo):
            return self._value(hook.tool, reply, writes)
        shown = truncate(reply.error or compact_json(self._hidden(reply.value)), 500)
        if isinstance(hook, Verify):
            if holds(hook.expect, reply.value, reply.error, known):
                return True
            raise ToolError(f"{hook.tool} did not give what was expected: {shown}")
        assert isinstance(hook, Reconcile)
        happened = holds(hook.happened, reply.value, reply.error, known)
        if happened == bool(hook.not_happened and holds(hook.not_happened, reply.value, reply.error, known)):
            raise ToolError(f"The reply of {hook.tool} does not settle it: {shown}")
        return (self._hidden(render(hook.result, known | {"reply": reply.value})) or True) if happened else NOT_HAPPENED

    def _hidden(self, value: Json) -> Json:
        assert self._connection
        return self._connection.secrets.value(value)

    def _validated(self, tool: str, arguments: Arguments) -> Arguments:
        assert self._connection
        schema = self._signatures[tool].parameters
        try:
            accepted = self._signatures[tool].complete(convert(arguments, [schema], schema))
            return {name: accepted[name] for name in arguments}
        except InvalidArguments as error:
            raise ToolError(self._connection.secrets.message(f"{tool} was not called. {error}."), "refused") from None
