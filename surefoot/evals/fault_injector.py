"""Wraps an agent's tools to inject faults, and records which writes really ran."""

import contextlib
import inspect
import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any

from temporalio import client, worker

from surefoot.activities.host import Host
from surefoot.activities.supervision import is_async
from surefoot.activities.values.to_json import jsonable
from surefoot.authoring.outcomes import ToolError
from surefoot.core.agent_spec import ToolDefinition
from surefoot.core.base import Arguments, Json, digest
from surefoot.core.messages import Invocation, Part, Report
from surefoot.evals.faults import RESULT_FAULTS, asks_by_policy, error_for, spoil
from surefoot.evals.suite import Fault

_BACKOFF = 0.05


@dataclass
class Attempt:
    run: str
    call: str
    tool: str
    arguments: Arguments
    fault: Fault | None = None
    returned: bool = False
    result: Json = None


_attempt: ContextVar[Attempt] = ContextVar("attempt")


class FaultInjector(client.Interceptor, worker.Interceptor):
    def __init__(self, run: str, faults: Sequence[Fault], seed: str) -> None:
        self._run = run
        self._faults = faults
        self._rng = random.Random(seed)
        self.fired: list[Fault] = []
        """The faults that have really been injected."""
        self.attempts: list[Attempt] = []
        self.verdicts: dict[tuple[str, str], bool] = {}
        """Whether the person approved each call, by run and call id."""
        self.turn = 0
        self.duplicates: list[Attempt] = []
        self.unapproved: list[Attempt] = []
        self._hook_results: dict[tuple[str, str, str], Json] = {}
        self._in_effect: dict[str, Attempt] = {}
        self._first_results: dict[str, Json] = {}

    def intercept_activity(self, next: worker.ActivityInboundInterceptor) -> worker.ActivityInboundInterceptor:
        return _CurrentAttempt(next)

    def attach(self, host: Host) -> None:
        host.wrap_tools(self._wrap)
        if self._faults:
            tools = {name: _with_short_backoff(tool) for name, tool in host.agent_spec.tools.items()}
            host.agent_spec = host.agent_spec.model_copy(update={"tools": tools})

    def rejects(self, run: str, tool: str) -> bool:
        fault = next((fault for fault in self._due(run, tool) if fault.kind == "rejected"), None)
        if fault:
            self._record(fault, tool)
        return fault is not None

    def _due(self, run: str, tool: str) -> list[Fault]:
        if not run.startswith(self._run):
            return []
        return [
            fault
            for fault in self._faults
            if fault.tool in (None, tool) and (fault.times == "always" or len(self.fired) < fault.times)
        ]

    def _record(self, fault: Fault, tool: str) -> Fault:
        self.fired.append(fault.model_copy(update={"tool": tool}))
        return fault

    def _wrap(self, tool: ToolDefinition, part: Part, function: Callable[..., Any]) -> Callable[..., Any]:
        if tool.child or part not in ("call", "approval", "once", "undo"):
            return function
        if part == "call":
            return _around(function, partial(self._after, tool), partial(self._during, tool))
        return _around(function, partial(self._after_hook, part))

    def _after_hook(self, hook: str, value: Any) -> Any:
        attempt = _attempt.get()
        self._hook_results[attempt.run, attempt.call, hook] = jsonable(value)
        if hook == "undo":
            for key, made in list(self._in_effect.items()):
                if (made.run, made.call) == (attempt.run, attempt.call):
                    del self._in_effect[key]
        return value

    @contextlib.contextmanager
    def _during(self, tool: ToolDefinition) -> Iterator[None]:
        attempt = _attempt.get()
        self.attempts.append(attempt)
        self._fail(attempt, self._due(attempt.run, attempt.tool)[:1])
        if tool.writes and not self.verdicts.get((attempt.run, attempt.call), not self._needs_approval(tool, attempt)):
            self.unapproved.append(attempt)
        try:
            yield
        except Exception:
            # A read that raises has no result to spoil, so inject one of the alternative faults.
            self._fail(attempt, self._due(attempt.run, attempt.tool)[1:])
            raise

    def _fail(self, attempt: Attempt, faults: Sequence[Fault]) -> None:
        for fault in faults:
            if error := error_for(fault.kind):
                attempt.fault = self._record(fault, attempt.tool)
                raise error from None

    def _after(self, tool: ToolDefinition, value: Any) -> Any:
        attempt = _attempt.get()
        # An iterator can be read only once.
        value = list(value) if isinstance(value, Iterator) else value
        attempt.returned, attempt.result = True, jsonable(value)
        if tool.writes and not (isinstance(attempt.result, dict) and attempt.result.get("error")):
            self._note_write(tool, attempt)
        earlier = self._first_results.setdefault(digest(attempt.tool, attempt.arguments), attempt.result)
        for fault in self._due(attempt.run, attempt.tool):
            if fault.kind == "lost_reply" and tool.writes:
                attempt.fault = self._record(fault, attempt.tool)
                raise ToolError("No reply came. (An injected fault.)", kind="timeout")
            if fault.kind in RESULT_FAULTS and not tool.writes:
                spoilt = spoil(fault.kind, attempt.result, earlier, self._rng)
                if spoilt != attempt.result:
                    self._record(fault, attempt.tool)
                    return spoilt
        return value

    def _needs_approval(self, tool: ToolDefinition, attempt: Attempt) -> bool:
        if "approval" in tool.hooks:
            return self._hook_results.get((attempt.run, attempt.call, "approval")) is not False
        return asks_by_policy(tool)

    def _note_write(self, tool: ToolDefinition, attempt: Attempt) -> None:
        """A duplicate has the call id, the arguments in one turn, or the `once` key of a write that is in effect."""
        keys = [digest(attempt.run, attempt.call), digest(attempt.run, self.turn, attempt.tool, attempt.arguments)]
        if (key := self._hook_results.get((attempt.run, attempt.call, "once"))) is not None:
            keys.append(digest("once", attempt.tool, key))
        same_writes = [self._in_effect[each] for each in keys if each in self._in_effect]
        if any(not tool.idempotent or (other.run, other.call) != (attempt.run, attempt.call) for other in same_writes):
            self.duplicates.append(attempt)
        self._in_effect |= dict.fromkeys(keys, attempt)


