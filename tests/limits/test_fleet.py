"""Limits across real worker processes, which share only Temporal and PostgreSQL."""

import asyncio
import itertools
import os
import signal
import time
import uuid
from pathlib import Path

from surefoot import Client
from surefoot.server.connection import connect_to
from tests.engine.support import until
from tests.postgres import postgres  # noqa: F401
from tests.processes import ENGINE, WORKER_PY, Commands

AGENTS = Path(__file__).with_name("fleet_agents.py")


async def test_limits_hold_across_workers_and_a_dead_workers_slot_comes_back(surefoot_server, postgres, tmp_path):  # noqa: F811
    ledger, fleet = tmp_path / "ledger", uuid.uuid4().hex[:8]
    ledger.touch()

    def noted(what):
        return [line.split()[1:] for line in ledger.read_text().splitlines() if line.split()[0] == what]

    def most_at_once(what):
        return max(itertools.accumulate(1 if event == "start" else -1 for event, *_ in noted(what)))

    client = Client(await connect_to(surefoot_server, tmp_path))
    shared = {"FLEET": fleet, "SUREFOOT_DATABASE_URL": postgres.create_database(), "SUREFOOT_HEARTBEAT": "3"}
    with Commands(surefoot_server, tmp_path, ENGINE) as surefoot:
        workers = [
            surefoot.spawn(f"{AGENTS}:{side}", program=WORKER_PY, SUREFOOT_HOME=str(tmp_path / side), **shared)
            for side in ("east", "west")
        ]
        for worker in workers:
            worker.says('"event": "ready"')

        began = time.time()
        runs = [await client.start(f"{side}-{fleet}", "look pay") for side in ("east", "west") * 3]
        await until(lambda: len(noted("look")) == 6 and len(noted("pay")) >= 2)
        (tmp_path / "open").touch()
        assert {run.status for run in await asyncio.gather(*map(client.wait, runs))} == {"ok"}
        assert (len(noted("pay")), most_at_once("pay"), most_at_once("model")) == (12, 2, 1)
        assert len({pid for _, pid, _ in noted("pay")}) == 2
        # Measured from before the first, since a busy machine can delay a note and never hasten it.
        starts = sorted(float(at) for *_, at in noted("look"))
        assert [at for count, at in enumerate(starts) if at < began + count // 2] == []

        await client.start(f"east-{fleet}", "hang")
        ((_, holder, _),) = await until(lambda: noted("hang"))
        behind = await client.start(f"west-{fleet}", "hang")
        handle = client._temporal.get_workflow_handle(behind.id)

        async def waits():
            pending = (await handle.describe()).raw_description.pending_activities
            return any(each.activity_type.name == "surefoot.wait_in_line" for each in pending)

        await until(waits)
        killed = time.time()
        assert int(holder) == workers[0].popen.pid
        os.kill(int(holder), signal.SIGKILL)
        assert (await client.wait(behind)).status == "ok"
        assert float(noted("hang")[1][2]) > killed
