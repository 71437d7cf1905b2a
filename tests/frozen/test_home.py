"""A home that an earlier release left, opened with today's code and today's server."""

import asyncio
import contextlib
import json
import lzma
import os
import runpy

import pytest

from surefoot import Client
from surefoot.memory import open_store
from surefoot.runtime.backups.restore import restore
from surefoot.server.connection import connect_to
from tests.engine.support import states
from tests.frozen import releases
from tests.frozen.changes import changes
from tests.frozen.home import LASTING, OWNER, contents
from tests.frozen.stage import Stage, plain, server_in

pytestmark = pytest.mark.parametrize("release", releases.RELEASES, ids=lambda release: release.name)


async def test_stored_home_reads_the_same_and_its_runs_go_on(release, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("SUREFOOT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("SUREFOOT_HOME", str(home := tmp_path / "home"))
    assert restore(release / releases.BACKUP, home).open_runs == ["waiting"]
    with contextlib.closing(open_store()) as store:
        recalled = store.recall(OWNER, "Dutch", 5)
    assert [memory.text for memory in recalled] == [LASTING.text]

    theirs = runpy.run_path(str(release / releases.AGENT))
    async with server_in(home) as server:
        stage = Stage(client := Client(await connect_to(server)))
        assert list(changes(json.loads((release / releases.CONTENTS).read_text()), await contents(client))) == []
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


async def test_exported_run_replays_with_no_server(release, tmp_path):
    (path := tmp_path / "run.json").write_bytes(lzma.decompress((release / releases.EXPORT).read_bytes()))
    played = await Client.replay_file(path)
    # A later release may word its prompts differently, and `replay` then says so.
    assert ([each for each in played.problems if "packet differs" not in each], played.missing) == ([], [])
    then = json.loads((release / releases.CONTENTS).read_text())["show"]["paid"]
    assert list(changes(then, plain(played.runs[0].run))) == []
