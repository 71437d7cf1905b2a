"""Plays the scenes on a server of their own, and keeps each history with what `show` and the trace said of it."""

import asyncio
import base64
import json
import lzma
import os
from unittest import mock

from temporalio.client import WorkflowHistory

from surefoot.core.names import WORKFLOW, run_of
from surefoot.storage import payloads
from surefoot.workflows.guard import rollback
from tests.frozen import scenes
from tests.frozen.privacy import refuse_traces
from tests.frozen.stage import PATIENCE, Stage, connected, plain, server_in

KEYS = "SUREFOOT_ENCRYPTION_KEYS"
# It guards nothing: the recordings are public.
KEY = base64.b64encode(bytes(range(32))).decode()
_LAST = "EndOfRecording"
# No worker runs these workflows, so they have nothing to replay.
_MARKERS = (_LAST, "SurefootDatabase")


def short_rollbacks():
    """A rollback rolls over after 20,000 events, which is too many to record. A replay needs the same lower limit."""
    return mock.patch.object(rollback, "_MAX_EVENTS", 0)


def load(path):
    return json.loads(lzma.decompress(path.read_bytes()))


def history_of(execution):
    return WorkflowHistory.from_json(execution["workflow"], execution["history"])


async def record(home, target, names):
    def chosen(group):
        return [scene for scene in group if scene.__name__ in names]

    async with server_in(home) as server:
        with short_rollbacks():
            stage = Stage(await connected(server))
            failures = await _play(stage, chosen(scenes.TOGETHER), 4) + await _play(stage, chosen(scenes.ALONE), 1)
            with mock.patch.dict(os.environ, {KEYS: KEY}):
                encrypted = Stage(await connected(server))
                failures += await _play(encrypted, chosen(scenes.ENCRYPTED), 1)
            if failures:
                raise BaseExceptionGroup("Scenes did not go as written", failures)
            executions, runs = await _collect(encrypted)
        stored = {path.name: payloads.store_of(encrypted.client._temporal).get(path.name) for path in _results(home)}
    refuse_traces(stored)
    recording = {
        "key": KEY,
        "executions": executions,
        "runs": runs,
        "stored": {path.name: base64.b64encode(path.read_bytes()).decode() for path in _results(home)},
    }
    refuse_traces({"the views": json.dumps(recording["runs"]).encode()})
    target.write_bytes(lzma.compress(json.dumps(recording).encode(), preset=9))


def _results(home):
    return sorted(home.glob("results/??/*"))


async def _play(stage, group, at_once):
    """Returns the errors, so that one try shows every scene that fails."""
    room = asyncio.Semaphore(at_once)

    async def play(scene):
        async with room, asyncio.timeout(PATIENCE):
            await scene(stage)

    return [error for error in await asyncio.gather(*map(play, group), return_exceptions=True) if error]


async def _collect(stage):
    temporal = stage.client._temporal
    # Temporal lists a workflow some time after its start. When it lists this one, it lists all the earlier ones.
    await temporal.start_workflow(_LAST, id=_LAST, task_queue=_LAST)
    await stage.until(lambda: stage.workflows(_LAST))
    executions, runs = [], {}
    for row in [row async for row in temporal.list_workflows() if row.workflow_type not in _MARKERS]:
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
