"""Makes a home that has been in use, and backs it up. What its test reads does not expire."""

import contextlib
import json
import lzma
import os
import runpy
import zipfile
from datetime import timedelta
from unittest import mock

from surefoot.gateway import tickets
from surefoot.memory import Lesson, Owner, open_store
from surefoot.runtime.backups.backup import HISTORY, back_up
from surefoot.storage.controls.standing import StandingTable
from surefoot.storage.payloads import store_of
from tests.chat.support import collect
from tests.files.samples import picture
from tests.frozen import releases
from tests.frozen.privacy import refuse_traces, scrub
from tests.frozen.stage import Stage, connected, plain, server_in

OWNER = Owner(agent="payer", user="customer-7")
LASTING = Lesson(kind="preference", key="language", text="Writes in Dutch", source="in Dutch", writer="support")
CUSTOMER = {"tenant": "acme", "user": "customer-7"}
GATEWAY_CALL = tickets.Call(caller="an-editor", digest="a-refund-of-60", is_plain_read=False)
CENTURY = timedelta(days=36500)
# This tells of the workers that are running now, and not of what is stored.
_OF_THE_MOMENT = {"waits_for_worker": False}


async def contents(client):
    """What the home holds, as its user is told."""
    runs = sorted(await client.list(), key=lambda run: run.id)
    return {
        "list": [plain(run) | _OF_THE_MOMENT for run in runs],
        "show": {run.id: plain(await client.show(run)) | _OF_THE_MOMENT | {"link": None} for run in runs},
        "pending": [plain(ask) for ask in await client.pending()],
        "audit": [plain(record) async for record in client.audit()],
        "schedules": [plain(schedule) for schedule in await client.schedules()],
        "costs": [plain(row) for row in await client.costs(by="agent")],
        "pauses": [plain(pause) for pause in await client.pauses()],
        "caps": [plain(cap) for cap in await client.caps()],
        "standing_approvals": [plain(approval) for approval in await client.standing_approvals()],
    }


def tickets_of(client):
    return tickets.Tickets(store_of(client._temporal).database)


def refund(client, run, amount, **whose):
    """The amount is the call's key. This returns when the call has ended or needs a person."""
    options = {"run": run, "key": str(amount), "wait": None, "until_asked": True}
    return client.call("till", "refund", {"amount": amount}, **options, **CUSTOMER | whose)


async def _use_the_guard(stage):
    """Leave an erasure, a standing approval, a used cap, an open ask with a gateway's ticket, and a held write."""
    client, add = stage.client, StandingTable.add

    def add_for_a_century(table, grant):
        approval = grant.approval.model_copy(update={"expires_at": grant.approval.granted_at + CENTURY})
        add(table, grant.model_copy(update={"approval": approval}))

    asked = await refund(client, "till-erased", 1, user="customer-9")
    await client.approve(asked.run, asked.ask, by="finance-lead")
    await stage.reaches(asked.run, "call_ended")
    erasure = await client.erase("customer-9", by="privacy-officer")
    assert (erasure.runs, erasure.problems) == (["till-erased"], [])

    asked = await refund(client, "till-open", 30)
    waiting = await refund(client, "till-open", 60)
    with mock.patch.object(StandingTable, "add", add_for_a_century):
        terms = {"covers": "user", "at_most": {"amount": 50}}
        await client.approve(asked.run, asked.ask, by="finance-lead", standing=terms)
        await stage.reaches(asked.run, "call_ended")
    with mock.patch.object(tickets, "_WRITE_KEPT", CENTURY):
        tickets_of(client).take(GATEWAY_CALL, waiting.run)

    await client.pause(tenant="globex", reason="Suspected fraud", by="ops")
    asked = await refund(client, "till-held", 4, tenant="globex")
    await client.approve(asked.run, asked.ask, by="finance-lead")
    await stage.reaches(asked.run, "held")


async def record(home, folder):
    theirs = runpy.run_path(str(folder / releases.AGENT))
    agent = theirs["agent"]
    with mock.patch.dict(os.environ, SUREFOOT_HOME=str(home)):
        async with server_in(home) as server:
            stage = Stage(client := await connected(server))
            # Paused, or it would start runs whenever the home was opened.
            schedule = await client.add_schedule(agent, "Pay invoice-3 in euros", cron="0 9 29 2 *", id="leap-day")
            await client.pause_schedule(schedule)
            async with client.serving(agent, theirs["till"], theirs["support"]):
                await _use_the_guard(stage)
                paid = await stage.run(agent, "paid", "Pay invoice-1 in euros", user="customer-7", files=[picture()])
                assert (await stage.reply(paid, "approve")).status == "ok"
                await stage.run(agent, "waiting", "Pay invoice-2 in euros", user="customer-7")
                await collect(client.chat("support", "It is broken", id="chat", key="1", files=[picture()], **CUSTOMER))

            async def listed():
                found = await contents(client)
                statuses = [run["status"] for run in found["list"]]
                ready = statuses == ["needs_human", "ok", "running", "needs_human", "needs_human"]
                return ready and len(found["pending"]) == 2 and found["schedules"] and found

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