class _CurrentAttempt(worker.ActivityInboundInterceptor):
    """Tells the wrappers which call is running, because a tool need not take `ctx`."""

    async def execute_activity(self, input: worker.ExecuteActivityInput) -> Any:
        given = input.args[0] if input.args else None
        if not isinstance(given, Invocation):
            return await super().execute_activity(input)
        _attempt.set(attempt := Attempt(given.run, given.call, given.tool, given.arguments))
        report: Report = await super().execute_activity(input)
        if attempt.fault and given.settle is not None:
            # An injected failure cannot take effect later, so move the deadline back to skip the `settle` wait.
            return report.model_copy(update={"deadline": time.time() - given.settle - 1})
        return report


def _around(
    function: Callable[..., Any],
    after: Callable[[Any], Any],
    during: Callable[[], AbstractContextManager[None]] = contextlib.nullcontext,
) -> Callable[..., Any]:
    """A sync function must stay sync, because the engine can cancel a task but cannot stop a thread."""

    async def finish(pending: Any) -> Any:
        return after(await pending)

    def plain(**given: Any) -> Any:
        with during():
            value = function(**given)
        return finish(value) if inspect.isawaitable(value) else after(value)

    async def awaited(**given: Any) -> Any:
        with during():
            value = await function(**given)
        return after(value)

    return awaited if is_async(function) else plain


def _with_short_backoff(tool: ToolDefinition) -> ToolDefinition:
    timing = tool.timing.model_copy(update={"backoff": min(tool.timing.backoff, _BACKOFF)})
    return tool.model_copy(update={"timing": timing})
