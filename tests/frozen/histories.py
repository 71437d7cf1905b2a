"""Plays the scenes on a server of their own, and keeps each history with what `show` and the trace said of it."""

import asyncio
import base64
import json
import lzma
import os
from datetime import timedelta
from unittest import mock

from temporalio.api.workflowservice.v1 import RegisterNamespaceRequest
from temporalio.client import WorkflowHistory

from surefoot.core.request import WORKFLOW, run_of
from surefoot.storage import payloads
from tests.frozen import scenes
from tests.frozen.privacy import refuse_traces
from tests.frozen.stage import Stage, connected, plain, server_in
from tests.notify.receiver import SECRET, Receiver

KEYS = "SUREFOOT_ENCRYPTION_KEYS"
# It guards nothing: the recordings are public.
KEY = base64.b64encode(bytes(range(32))).decode()


def load(path):
    return json.loads(lzma.decompress(path.read_bytes()))


def history_of(execution):
    return WorkflowHistory.from_json(execution["workflow"], execution["history"])


async def record(home, target):
    async with server_in(home) as server:
        stage = Stage(await connected(server))
        bare = RegisterNamespaceRequest(namespace="bare", workflow_execution_retention_period=timedelta(days=1))
        await stage.client._temporal.workflow_service.register_namespace(bare)
        await _play(stage, scenes.ORDINARY)
        # Workers read their settings from the environment, so these take turns.
        with mock.patch.dict(os.environ, SUREFOOT_ROLLOVER_EVENTS="60"):
            await scenes.rollover(stage)
        with Receiver() as receiver:
            hook = {"WEBHOOK": f"{receiver.url}/hook", "WEBHOOK_SECRET": SECRET, "REMINDERS": "3s,4h"}
            with mock.patch.dict(os.environ, {f"SUREFOOT_NOTIFY_{name}": value for name, value in hook.items()}):
                await scenes.notices(stage, receiver)
        unindexed = Stage(await connected(server, "bare"))
        await scenes.unindexed(unindexed)
        # A checkpoint of the real size would be most of the recording.
        with mock.patch.object(payloads, "_ASIDE_BYTES", 4000):
            await scenes.stored(stage)
            with mock.patch.dict(os.environ, {KEYS: KEY}):
                encrypted = Stage(await connected(server))
                await scenes.stored(encrypted, "encrypted")
        executions, runs = await _collect(encrypted, "encrypted~2")
        more, others = await _collect(unindexed, "without-the-search-attribute")
        stored = {path.name: payloads.store_of(encrypted.client._temporal).get(path.name) for path in _results(home)}
    refuse_traces(stored)
    recording = {
        "key": KEY,
        "executions": executions + more,
        "runs": runs | others,
        "stored": {path.name: base64.b64encode(path.read_bytes()).decode() for path in _results(home)},
    }
    refuse_traces({"the views": json.dumps(recording["runs"]).encode()})
    target.write_bytes(lzma.compress(json.dumps(recording).encode(), preset=9))


def _results(home):
    return sorted(home.glob("results/??/*"))


async def _play(stage, all_scenes):
    room = asyncio.Semaphore(4)

    async def play(scene):
        async with room:
            await scene(stage)

    outcomes = await asyncio.gather(*map(play, all_scenes), return_exceptions=True)
    if failures := [outcome for outcome in outcomes if outcome]:
        raise BaseExceptionGroup("Scenes did not go as written", failures)


async def _collect(stage, newest):
    temporal = stage.client._temporal

    async def listed():
        rows = [row async for row in temporal.list_workflows()]
        return newest in [row.id for row in rows] and rows

    executions, runs = [], {}
    for row in await stage.until(listed):
        history = await temporal.get_workflow_handle(row.id, run_id=row.run_id).fetch_history()
        run = run_of(row.id) if row.workflow_type == WORKFLOW else None
        about = {"type": row.workflow_type, "run": run, "workflow": row.id, "execution": row.run_id}
        executions.append((history.events[0].event_time.ToNanoseconds(), about | {"history": history.to_json_dict()}))
        for event in history.events:
            temporal.data_converter.payload_codec.decrypt(event)
        refuse_traces({row.id: b"".join(event.SerializeToString() for event in history.events)})
        if run and run not in runs:
            runs[run] = {"show": plain(await stage.client.show(run)), "trace": await stage.client.trace(run)}
    return [execution for _, execution in sorted(executions, key=lambda pair: pair[0])], runs
