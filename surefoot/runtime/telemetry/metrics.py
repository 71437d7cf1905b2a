"""A worker's counters and histograms, in prometheus_client's default registry. Every label has a bounded set."""

import contextlib
import time
from collections.abc import Iterator

from prometheus_client import Counter, Histogram

from surefoot.core import entries as e
from surefoot.core.agent_spec import AgentSpec
from surefoot.core.messages import Invocation
from surefoot.core.state import State
from surefoot.runtime.telemetry.observing import Attempt, RunFacts, tool_of

MAX_MODELS = 20
_WORK = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)
_WAITS = (10, 60, 300, 900, 3600, 4 * 3600, 86400, 3 * 86400, 7 * 86400)


def _counter(name: str, description: str, *labels: str) -> Counter:
    return Counter(f"surefoot_{name}_total", description, ["agent", *labels])


def _histogram(name: str, description: str, buckets: tuple[float, ...], *labels: str) -> Histogram:
    return Histogram(f"surefoot_{name}_seconds", description, ["agent", *labels], buckets=buckets)


_ENDED = _counter("runs_ended", "Runs that ended. A run that is continued counts again.", "status")
_CALLS = _counter("tool_calls", "Calls that ended, with or without a result.", "tool")
_TOOL_ERRORS = _counter(
    "tool_errors", "Calls that failed after any retries, or were refused or rejected.", "tool", "code"
)
_UNKNOWN = _counter(
    "effects_became_unknown", "Writes and undos whose outcome became unknown, even if a hook then found it out.", "tool"
)
_UNDOS_FAILED = _counter("undos_failed", "Undos that failed.", "tool")
_TOKENS = _counter(
    "model_tokens", "Tokens. `type` is input or output. The input includes cached tokens.", "model", "type"
)
_COST = _counter("model_cost_usd", "The cost of the replies whose price is known.", "model")
_UNPRICED = _counter("model_unpriced_replies", "Replies whose price is not known.", "model")
_MODEL_ERRORS = _counter("model_errors", "Attempts that gave no reply.", "model", "code")
_MODEL_TIME = _histogram("model_duration", "The time of each attempt to get a reply.", _WORK, "model")
_TOOL_TIME = _histogram(
    "tool_duration", "The time of each attempt. `part` is call, or the name of a hook.", _WORK, "tool", "part"
)
_ASK_TIME = _histogram(
    "ask_wait", "How long each ask was open. It is counted when the ask ends.", _WAITS, "kind", "verdict"
)


class Metrics:
    def __init__(self, agent_spec: AgentSpec) -> None:
        self._agent = agent = agent_spec.agent
        self._models = {agent_spec.model, agent_spec.small_model, agent_spec.fallback_model} - {None}
        # Start these series at 0. Prometheus sees no increase in a series that starts at 1, and the first event
        # matters.
        for status in ("ok", "stopped", "failed"):
            _ENDED.labels(agent, status)
        for tool in agent_spec.tools.values():
            if tool.writes:
                _UNKNOWN.labels(agent, tool.name)
                _UNDOS_FAILED.labels(agent, tool.name)

    @contextlib.contextmanager
    def tool(self, part: str, invocation: Invocation, attempt: Attempt) -> Iterator[None]:
        began = time.monotonic()
        try:
            yield
        finally:
            if attempt.started:
                _TOOL_TIME.labels(self._agent, invocation.tool, part).observe(time.monotonic() - began)

    @contextlib.contextmanager
    def model(self, purpose: str, attempt: Attempt) -> Iterator[None]:
        began = time.monotonic()
        try:
            yield
        finally:
            if attempt.started:
                self._model_attempt(attempt, time.monotonic() - began)

    def entry(self, facts: RunFacts, state: State, entry: e.Entry) -> None:
        agent = self._agent
        match entry:
            case e.Closed() if facts.worked and state.outcome:
                _ENDED.labels(agent, state.outcome.status).inc()
            case e.Answered():
                ask = facts.asks[entry.ask]
                _ASK_TIME.labels(agent, ask.kind, entry.verdict).observe(entry.at - ask.opened_at)
            case e.Returned() | e.Failed():
                tool = tool_of(state, state.calls[entry.call])
                _CALLS.labels(agent, tool).inc()
                if isinstance(entry, e.Failed):
                    _TOOL_ERRORS.labels(agent, tool, entry.failure.code).inc()
            case e.OutcomeUnknown() if entry.call not in facts.unknown:
                _UNKNOWN.labels(agent, state.calls[entry.call].tool).inc()
            case e.UndoFailed():
                _UNDOS_FAILED.labels(agent, state.calls[entry.call].tool).inc()

    def _model_attempt(self, attempt: Attempt, seconds: float) -> None:
        # A caller can name any model. To bound the labels, a model gets its own label only once it has replied.
        if attempt.usage and len(self._models) < MAX_MODELS:
            self._models.add(attempt.model)
        labels = self._agent, attempt.model if attempt.model in self._models else "(other)"
        _MODEL_TIME.labels(*labels).observe(seconds)
        if attempt.error:
            _MODEL_ERRORS.labels(*labels, attempt.error).inc()
        if usage := attempt.usage:
            # A counter raises on a negative amount, and these numbers come from the model's server.
            _TOKENS.labels(*labels, "input").inc(max(usage.input_tokens, 0))
            _TOKENS.labels(*labels, "output").inc(max(usage.output_tokens, 0))
            if usage.usd is None:
                _UNPRICED.labels(*labels).inc()
            else:
                _COST.labels(*labels).inc(max(usage.usd, 0))
