"""Runs that earlier releases made still replay, and still read the same."""

import asyncio
import base64
import json
import lzma
import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import get_args

import pytest
from temporalio.client import WorkflowHistory
from temporalio.converter import PayloadCodec
from temporalio.worker import Replayer

from surefoot.client.reader import RunHistory
from surefoot.client.replay import replay
from surefoot.client.run_views import run_view
from surefoot.client.trace import Tracer
from surefoot.core import bulk_undo, messages
from surefoot.core.agent_spec import HookName
from surefoot.core.asks import AskKind
from surefoot.core.entries import Decided
from surefoot.core.fold import apply
from surefoot.core.notices import SEND_NOTICE
from surefoot.core.prompt.packet import build, version
from surefoot.core.state import State
from surefoot.plugin import SurefootPlugin
from surefoot.storage import payloads
from surefoot.storage.store import Store
from surefoot.workflows.bulk_undo import UndoWorkflow
from surefoot.workflows.guard.claims import ClaimWorkflow
from surefoot.workflows.guard.controls import ReleaseWorkflow
from surefoot.workflows.run import notices
from surefoot.workflows.run.agent_run import AgentRun
from tests.frozen import releases
from tests.frozen.changes import changes
from tests.frozen.histories import KEYS, history_of, load, short_rollbacks
from tests.frozen.stage import plain
from tests.frozen.surface_wire import ENTRY_TYPES
from tests.frozen.team import Checkout, Delegate

WORKFLOWS = [AgentRun, ClaimWorkflow, ReleaseWorkflow, UndoWorkflow, *notices.WORKFLOWS]
OF_A_TEAM = {kind.__name__: kind for kind in (Delegate, Checkout)}
# Names that no recording has, each with the reason.
EXCEPTIONS = {}


@pytest.fixture(params=releases.RELEASES, ids=lambda release: release.name)
def recording(request, tmp_path, monkeypatch):
    found = load(request.param / releases.HISTORIES)
    monkeypatch.setenv("SUREFOOT_HOME", str(tmp_path))
    monkeypatch.setenv(KEYS, found["key"])
    monkeypatch.delenv("SUREFOOT_DATABASE_URL", raising=False)
    for name, data in found["stored"].items():
        Store(tmp_path).files.put(name, base64.b64decode(data), "")
    with short_rollbacks():
        yield found


def converter():
    return payloads.for_replay(payloads.converter(Store.configured()))


async def test_every_history_replays_to_its_last_event(recording):
    async def histories(of_a_team):
        for execution in recording["executions"]:
            if (execution["type"] in OF_A_TEAM) == of_a_team:
                yield history_of(execution)

    # Debug mode turns off the deadlock detector, which a busy machine would trip.
    ours = Replayer(workflows=WORKFLOWS, data_converter=converter(), debug_mode=True, build_id="frozen")
    theirs = Replayer(workflows=[*OF_A_TEAM.values()], plugins=[SurefootPlugin()], debug_mode=True, build_id="frozen")
    failures = []
    for replayer in (ours, theirs):
        async with replayer.workflow_replay_iterator(histories(replayer is theirs)) as results:
            failures += [
                f"{each.history.workflow_id}: {str(each.replay_failure)[:300]}"
                async for each in results
                if each.replay_failure
            ]
    assert not failures, "\n".join(["Open runs would be stuck. See docs/concepts/architecture.md.", *failures])


def packets_of(entries):
    """Each decision's packet, built again, with the digest of the packet that the model saw."""
    state = State()
    for entry in entries:
        if isinstance(entry, Decided) and not state.request.guard:
            yield build(state), entry.decision.context
        apply(state, entry)


async def test_show_the_trace_and_each_packet_are_as_they_were(recording):
    parts, reading_with, changed, packets = defaultdict(list), converter(), [], []
    for execution in recording["executions"]:
        parts[execution["run"]].append(execution)
    for run, then in recording["runs"].items():
        reading = RunHistory(parts[run][-1]["workflow"], "")
        for part in parts[run]:
            reading.add(await replay(history_of(part), part["execution"], reading_with))
        trace = json.loads(json.dumps(list(map(Tracer(reading).event, reading.entries))))
        changed += changes(then, {"show": plain(run_view(reading, None)), "trace": trace}, run)
        for packet, digest in packets_of(reading.entries):
            packets.append(packet)
            assert version(packet) == digest, f"{run}, step {packet.step}"
    has_selection = any(tool.name == "search_tools" for packet in packets for tool in packet.tools)
    assert has_selection, "No recorded run has enough tools to test their selection."
    assert not changed, "\n".join(["Recorded runs read differently. See docs/concepts/architecture.md.", *changed[:50]])


def test_every_workflow_activity_entry_ask_and_patch_is_in_a_recording():
    constants = vars(messages) | vars(bulk_undo)
    named = [value for name, value in constants.items() if name.isupper() and not name.endswith("_SIGNAL")]
    activities = {name for name in named if str(name).startswith("surefoot.")}
    activities |= {SEND_NOTICE, *map(messages.activity_for, ("call", *get_args(HookName)))}
    workflows = {kind.__temporal_workflow_definition.name for kind in (*WORKFLOWS, *OF_A_TEAM.values())}
    sources = [
        path for folder in ("workflows", "surefoot/plugin") for path in releases.CHECKOUT.glob(f"{folder}/**/*.py")
    ]
    patches = {name for path in sources for name in re.findall(r'patched\(\s*"([^"]+)"', path.read_text())}
    seen = set()
    for release in releases.RELEASES:
        recording = load(release / releases.HISTORIES)
        seen |= {event["event"] for run in recording["runs"].values() for event in run["trace"]}
        seen |= {ask["kind"] for run in recording["runs"].values() for ask in run["show"]["pending"]}
        for execution in recording["executions"]:
            seen |= {execution["type"], *activities_and_patches_in(history_of(execution))}
    missing = {*activities, *workflows, *patches, *ENTRY_TYPES, *get_args(AskKind)} - seen
    assert missing == set(EXCEPTIONS), "Add a scene to scenes.py. Until a release records it, list it in EXCEPTIONS."


def activities_and_patches_in(history):
    for event in history.events:
        yield event.activity_task_scheduled_event_attributes.activity_type.name
        marker = event.marker_recorded_event_attributes.SerializeToString()
        yield from (name.decode() for name in re.findall(rb'"(?:activity_type|id)":"([^"]+)"', marker))


def parent_on_0_1():
    """The chaos suite made this history, while workers of both releases served."""
    text = lzma.decompress(Path(__file__).with_name("parent_on_0_1.json.xz").read_bytes()).decode()
    return WorkflowHistory.from_json("s4-8-0-6", text)


async def test_parent_on_0_1_replays_although_its_newer_sub_agent_reported_a_hold():
    replayed = await replay(parent_on_0_1(), "execution", converter())
    assert [entry.held for entry in replayed.entries if entry.type == "relayed"] == [None] * 5


def test_program_that_exits_in_the_middle_of_a_replay_ends_cleanly(caplog):
    history, decoding = parent_on_0_1(), []

    class Noticing(PayloadCodec):
        async def encode(self, payloads):
            return list(payloads)

        async def decode(self, payloads):
            decoding.append(payloads)
            return list(payloads)

    async def main():
        task = asyncio.create_task(replay(history, "execution", replace(converter(), payload_codec=Noticing())))
        while len(decoding) < 3:
            await asyncio.sleep(0)
        return task

    assert asyncio.run(main()).cancelled()
    assert not [record for record in caplog.records if record.name.startswith("temporalio")]
