"""A run as one trace, by OpenTelemetry's GenAI conventions. Spans hold names, ids, codes and counts, and no text.

No span stays open in a workflow, because the worker may stop before the workflow ends. A span that covers a wait is
created when the wait ends.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from temporalio import activity, workflow

from surefoot.core import entries as e
from surefoot.core.base import truncate
from surefoot.core.messages import Invocation
from surefoot.core.names import run_of
from surefoot.core.state import Call, State
from surefoot.models.providers import PROVIDERS, THROUGH_PYDANTIC_AI
from surefoot.runtime.telemetry import ids
from surefoot.runtime.telemetry.observing import Attempt, RunFacts, tool_of


class Spans:
    def __init__(self, provider: trace.TracerProvider, agent: str) -> None:
        self._tracer = provider.get_tracer("surefoot")
        self._agent = agent

    @contextlib.contextmanager
    def tool(self, part: str, invocation: Invocation, attempt: Attempt) -> Iterator[None]:
        attributes = _of_tool(invocation.tool, invocation.call, invocation.step, executes=part == "call")
        name = f"{'execute_tool' if part == 'call' else part} {invocation.tool}"
        with self._attempt_span(name, trace.SpanKind.INTERNAL, attributes, attempt):
            yield

    @contextlib.contextmanager
    def model(self, purpose: str, attempt: Attempt) -> Iterator[None]:
        attributes = {"gen_ai.operation.name": "chat", "surefoot.purpose": purpose, **_of_model(attempt.model)}
        with self._attempt_span(
            f"chat {attributes['gen_ai.request.model']}", trace.SpanKind.CLIENT, attributes, attempt
        ) as span:
            yield
            span.set_attributes(attributes := _of_model(attempt.model))
            span.update_name(f"chat {attributes['gen_ai.request.model']}")
            if usage := attempt.usage:
                span.set_attribute("gen_ai.usage.input_tokens", usage.input_tokens)
                span.set_attribute("gen_ai.usage.output_tokens", usage.output_tokens)
                span.set_attribute("gen_ai.usage.cache_read.input_tokens", usage.cached_tokens)
                span.set_attributes(
                    _not_none({"surefoot.usd": usage.usd, "surefoot.estimated": usage.estimated or None})
                )

    def entry(self, facts: RunFacts, state: State, entry: e.Entry) -> None:
        match entry:
            case e.Closed():
                self._closed(facts, state, entry)
            case e.Answered():
                ask = facts.asks[entry.ask]
                about = _of_call(state, state.calls[ask.call]) if ask.call in state.calls else {}
                attributes = {"surefoot.ask.id": ask.id, "surefoot.ask.verdict": entry.verdict, **about}
                self._finished_span(f"ask {ask.kind}", ask.opened_at, entry, attributes)
            case e.ChildEnded():
                self._child_ended(facts, state, entry)
            case e.Failed() if state.calls[entry.call].started_at is None:
                self._error_span("execute_tool", state, entry.call, entry, entry.failure.code)
            case e.OutcomeUnknown():
                # If the worker died, this span is the only record of the attempt in the trace.
                self._error_span("unknown_effect", state, entry.call, entry, entry.failure.code)
            case e.Validated(what="result", call=str(call), problem=str()):
                self._error_span("validate_result", state, call, entry, "bad_result")

    @contextlib.contextmanager
    def _attempt_span(
        self, name: str, kind: trace.SpanKind, attributes: dict[str, Any], attempt: Attempt
    ) -> Iterator[trace.Span]:
        info = activity.info()
        workflow_id = info.workflow_id or ""
        span = self._tracer.start_span(
            name,
            ids.under(self._ids(info.namespace, workflow_id)),
            kind,
            self._common(workflow_id) | attributes | {"surefoot.attempt": info.attempt},
        )
        try:
            # Do not record exceptions, because their messages and stacks can hold secrets.
            with trace.use_span(span, record_exception=False, set_status_on_exception=False):
                yield span
        finally:
            if attempt.code and not attempt.error:
                span.set_attribute("surefoot.outcome", attempt.code)
            if attempt.started:
                _end(span, attempt.error)

    def _closed(self, facts: RunFacts, state: State, entry: e.Closed) -> None:
        info, outcome = workflow.info(), state.outcome
        assert outcome is not None
        reopened, parent = info.workflow_id != state.run, state.request.parent
        attributes = {
            "gen_ai.operation.name": "invoke_agent",
            **(_of_model(state.accepted_spec.model) if state.accepted_spec else {}),
            "surefoot.status": outcome.status,
            "surefoot.stop_reason": outcome.reason,
            "surefoot.steps": state.spent.steps,
            "surefoot.tokens": state.spent.tokens,
            "surefoot.usd": state.spent.usd,
        }
        span = ids.start_as(
            self._tracer,
            self._ids(info.namespace, info.workflow_id),
            self._ids(info.namespace, state.run) if reopened else None,
            f"invoke_agent {self._agent}",
            attributes=self._common(info.workflow_id) | _not_none(attributes),
            links=[trace.Link(self._ids(info.namespace, parent.workflow, state.run))] if parent else [],
            start_time=_nanoseconds(info.workflow_start_time.timestamp() if reopened else state.started_at),
        )
        _end(span, (outcome.reason or "error") if outcome.status == "failed" and facts.worked else None, entry.at)

    def _child_ended(self, facts: RunFacts, state: State, entry: e.ChildEnded) -> None:
        """The span of a call to a sub-agent. It links to the child's own trace, because a batch can have thousands."""
        info, call = workflow.info(), state.calls[entry.call]
        span = ids.start_as(
            self._tracer,
            self._ids(info.namespace, info.workflow_id, entry.run),
            self._ids(info.namespace, info.workflow_id),
            f"execute_tool {call.tool}",
            attributes=self._common(info.workflow_id) | _of_call(state, call, executes=True),
            links=[trace.Link(self._ids(info.namespace, entry.run))],
            start_time=_nanoseconds(facts.child_started_at.get(entry.run, entry.at)),
        )
        _end(span, None if entry.status == "ok" else "child_stopped", entry.at)

    def _error_span(self, what: str, state: State, call: str, entry: e.Entry, error: str) -> None:
        attributes = _of_call(state, state.calls[call], executes=what == "execute_tool")
        self._finished_span(f"{what} {attributes['gen_ai.tool.name']}", entry.at, entry, attributes, error)

    def _finished_span(
        self, name: str, start: float, end: e.Entry, attributes: dict[str, Any], error: str | None = None
    ) -> None:
        info = workflow.info()
        span = self._tracer.start_span(
            name,
            ids.under(self._ids(info.namespace, info.workflow_id)),
            attributes=self._common(info.workflow_id) | attributes,
            start_time=_nanoseconds(start),
        )
        _end(span, error, end.at)

    def _ids(self, namespace: str, workflow_id: str, child: str = "") -> trace.SpanContext:
        """The context of a workflow's `invoke_agent` span or, with `child`, of the span of its call to that child."""
        trace_id = ids.trace_id(namespace, run_of(workflow_id))
        # The root span is created last, so ask the sampler about it now. A ratio sampler uses only the trace id.
        sampler = getattr(self._tracer, "sampler", None)
        name = f"invoke_agent {self._agent}"
        sampled = sampler is None or sampler.should_sample(Context(), trace_id, name).decision.is_sampled()
        flags = trace.TraceFlags(trace.TraceFlags.SAMPLED if sampled else trace.TraceFlags.DEFAULT)
        return trace.SpanContext(trace_id, ids.span_id(workflow_id, child), is_remote=False, trace_flags=flags)

    def _common(self, workflow_id: str) -> dict[str, Any]:
        return {"gen_ai.agent.name": self._agent, "gen_ai.conversation.id": run_of(workflow_id)}


def _of_model(spec: str) -> dict[str, Any]:
    prefix, _, name = spec.partition(":")
    is_known = prefix in PROVIDERS or prefix in THROUGH_PYDANTIC_AI
    provider, name = (prefix.removesuffix("-chat"), name) if is_known and name else ("custom", spec)
    return {"gen_ai.provider.name": provider, "gen_ai.request.model": truncate(name, 200)}


def _of_call(state: State, call: Call, *, executes: bool = False) -> dict[str, Any]:
    return _of_tool(tool_of(state, call), call.id, call.step, executes=executes)


def _of_tool(tool: str, call: str, step: int, *, executes: bool) -> dict[str, Any]:
    operation = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.type": "function"} if executes else {}
    return {"gen_ai.tool.name": tool, "gen_ai.tool.call.id": call, "surefoot.step": step, **operation}


def _not_none(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None}


def _end(span: trace.Span, error: str | None, at: float | None = None) -> None:
    if error:
        span.set_attribute("error.type", error)
        span.set_status(trace.StatusCode.ERROR)
    span.end(None if at is None else _nanoseconds(at))


def _nanoseconds(seconds: float) -> int:
    return int(seconds * 1e9)
