"""One run through real workers: begun on one, approved while none is up, and ended and rolled back on another."""

import asyncio
import json
import shutil
import sys
import uuid
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest

from surefoot import Client
from surefoot.server.connection import connect_to
from tests.engine.support import until
from tests.processes import ENGINE, Commands
from tests.telemetry.collector import Collector, total


def commands_for(server, folder):
    shutil.copy(Path(__file__).with_name("desk.py"), folder)
    commands = Commands(server, folder, ENGINE)
    commands.env = {name: value for name, value in commands.env.items() if not name.startswith("OTEL_")}
    commands.env["DESK_NAME"] = f"desk{uuid.uuid4().hex[:8]}"
    return commands


def scrape(worker):
    (url,) = (json.loads(line)["url"] for line in worker.err.splitlines() if '"event": "metrics"' in line)
    assert url.startswith("http://127.0.0.1:")
    return httpx.get(url, trust_env=False).text


@pytest.fixture(scope="module")
def seen(surefoot_server, tmp_path_factory):
    async def play(commands, collector, name):
        client = Client(await connect_to(surefoot_server, commands.folder / "home"))
        first = commands.worker("desk.py", "--metrics-port", 0)
        run = await client.wait(await client.start(name, "PRIVATE goal"))
        before = scrape(first)
        first.stop()
        await client.approve(run, run.pending[0], by="PRIVATE name")
        second = commands.worker("desk.py", "--metrics-port", 0)

        async def answered():
            return not (await client.show(run)).pending

        await until(answered)
        run = await client.wait(run)
        assert run.status == "ok", run.stop_detail
        await client.rollback(run)
        await client.reject(run, (await client.wait(run)).pending[0], reason="PRIVATE reason")
        await client.wait(run)
        after = scrape(second)
        second.stop()
        history = await client._temporal.get_workflow_handle(run.id).fetch_history()
        assert history.events[0].workflow_execution_started_event_attributes.continued_execution_run_id
        return SimpleNamespace(
            name=name, run=run.id, spans=collector.spans, bodies=collector.bodies, before=before, after=after
        )

    with Collector() as collector, commands_for(surefoot_server, tmp_path_factory.mktemp("desk")) as commands:
        # Nothing is sent on a timer, so what arrives was flushed on exit.
        commands.env |= {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_BSP_SCHEDULE_DELAY": "600000"}
        commands.env["SUREFOOT_ROLLOVER_EVENTS"] = "1"
        return asyncio.run(play(commands, collector, commands.env["DESK_NAME"]))


def named(seen, name):
    return sorted((span for span in seen.spans if span.name == name), key=lambda span: span.start)


def test_run_is_one_trace_with_nothing_twice_across_a_restart_rollovers_and_a_reopening(seen):
    root, reopened = named(seen, f"invoke_agent {seen.name}")
    spans = [span for span in seen.spans if span.trace == root.trace]
    assert Counter(span.name for span in spans if span.parent == root.id) == {
        "chat priced": 4,
        "execute_tool look": 1,
        "execute_tool (unknown)": 1,
        "execute_tool clerk": 1,
        "ask approval": 1,
        "execute_tool pay": 1,
        "execute_tool broken": 2,
        f"invoke_agent {seen.name}": 1,
    }
    assert sorted(span.name for span in spans if span.parent == reopened.id) == ["ask blocked", "undo pay"]
    assert [span for span in spans if span.parent not in {each.id for each in spans}] == [root]
    assert (root.parent, root.failed, root.resource["service.name"]) == (b"", False, "surefoot")
    assert root.start <= min(span.start for span in spans)
    assert (root.attributes["surefoot.status"], root.attributes["gen_ai.conversation.id"]) == ("ok", seen.run)


def test_wait_for_a_person_lies_between_the_decision_and_the_write(seen):
    (ask,), (paid,) = named(seen, "ask approval"), named(seen, "execute_tool pay")
    assert (ask.attributes["surefoot.ask.verdict"], ask.attributes["gen_ai.tool.name"]) == ("approved", "pay")
    assert named(seen, "chat priced")[1].end <= ask.start < ask.end <= paid.start


def test_chat_has_the_conventions_attributes(seen):
    from opentelemetry.semconv._incubating.attributes import gen_ai_attributes as names

    assert named(seen, "chat priced")[0].attributes == {
        names.GEN_AI_OPERATION_NAME: "chat",
        names.GEN_AI_PROVIDER_NAME: "anthropic",
        names.GEN_AI_REQUEST_MODEL: "priced",
        names.GEN_AI_USAGE_INPUT_TOKENS: 100,
        names.GEN_AI_USAGE_OUTPUT_TOKENS: 10,
        names.GEN_AI_USAGE_CACHE_READ_INPUT_TOKENS: 40,
        names.GEN_AI_AGENT_NAME: seen.name,
        names.GEN_AI_CONVERSATION_ID: seen.run,
        "surefoot.usd": 0.25,
        "surefoot.purpose": "decide",
        "surefoot.attempt": 1,
    }
    used = {key for span in seen.spans for key in span.attributes if key.startswith("gen_ai.")}
    assert used <= {value for value in vars(names).values() if isinstance(value, str)}


def test_errors_are_marked_with_their_codes(seen):
    assert sorted((span.name, span.attributes["error.type"]) for span in seen.spans if span.failed) == [
        ("execute_tool (unknown)", "unknown_tool"),
        ("execute_tool broken", "error"),
        ("execute_tool broken", "error"),
        ("undo pay", "refused"),
    ]


def test_tools_own_span_is_under_its_call(seen):
    (own,), (call,) = named(seen, "SELECT orders"), named(seen, "execute_tool look")
    assert (own.trace, own.parent) == (call.trace, call.id)


def test_sub_agent_and_its_parents_call_link_to_each_other(seen):
    (call,), (child,) = named(seen, "execute_tool clerk"), named(seen, f"invoke_agent {seen.name}-clerk")
    assert (call.links, child.links) == ([(child.trace, child.id)], [(call.trace, call.id)])
    assert [span.parent for span in named(seen, "chat scripted")] == [child.id]


def test_no_text_of_a_run_is_in_a_span_or_a_label(seen):
    sent = b"".join(seen.bodies).decode(errors="replace") + seen.before + seen.after
    assert "execute_tool look" in sent
    assert "private" not in sent.lower()


def test_workers_count_each_thing_once_between_them(seen):
    def both(name, **labels):
        return total(seen.before + seen.after, f"surefoot_{name}", agent=seen.name, **labels)

    assert (both("runs_ended_total", status="ok"), both("runs_ended_total")) == (1, 1)
    assert (both("tool_calls_total"), both("tool_errors_total")) == (5, 2)
    assert both("tool_errors_total", tool="(unknown)", code="unknown_tool") == 1
    assert both("tool_duration_seconds_count", tool="broken", part="call") == 2
    assert (both("model_tokens_total", type="input"), both("model_tokens_total", type="output")) == (400, 40)
    assert (both("model_cost_usd_total"), both("model_duration_seconds_count", model="anthropic:priced")) == (1, 4)
    assert both("ask_wait_seconds_count", kind="approval", verdict="approved") == 1
    (ask,) = named(seen, "ask approval")
    assert both("ask_wait_seconds_sum", kind="approval") == pytest.approx((ask.end - ask.start) / 1e9, abs=0.001)
    assert [total(text, "surefoot_undos_failed_total", tool="pay") for text in (seen.before, seen.after)] == [0, 1]


def test_run_ends_and_exits_while_the_collector_hangs(surefoot_server, tmp_path):
    with Collector() as collector, commands_for(surefoot_server, tmp_path) as commands:
        collector.answering.clear()
        commands.env |= {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_EXPORTER_OTLP_TIMEOUT": "3600"}
        done = commands.run("run", "desk.py:clerk", "Hello", OTEL_BSP_SCHEDULE_DELAY="1")
        assert "PRIVATE answer" in done.out
        assert collector.spans[0].name == "chat scripted"


def test_with_both_off_nothing_is_imported_or_intercepted(surefoot_server, tmp_path):
    code = (
        "import sys, surefoot.runtime.worker as s; print(s.interceptors(None), "
        "[name for name in sys.modules if name.startswith(('opentelemetry', 'prometheus'))])"
    )
    with commands_for(surefoot_server, tmp_path) as commands:
        assert commands.run("-c", code, program=(sys.executable,)).out == "[] []\n"
