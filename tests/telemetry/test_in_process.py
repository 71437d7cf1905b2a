"""A program with its own tracer provider and Prometheus registry; the fleet's gauges; the alerts; bad settings."""

import re
import socket
import sys
import uuid
from pathlib import Path

import pytest
import yaml
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ParentBasedTraceIdRatio
from prometheus_client import generate_latest

from surefoot import Agent, SurefootError, ToolError, tool
from surefoot.authoring.agent import spec_of
from surefoot.core.messages import WAIT_FOR_PERMIT
from surefoot.models import ModelError, Usage
from surefoot.runtime.telemetry import fleet
from surefoot.runtime.telemetry.endpoint import serving_metrics
from surefoot.runtime.telemetry.metrics import MAX_MODELS, Metrics
from surefoot.runtime.telemetry.observing import Attempt
from surefoot.runtime.telemetry.provider import tracer_provider
from surefoot.testing import ScriptedModel, call
from tests.engine.support import QUICKLY_SETTLED, Bank, raw, start, until
from tests.telemetry.collector import samples, total

ROOT = Path(__file__).parents[2]


@pytest.fixture
def own_provider(monkeypatch):
    def install(wrap=lambda provider: provider, **options):
        provider, exporter = TracerProvider(shutdown_on_exit=False, **options), InMemorySpanExporter()
        provider.add_span_processor(SimpleSpanProcessor(exporter))
        # `set_tracer_provider` works once in a process.
        monkeypatch.setattr(trace, "_TRACER_PROVIDER", wrap(provider))
        return exporter.get_finished_spans

    return install


def errors(spans):
    return [(span.name, span.attributes["error.type"]) for span in spans if not span.status.is_ok]


async def test_trouble_shows_in_spans_counters_and_gauges_and_the_alerts_and_manual_name_them(
    harness, own_provider, monkeypatch
):
    @tool(risk="low", idempotent=True, attempts=2, **QUICKLY_SETTLED)
    def wire() -> None:
        raise ConnectionError("The line dropped.")

    @tool(effect="read")
    def find() -> None:
        raise ToolError("None such.", kind="not_found")

    def refuse(packet):
        raise ModelError("No.", kind="fatal")

    spans, name = own_provider(), f"wires{uuid.uuid4().hex[:8]}"
    first = {"wire": call(wire), "find": call(find)}
    agent = Agent(name, tools=[wire, find], model=ScriptedModel(lambda packet: first[packet.goal], refuse))
    assert (await harness.run(agent, "find")).status == "failed"
    assert errors(spans()) == [
        ("execute_tool find", "not_found"),
        ("chat scripted", "fatal"),
        (f"invoke_agent {name}", "model_error"),
    ]
    doubtful = await harness.run(agent, "wire")
    assert errors(spans())[3:] == [("execute_tool wire", "error"), ("unknown_effect wire", "error")] * 2

    counters = generate_latest().decode()
    assert total(counters, "surefoot_effects_became_unknown_total", agent=name) == 1
    assert total(counters, "surefoot_runs_ended_total", agent=name, status="failed") == 1
    assert total(counters, "surefoot_model_errors_total", agent=name, code="fatal") == 1
    assert total(counters, "surefoot_model_unpriced_replies_total", agent=name) == 2

    monkeypatch.setattr(fleet, "FRESH_SECONDS", 0)
    gauges = await gauges_once(harness, "surefoot_unknown_effects", 1)
    assert total(gauges, "surefoot_runs", agent=name, status="needs_human") == 1
    assert (total(gauges, "surefoot_asks", kind="resolution"), total(gauges, "surefoot_asks")) == (1, 1)
    assert 0 < total(gauges, "surefoot_oldest_ask_age_seconds", kind="resolution") < 180
    assert total(gauges, "surefoot_workers", agent=name) == 1
    monkeypatch.setattr(fleet, "FRESH_SECONDS", 600)
    kept = await fleet.exposition(harness.client)
    await harness.resolve(doubtful, happened=True)
    assert await fleet.exposition(harness.client) == kept

    kinds = dict(re.findall(r"# TYPE (surefoot_\w+) (\w+)", counters + gauges))
    exported = {metric for metric in kinds if not metric.endswith("_created")}
    assert set(re.findall(r"`(surefoot_\w+)`", (ROOT / "docs/reference/metrics.md").read_text())) == exported
    labels = {sample.name: set(sample.labels) for sample in samples(counters + gauges)}
    for rule in yaml.safe_load((ROOT / "deploy/alerts.yml").read_text())["groups"][0]["rules"]:
        used = re.findall(r"by \(([\w, ]+)\) [\w(]+(?<=\()(surefoot_\w+)(?:\{(\w+))?", rule["expr"])
        assert len(used) == rule["expr"].count("surefoot_") > 0
        for grouped, metric, matched in used:
            assert metric.removesuffix("_count") in exported
            # The model here has no price, so its cost has no sample.
            assert {*grouped.split(", "), matched or "agent"} <= labels.get(metric, {"agent"})


