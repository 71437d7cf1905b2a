"""The tutorial for guards, followed as it is written."""

import sys

from surefoot import Client
from tests.docs.pages import ROOT, blocks
from tests.engine.support import until
from tests.processes import ENGINE, Commands

PYTHON = (sys.executable,)


async def test_the_scripts_refund_is_approved_survives_a_kill_and_is_undone(harness, surefoot_server, tmp_path):
    script = blocks("python", pages=[ROOT / "docs/tutorials/guard.md"])[0].text.replace("chat-81", harness._scope)
    # The first process stops between the write and its report, and is killed there.
    (tmp_path / "payments.py").write_text(
        script.replace('{cents}")\n', '{cents}")\n    __import__("time").sleep(60)\n')
    )
    client = Client(harness._connection)
    with Commands(surefoot_server, tmp_path, ENGINE) as surefoot:
        surefoot.env |= {"SUREFOOT_HOME": str(harness._home), "SUREFOOT_HEARTBEAT": "3"}
        first = surefoot.spawn("payments.py", program=PYTHON)
        (ask,) = await until(lambda: client.pending(agent="payments"))
        await client.approve(ask.run, ask)
        await until(lambda: [file for file in tmp_path.glob("ledger/*") if file.read_text()])
        first.kill()
        (tmp_path / "payments.py").write_text(script)
        again = surefoot.run("payments.py", program=PYTHON)
        (entry,) = tmp_path.glob("ledger/*")
        assert again.out == f"done {entry.name}\n"
        surefoot.run("rollback", ask.run, "--agent", "payments.py", "--yes")
    assert not entry.exists()
