"""Stands between the engine and the tools' functions. It injects the faults, and notes what really ran."""

import contextlib
import copy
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
from surefoot.authoring.tools import Tool
from surefoot.core.agent_spec import ToolDefinition
from surefoot.core.base import Arguments, Json, digest
from surefoot.core.messages import Invocation, Report
from surefoot.evals.faults import SPOILERS, error_for, spoil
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


class Witness(client.Interceptor, worker.Interceptor):
    def __init__(self, run: str, faults: Sequence[Fault], seed: str) -> None:
        self._run = run
        self._faults = faults
        self._chance = random.Random(seed)
        self.landed: list[Fault] = []
        self.attempts: list[Attempt] = []
        self.verdicts: dict[tuple[str, str], bool] = {}
        """What the person said of each call, by run and call."""
        self.turn = 0
        self.duplicates: list[Attempt] = []
        self.unapproved: list[Attempt] = []
        self._said: dict[tuple[str, str, str], Json] = {}
        self._standing: dict[str, Attempt] = {}
        self._first_results: dict[str, Json] = {}

    def intercept_activity(self, next: worker.ActivityInboundInterceptor) -> worker.ActivityInboundInterceptor:
        return _Naming(next)

    def attach(self, host: Host) -> None:
        """The host's agent must be a copy: its registry is replaced."""
        host.agent._registry = {name: self._wrapped(tool) for name, tool in host.agent._registry.items()}
        if self._faults:
            cards = {name: _hurried(card) for name, card in host.agent_spec.tools.items()}
            host.agent_spec = host.agent_spec.model_copy(update={"cards": cards})

    def rejects(self, run: str, tool: str) -> bool:
        fault = next((fault for fault in self._due(run, tool) if fault.kind == "rejected"), None)
        if fault:
            self._land(fault, tool)
        return fault is not None

    def _due(self, run: str, tool: str) -> list[Fault]:
        if not run.startswith(self._run):
            return []
        return [
            fault
            for fault in self._faults
            if fault.tool in (None, tool) and (fault.times == "always" or len(self.landed) < fault.times)
        ]

    def _land(self, fault: Fault, tool: str) -> Fault:
        self.landed.append(fault.model_copy(update={"tool": tool}))
        return fault

    def _wrapped(self, tool: Tool[..., Any]) -> Tool[..., Any]:
        card, made = tool._card(), copy.copy(tool)
        if card.child:
            return tool
        made.__wrapped__ = _around(tool.__wrapped__, partial(self._after, card), partial(self._during, card))
        made._hooks = {name: copy.copy(hook) for name, hook in tool._hooks.items()}
        for name in made._hooks.keys() & {"approval", "once", "undo"}:
            hook = made._hooks[name]
            hook.function = _around(hook.function, self._listener(name))
        return made

    def _listener(self, hook: str) -> Callable[[Any], Any]:
        def listen(value: Any) -> Any:
            now = _attempt.get()
            self._said[now.run, now.call, hook] = jsonable(value)
            if hook == "undo":
                for mark, made in list(self._standing.items()):
                    if (made.run, made.call) == (now.run, now.call):
                        del self._standing[mark]
            return value

        return listen

    @contextlib.contextmanager
    def _during(self, card: ToolDefinition) -> Iterator[None]:
        now = _attempt.get()
        self.attempts.append(now)
        self._fail(now, self._due(now.run, now.tool)[:1])
        if card.writes and not self.verdicts.get((now.run, now.call), not self._needs_approval(card, now)):
            self.unapproved.append(now)
        try:
            yield
        except Exception:
            # A read that raises leaves no result to spoil, so one of the plan's other faults lands instead.
            self._fail(now, self._due(now.run, now.tool)[1:])
            raise

    def _fail(self, now: Attempt, faults: Sequence[Fault]) -> None:
        for fault in faults:
            if error := error_for(fault.kind):
                now.fault = self._land(fault, now.tool)
                raise error from None

    def _after(self, card: ToolDefinition, value: Any) -> Any:
        now = _attempt.get()
        # An iterator can be read only once.
        value = list(value) if isinstance(value, Iterator) else value
        now.returned, now.result = True, jsonable(value)
        if card.writes and not (isinstance(now.result, dict) and now.result.get("error")):
            self._count(card, now)
        earlier = self._first_results.setdefault(digest(now.tool, now.arguments), now.result)
        for fault in self._due(now.run, now.tool):
            if fault.kind == "lost_reply" and card.writes:
                now.fault = self._land(fault, now.tool)
                raise ToolError("No reply came. (An injected fault.)", kind="timeout")
            if fault.kind in SPOILERS and not card.writes:
                spoilt = spoil(fault.kind, now.result, earlier, self._chance)
                if spoilt != now.result:
                    self._land(fault, now.tool)
                    return spoilt
        return value

    def _needs_approval(self, card: ToolDefinition, now: Attempt) -> bool:
        if "approval" in card.hooks:
            return self._said.get((now.run, now.call, "approval")) is not False
        return card.risk != "low" if card.approval is None else card.approval

    def _count(self, card: ToolDefinition, now: Attempt) -> None:
        marks = [digest(now.run, now.call), digest(now.run, self.turn, now.tool, now.arguments)]
        if (key := self._said.get((now.run, now.call, "once"))) is not None:
            marks.append(digest("once", now.tool, key))
        twins = [self._standing[mark] for mark in marks if mark in self._standing]
        if any(not card.idempotent or (twin.run, twin.call) != (now.run, now.call) for twin in twins):
            self.duplicates.append(now)
        self._standing |= dict.fromkeys(marks, now)


class _Naming(worker.ActivityInboundInterceptor):
    """Tells the wrappers which call they serve, since a tool need not take `ctx`."""

    async def execute_activity(self, input: worker.ExecuteActivityInput) -> Any:
        given = input.args[0] if input.args else None
        if not isinstance(given, Invocation):
            return await super().execute_activity(input)
        _attempt.set(attempt := Attempt(given.run, given.call, given.tool, given.arguments))
        report: Report = await super().execute_activity(input)
        if attempt.fault and given.settle is not None:
            # An injected failure cannot land late, so there is no deadline to wait out.
            return report.model_copy(update={"deadline": time.time() - given.settle - 1})
        return report


def _around(
    function: Callable[..., Any],
    after: Callable[[Any], Any],
    during: Callable[[], AbstractContextManager[None]] = contextlib.nullcontext,
) -> Callable[..., Any]:
    """Sync stays sync, because the engine treats a thread that it cannot stop differently from a task."""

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


def _hurried(card: ToolDefinition) -> ToolDefinition:
    timing = card.timing.model_copy(update={"backoff": min(card.timing.backoff, _BACKOFF)})
    return card.model_copy(update={"timing": timing})