async def gauges_once(harness, name, value):
    async def look():
        text = (await fleet.exposition(harness.client)).decode()
        return sum(sample.value for sample in samples(text) if sample.name == name) == value and text

    return await until(look)


async def test_sampling_keeps_or_drops_a_whole_run(harness, own_provider):
    spans = own_provider(sampler=ParentBasedTraceIdRatio(0.5))
    agent, runs = Bank().agent(model=ScriptedModel(call("balance"), "Done.")), [f"sampled-{n}" for n in range(4)]
    for run in runs:
        await harness.run(agent, "Look", id=run)
    counts = [sum(span.attributes["gen_ai.conversation.id"] == run for span in spans()) for run in runs]
    assert set(counts) == {0, 4}


async def test_provider_that_hides_its_sdk_still_gives_one_trace(harness, own_provider):
    class Wrapped:
        def __init__(self, provider):
            self.start_span = provider.get_tracer("vendor").start_span

        def get_tracer(self, name):
            return self

    spans = own_provider(Wrapped)
    await harness.run(Agent("desk", model=ScriptedModel("Hello.")), "Hi")
    assert [span.name for span in spans()] == ["chat scripted", "invoke_agent desk"]
    assert len({span.context.trace_id for span in spans()}) == 1


async def test_routing_is_a_chat_with_the_small_model(harness, own_provider):
    class Small(ScriptedModel):
        name = "ollama:small:1b"

    spans = own_provider()
    await harness.run(Agent("desk", model=ScriptedModel("Hello."), small_model=Small("Hello."), route=True), "Hi")
    chats = [(span.name, span.attributes["surefoot.purpose"]) for span in spans()[:-1]]
    assert chats == [("chat small:1b", "route"), ("chat scripted", "decide")]


async def test_call_that_a_limit_turns_away_is_no_attempt(harness, own_provider):
    @tool(effect="read", rate="1/h")
    def count(to: int) -> int:
        return to

    async def in_line():
        history = await raw(harness, run).fetch_history()
        return WAIT_FOR_PERMIT in [
            event.activity_task_scheduled_event_attributes.activity_type.name for event in history.events
        ]

    spans, name = own_provider(), f"desk{uuid.uuid4().hex[:8]}"
    run = await start(harness, Agent(name, tools=[count]), ScriptedModel(call(count, to=1), call(count, to=2)))
    await until(in_line)
    assert [span.name for span in spans()] == ["chat scripted", "execute_tool count", "chat scripted"]
    assert total(generate_latest().decode(), "surefoot_tool_duration_seconds_count", agent=name) == 1


def test_models_that_requests_name_get_a_bounded_number_of_labels():
    name = f"desk{uuid.uuid4().hex[:8]}"
    metrics = Metrics(spec_of(Agent(name), "own", 8))
    for work in [
        Attempt("misspelt", code="blocked"),
        *(Attempt(f"m{n}", usage=Usage()) for n in range(MAX_MODELS + 5)),
    ]:
        with metrics.model("decide", work):
            pass
    counters = generate_latest().decode()
    assert total(counters, "surefoot_model_errors_total", agent=name, model="(other)") == 1
    assert total(counters, "surefoot_model_duration_seconds_count", agent=name, model="(other)") == 7


@pytest.mark.parametrize(
    ("variable", "value", "said"),
    [
        ("OTEL_TRACES_EXPORTER", "zipkin", "Set it to otlp, console or none"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "Set it to http/protobuf"),
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "localhost:4318", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT is not a URL"),
        ("OTEL_SERVICE_NAME", "desk", r"pip install '\.\[otel\]'"),
        ("OTEL_TRACES_EXPORTER", " None ", None),
        ("OTEL_SDK_DISABLED", "TRUE", None),
    ],
)
def test_settings_turn_tracing_off_or_name_their_remedy(monkeypatch, variable, value, said):
    if said and "pip" in said:
        monkeypatch.setitem(sys.modules, "opentelemetry.exporter.otlp.proto.http.trace_exporter", None)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://localhost:4318")
    monkeypatch.setenv(variable, value)
    if said is None:
        assert tracer_provider() is None
    else:
        with pytest.raises(SurefootError, match=said):
            tracer_provider()


def test_port_that_is_taken_names_the_option():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(SurefootError, match="another --metrics-port"):
        serving_metrics("127.0.0.1", taken.getsockname()[1]).__enter__()
