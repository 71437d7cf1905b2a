"""The tutorial for guards, followed as it is written."""

import os
import signal
import subprocess
import sys
from pathlib import Path

from surefoot import Client
from tests.docs.pages import ROOT, blocks
from tests.engine.support import until


async def test_the_scripts_refund_is_approved_survives_a_kill_and_is_undone(harness, surefoot_server, tmp_path):
    script = blocks("python", pages=[ROOT / "docs/tutorials/guard.md"])[0].text.replace("chat-81", harness._scope)
    # The first process stops between the write and its report, and is killed there.
    (tmp_path / "payments.py").write_text(
        script.replace('{cents}")\n', '{cents}")\n    __import__("time").sleep(60)\n')
    )
    settings = {
        "TEMPORAL_ADDRESS": surefoot_server.address,
        "SUREFOOT_HOME": str(harness._home),
        "SUREFOOT_HEARTBEAT": "3",
    }
    options, client = {"cwd": tmp_path, "env": os.environ | settings, "text": True}, Client(harness._connection)
    with subprocess.Popen([sys.executable, "payments.py"], **options) as first:
        try:
            (ask,) = await until(lambda: client.pending(agent="payments"))
            await client.approve(ask.run, ask)
            await until(lambda: [file for file in tmp_path.glob("ledger/*") if file.read_text()])
        finally:
            first.send_signal(signal.SIGKILL)
    (tmp_path / "payments.py").write_text(script)
    again = subprocess.run([sys.executable, "payments.py"], capture_output=True, **options)
    (entry,) = tmp_path.glob("ledger/*")
    assert again.stdout == f"done {entry.name}\n"
    surefoot = Path(sys.executable).with_name("surefoot")
    subprocess.run([surefoot, "rollback", ask.run, "--agent", "payments.py", "--yes"], check=True, **options)
    assert not entry.exists()
