"""A worker's connection to one MCP server. It replaces a lost session, and classifies the failures of calls."""

import asyncio
import contextlib
import time

import httpx2
from mcp import types
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from surefoot.authoring.context import ToolContext
from surefoot.authoring.outcomes import ToolError
from surefoot.core.base import Arguments
from surefoot.mcp.hiding import Secrets
from surefoot.mcp.replies import Reply, ServerError, value_of
from surefoot.mcp.session import RequestRejected, Session, describe
from surefoot.mcp.settings import ServerSettings
from surefoot.mcp.templates import as_text

_REMEMBERED_RUNS = 10_000


class Connection:
    def __init__(self, name: str, settings: ServerSettings, secrets: Secrets) -> None:
        self._name = name
        self._owner = f"The MCP server {name!r}"
        self._settings = settings
        self.secrets = secrets
        self._session_of_run: dict[str, Session] = {}
        self.session = Session(name, settings, secrets)

    async def call(self, tool: str, arguments: Arguments, ctx: ToolContext, *, writes: bool, hook: bool) -> Reply:
        left = min(ctx.deadline.timestamp() - time.time(), 1e9)
        # Time out just before the engine does, so that the error can say whether the call was sent.
        until = asyncio.get_running_loop().time() + left - min(0.25, left / 10)
        for _ in range(2):
            session = await self._ready(until)
            if tool not in session.tools:
                raise ToolError(f"{self._owner} no longer has the tool {tool!r}.", "refused")
            notice = "" if hook else self._restart_notice(ctx.run, session)
            if notice and writes:
                del self._session_of_run[ctx.run]
                advice = "Set up again whatever this call depends on, if anything, and then repeat it."
                raise ToolError(f"{notice} This call was not sent.", "refused", advice=advice)
            try:
                result = await self._send(session, tool, arguments, ctx, until, writes)
            except SessionNotFoundError:
                session.retire()
                continue
            value = value_of(result, session.tools[tool].output_schema)
            if not hook:
                self._remember(ctx.run, session)
            if not result.is_error:
                return Reply(value, notice=notice, result=result)
            message = "It gave no reason." if value in (None, "") else as_text(value)
            return Reply(error=self.secrets.message(message), notice=notice)
        raise ToolError(f"{self._owner} keeps forgetting its session.", "unavailable")

    async def _ready(self, until: float) -> Session:
        try:
            async with asyncio.timeout_at(until):
                if self.session.may_be_stuck and self.session.usable:
                    await self.session.probe()
                if not (old := self.session).usable:
                    # Wait for the old process to exit. Otherwise it could finish a write after a reconcile has looked.
                    old.retire()
                    await asyncio.wait([old.task])
                    if self.session is old:
                        self.session = Session(self._name, self._settings, self.secrets)
                session = self.session
                problem = await session.started()
        except TimeoutError:
            problem = f"It was not ready in time.{self.session.stderr.tail()}"
        if problem:
            raise ToolError(self.secrets.message(f"{self._owner} cannot be reached. {problem}"), "unavailable")
        return session

    async def _send(
        self, session: Session, tool: str, arguments: Arguments, ctx: ToolContext, until: float, writes: bool
    ) -> types.CallToolResult:
        async def progress(progress: float, total: float | None, message: str | None) -> None:
            ctx.progress(self.secrets.message(message or f"{progress:g}" + (f" of {total:g}" if total else "")))

        try:
            with session.writing() if writes else contextlib.nullcontext():
                async with asyncio.timeout_at(until):
                    return await session.client.call_tool(tool, arguments, progress_callback=progress)
        except (TimeoutError, asyncio.CancelledError) as error:
            if writes and self._settings.command:
                # A server may ignore the cancellation, so end its process. The write then cannot take effect later.
                session.retire()
            if not isinstance(error, TimeoutError):
                raise
            session.may_be_stuck = bool(self._settings.command)
            raise ToolError(f"{self._owner} did not answer in time.{session.stderr.tail()}", "timeout") from None
        except SessionNotFoundError:
            raise
        except Exception as error:
            raise await self._classify(error, session, writes) from None

    async def _classify(self, error: Exception, session: Session, writes: bool) -> Exception:
        cause, message = error.__cause__, self.secrets.message(describe(error))
        if isinstance(cause, RequestRejected):
            return ToolError(f"{self._owner} answered {message}.", cause.kind, retry_after=cause.retry_after)
        # Only a POST that cannot connect proves that nothing was sent. A GET resumes the reply to a call that was sent.
        if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout) and cause.request.method == "POST":
            return ToolError(f"{self._owner} cannot be reached. {message}.", "unavailable")
        if isinstance(error, ConnectionClosedError):
            if self._settings.command:
                session.retire()
            return ServerError(f"{self._owner} was lost during the call. {message}.{await session.final_stderr()}")
        # No error code proves that a write changed nothing: servers also report an invalid result as "invalid params".
        if isinstance(error, MCPError) and error.code == types.INVALID_PARAMS and not writes:
            return ToolError(f"{message}.", "refused")
        return ServerError(f"{self._owner} failed. {message}.")

    def _restart_notice(self, run: str, session: Session) -> str:
        if self._settings.stateless or self._session_of_run.get(run, session) is session:
            return ""
        return f"{self._owner} has restarted since this run last used it. Whatever it held in memory is lost."

    def _remember(self, run: str, session: Session) -> None:
        self._session_of_run.pop(run, None)
        self._session_of_run[run] = session
        if len(self._session_of_run) > _REMEMBERED_RUNS:
            del self._session_of_run[next(iter(self._session_of_run))]
