"""`surefoot demo crash`, as real processes."""

import asyncio
import os
import signal
import sys

import psutil
import pytest


@pytest.fixture
async def demo(surefoot_server, tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("TEMPORAL_")}
    environment |= {
        "TEMPORAL_ADDRESS": surefoot_server.address,
        "SUREFOOT_UI_URL": "http://ui.invalid",
        "SUREFOOT_HEARTBEAT": "4",
        "TMPDIR": str(tmp_path),
    }
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-c", "from surefoot.cli import main; main(['demo', 'crash'])"),
        stdout=asyncio.subprocess.PIPE,
        env=environment,
    )
    yield process
    if process.returncode is None:
        process.kill()
        await process.communicate()


async def test_killed_refund_is_reconciled_and_the_ledger_shows_it_once(demo):
    said = (await demo.communicate())[0].decode()
    assert demo.returncode == 0, said
    story = ["approves it", "SIGKILL", "outcome unknown", "reconcile hook", "verified", "1. refund of 49.90", "Web UI"]
    places = [said.index(words) for words in story]
    assert places == sorted(places)
    assert "2. refund" not in said


async def test_ctrl_c_leaves_no_process_and_no_scratch_folder(demo, tmp_path):
    await demo.stdout.readuntil(b"Started a worker")
    children = psutil.Process(demo.pid).children()
    assert len(children) == 2
    demo.send_signal(signal.SIGINT)
    await demo.communicate()
    assert demo.returncode == 130
    assert [child for child in children if child.is_running()] == []
    assert list(tmp_path.glob("surefoot-crash-*")) == []
