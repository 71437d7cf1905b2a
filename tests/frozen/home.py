"""Makes a home that has been in use, and backs it up. What its test reads does not expire."""

import contextlib
import json
import lzma
import os
import runpy
import zipfile
from unittest import mock

from surefoot.memory import Lesson, Owner, open_store
from surefoot.runtime.backups.backup import HISTORY, back_up
from tests.frozen import releases
from tests.frozen.privacy import refuse_traces, scrub
from tests.frozen.stage import Stage, connected, plain, server_in

OWNER = Owner(agent="payer", user="customer-7")
LASTING = Lesson(kind="preference", key="language", text="Writes in Dutch", source="in Dutch", writer="support")


async def contents(client):
    """What the home holds, as its user is told."""
    runs = sorted(await client.list(), key=lambda run: run.id)
    return {
        "list": [plain(run) for run in runs],
        "show": {run.id: plain(await client.show(run)) | {"link": None} for run in runs},
        "pending": [plain(ask) for ask in await client.pending()],
        "audit": [plain(record) async for record in client.audit()],
        "schedules": [plain(schedule) for schedule in await client.schedules()],
    }


async def record(home, folder):
    agent = runpy.run_path(str(folder / releases.AGENT))["agent"]
    with mock.patch.dict(os.environ, SUREFOOT_HOME=str(home)):
        async with server_in(home) as server:
            stage = Stage(client := await connected(server))
            # Paused, or it would start runs whenever the home was opened.
            schedule = await client.add_schedule(agent, "Pay invoice-3 in euros", cron="0 9 29 2 *", id="leap-day")
            await client.pause_schedule(schedule)
            async with client.serving(agent):
                paid = await stage.run(agent, "paid", "Pay invoice-1 in euros", user="customer-7")
                assert (await stage.reply(paid, "approve")).status == "ok"
                await stage.run(agent, "waiting", "Pay invoice-2 in euros", user="customer-7")

            async def listed():
                found = await contents(client)
                ready = [run["status"] for run in found["list"]] == ["ok", "needs_human"] and found["schedules"]
                return ready and found

            found, exported = json.dumps(await stage.until(listed), indent=1), await client.export(paid)
        # What the agent remembered will expire, and this will not.
        with contextlib.closing(open_store()) as store:
            store.remember(OWNER, LASTING)
    scrub(home / HISTORY)
    back_up(home, folder / releases.BACKUP)
    (folder / releases.BACKUP).chmod(0o644)
    with zipfile.ZipFile(folder / releases.BACKUP) as archive:
        refuse_traces({name: archive.read(name) for name in archive.namelist()})
    refuse_traces({releases.CONTENTS: found.encode(), releases.EXPORT: exported.encode()})
    (folder / releases.CONTENTS).write_text(found + "\n")
    (folder / releases.EXPORT).write_bytes(lzma.compress(exported.encode()))
