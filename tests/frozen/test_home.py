"""A home that an earlier release left, opened with today's code and today's server."""

import asyncio
import contextlib
import json
import lzma
import os
import runpy

import pytest

from surefoot import Client, RunIdTaken
from surefoot.memory import open_store
from surefoot.runtime.backups.restore import restore
from surefoot.server.connection import connect_to
from tests.chat.support import collect, on_screen
from tests.engine.support import states
from tests.frozen import releases
from tests.frozen.changes import changes
from tests.frozen.home import CUSTOMER, GATEWAY_CALL, LASTING, OWNER, contents, refund, tickets_of
from tests.frozen.stage import Stage, plain, server_in

pytestmark = pytest.mark.parametrize("release", releases.RELEASES, ids=lambda release: release.name)


async def test_stored_home_reads_the_same_and_its_runs_go_on(release, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("SUREFOOT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("SUREFOOT_HOME", str(home := tmp_path / "home"))
    then = json.loads((release / releases.CONTENTS).read_text())
    still_open = [run["id"] for run in then["list"] if run["status"] != "ok"]
    assert restore(release / releases.BACKUP, home).open_runs == still_open
    with contextlib.closing(open_store()) as store:
        recalled = store.recall(OWNER, "Dutch", 5)
    assert [memory.text for memory in recalled] == [LASTING.text]

    theirs = runpy.run_path(str(release / releases.AGENT))
    async with server_in(home) as server:
        stage = Stage(client := Client(await connect_to(server)))
        is_since_0_2 = "till" in theirs
        if is_since_0_2:  # A query would add a missing run to the record, so look first.
            assert [run for run in then["show"] if not await client._reader.is_recorded(run)] == []
        assert list(changes(then, await contents(client))) == []
        if is_since_0_2:
            async with client.serving(theirs["till"], theirs["support"]):
                await asyncio.gather(guard_goes_on(stage, theirs["refunds"]), chat_goes_on(client, theirs["replies"]))
        async with client.serving(theirs["agent"]):
            run = await stage.reply(await client.show("waiting"), "approve")
            assert (run.status, states(run)) == ("ok", ["done"])
            assert "invoice-4321" in run.calls[-1].result["text"], "It is only in the stored result."

            again = await stage.run(theirs["agent"], "again", "Pay invoice-1 in euros")
            again = await stage.reply(again, "approve") if again.pending else again
            assert [each.error for each in again.calls if each.tool == "pay"] == ["already_done"]

            rolled_back, scheduled = await asyncio.gather(
                stage.signal("paid", "rollback"), stage.wait(await client.run_schedule("leap-day"))
            )
    assert (states(rolled_back), scheduled.pending[0].arguments["invoice"]) == (["undone"], "invoice-3")
    assert theirs["ledger"] == [("paid", "invoice-2", "12.50"), ("taken back", "for invoice-1", "12.50")]


async def guard_goes_on(stage, refunds):
    client = stage.client
    assert (await refund(client, "till-open", 30)).result == {"refunded": 30}
    assert tickets_of(client).take(GATEWAY_CALL, "another-run").run == "till-open"
    with pytest.raises(RunIdTaken, match="was erased"):
        await refund(client, "till-erased", 1, user="customer-9")
    assert (await refund(client, "till-open", 5)).status == "done", "The standing approval covers it."

    await client.approve("till-open", (await refund(client, "till-open", 60)).ask)
    await stage.until(lambda: 60 in refunds)
    assert refunds == [5, 60], "The pause holds the refund of 4."
    await client.unpause(tenant="globex")
    await stage.reaches("till-held", "call_ended")
    assert (await refund(client, "till-open", 2)).code == "over_cap", "The stored use of 31 counts too."
    assert refunds == [5, 60, 4]


async def chat_goes_on(client, model):
    (question,) = await collect(client.chat("support", id="chat", key="1", **CUSTOMER))
    assert question.text == "Is this your parcel?"
    assert on_screen(await collect(client.chat("support", "Yes", id="chat", **CUSTOMER))) == ["Thank you."]
    (file,) = model.packets[-1].files
    assert file.data.startswith(b"\x89PNG")
    assert (await client.file("chat", file.id)).data == file.data


async def test_exported_run_replays_with_no_server(release, tmp_path):
    (path := tmp_path / "run.json").write_bytes(lzma.decompress((release / releases.EXPORT).read_bytes()))
    played = await Client.replay_file(path)
    # A later release may word its prompts differently, and `replay` then says so.
    assert ([each for each in played.problems if "packet differs" not in each], played.missing) == ([], [])
    then = json.loads((release / releases.CONTENTS).read_text())["show"]["paid"]
    assert list(changes(then, plain(played.runs[0].run))) == []
