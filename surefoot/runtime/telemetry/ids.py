"""Trace and span ids, derived from the run's id. Every worker computes the same ids, so none is stored or sent."""

import copy
import hashlib
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context


def trace_id(namespace: str, run: str) -> int:
    return _number(16, namespace, run)


def span_id(*names: str) -> int:
    return _number(8, "span", *names)


def _number(size: int, *names: str) -> int:
    return int.from_bytes(hashlib.sha256("\n".join(names).encode(errors="replace")).digest()[:size]) or 1


class _FixedIds:
    def __init__(self, ids: trace.SpanContext) -> None:
        self._ids = ids

    def generate_trace_id(self) -> int:
        return self._ids.trace_id

    def generate_span_id(self) -> int:
        return self._ids.span_id

    def is_trace_id_random(self) -> bool:
        return False


def start_as(
    tracer: trace.Tracer, ids: trace.SpanContext, parent: trace.SpanContext | None, name: str, **options: Any
) -> trace.Span:
    """Start a span with the ids that its children already use. OpenTelemetry's SDK allows that; its API does not."""
    if hasattr(tracer, "id_generator"):
        tracer = copy.copy(tracer)
        vars(tracer)["id_generator"] = _FixedIds(ids)
    else:
        parent = parent or ids  # The span stays in the run's trace, but as a sibling of its children.
    return tracer.start_span(name, under(parent), **options)


def under(parent: trace.SpanContext | None) -> Context:
    return trace.set_span_in_context(trace.NonRecordingSpan(parent), Context()) if parent else Context()
