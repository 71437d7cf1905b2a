"""One of a server's tools, and the tools that the user named as its hooks, made into a Surefoot tool."""

from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any, cast

from surefoot.authoring.context import ToolContext
from surefoot.authoring.conversions import convert
from surefoot.authoring.outcomes import NOT_HAPPENED, ToolError
from surefoot.authoring.schema_signatures import InvalidArguments, SchemaSignature
from surefoot.authoring.tools import Options, Tool
from surefoot.core.base import Arguments, Json, compact_json, truncate
from surefoot.mcp.checks import Keys, fixed_for, uses
from surefoot.mcp.mappings import Absent, holds, mentions, references, render
from surefoot.mcp.replies import ServerError
from surefoot.mcp.settings import Policy, Reconcile, Retries, ServerSettings, ToolSettings, Undo, Use, Verify

if TYPE_CHECKING:
    from surefoot.mcp.link import Link
    from surefoot.mcp.replies import Reply


class Binding:
    def __init__(
        self, name: str, server: ServerSettings, link: "Link | None", signatures: Mapping[str, SchemaSignature]
    ) -> None:
        """With no link, its tool serves only to have the options checked."""
        self._name = name
        self._server = server
        self._settings = server.tools.get(name, ToolSettings())
        self._link = link
        self._signatures = signatures

    def tool(self, signature: SchemaSignature, names: Mapping[str, str]) -> Tool[..., Any]:
        settings = self._settings
        options = settings.given(Policy) | {"name": names[self._name], "once_for": settings.once_for}
        options["requires"] = [names.get(name, name) for name in settings.requires or ()]
        if once := settings.once:
            options["once"] = lambda arguments: [arguments.get(name) for name in once]
        tool = Tool(self._call, cast(Options, options), signature)
        for part in ("check", "verify", "reconcile", "undo"):
            if callable(function := getattr(settings, part)) and self._link:
                getattr(tool, part)(function)
        for keys, use in uses(settings):
            timing = use.given(Retries)
            if isinstance(use, Undo):
                undo = tool.undo(idempotent=use.idempotent, **timing)(self._hook(keys, use))
            else:
                (undo.reconcile if keys[0] == "undo" else getattr(tool, str(keys[0])))(**timing)(self._hook(keys, use))
        return tool

    async def _call(self, arguments: Arguments, ctx: ToolContext) -> Json:
        assert self._link
        writes = self._settings.effect != "read"
        if self._settings.arguments:
            fixed = render(self._settings.arguments, {"key": ctx.idempotency_key})
            arguments = self._accepted(self._name, arguments | fixed)
        reply = await self._link.call(self._name, arguments, ctx, writes=writes, hook=False)
        value = self._value(self._name, reply, writes)
        return {"notice": reply.notice, "result": value} if reply.notice else value

    def _value(self, tool: str, reply: "Reply", writes: bool) -> Json:
        if reply.error is None:
            return self._hidden(reply.value)
        errors = self._server.tools.get(tool, ToolSettings()).errors
        named = (kind for text, kind in errors.items() if text != "*" and mentions(reply.error, text))
        kind = next(named, errors.get("*"))
        message = f"{reply.notice} The tool reported an error: {reply.error}".lstrip()
        # Servers report any exception this way, even one raised halfway through a write.
        raise ServerError(message) if writes and kind is None else ToolError(message, kind or "refused")

    def _hook(self, keys: Keys, use: Use) -> Callable[..., Awaitable[Json]]:
        async def with_result(arguments: Arguments, result: Json, ctx: ToolContext) -> Json:
            known = {"key": ctx.idempotency_key, "result": result}
            known["arguments"] = arguments | render(fixed_for(keys, self._settings), known)
            return await self._use(use, known, ctx)

        async def without(arguments: Arguments, ctx: ToolContext) -> Json:
            return await with_result(arguments, None, ctx)

        # A hook that takes the result makes the engine ask a person for one that was lost.
        needed = any(path[0] == "result" for path in references(use.model_dump(exclude={"tool", "reconcile"})))
        return with_result if needed else without

    async def _use(self, use: Use, known: dict[str, Json], ctx: ToolContext) -> Json:
        assert self._link
        target, writes = self._signatures[use.tool], isinstance(use, Undo)
        shared = {name: value for name, value in known["arguments"].items() if name in target.names}
        try:
            fixed = render(self._server.tools.get(use.tool, ToolSettings()).arguments, known)
            given = shared if use.arguments is None else render(use.arguments, known)
            arguments = self._accepted(use.tool, fixed | given)
        except Absent as error:
            raise ToolError(f"{error}, so {use.tool} was not called.", "refused") from None
        reply = await self._link.call(use.tool, arguments, ctx, writes=writes, hook=True)
        if isinstance(use, Undo):
            return self._value(use.tool, reply, writes)
        shown = truncate(reply.error or compact_json(self._hidden(reply.value)), 500)
        if isinstance(use, Verify):
            if holds(use.expect, reply.value, reply.error, known):
                return True
            raise ToolError(f"{use.tool} did not give what was expected: {shown}")
        assert isinstance(use, Reconcile)
        happened = holds(use.happened, reply.value, reply.error, known)
        if happened == bool(use.not_happened and holds(use.not_happened, reply.value, reply.error, known)):
            raise ToolError(f"The reply of {use.tool} does not settle it: {shown}")
        return (self._hidden(render(use.result, known | {"reply": reply.value})) or True) if happened else NOT_HAPPENED

    def _hidden(self, value: Json) -> Json:
        assert self._link
        return self._link.secrets.value(value)

    def _accepted(self, tool: str, arguments: Arguments) -> Arguments:
        assert self._link
        schema = self._signatures[tool].parameters
        try:
            accepted = self._signatures[tool].complete(convert(arguments, [schema], schema))
            return {name: accepted[name] for name in arguments}
        except InvalidArguments as error:
            raise ToolError(self._link.secrets.message(f"{tool} was not called. {error}."), "refused") from None
