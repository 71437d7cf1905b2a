import json
import os
import shutil
import signal
import socket
import sqlite3
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta

import httpx
import psutil
import pytest
from temporalio import workflow
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import WorkflowExecutionStatus
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from surefoot.core.errors import SurefootError
from surefoot.server import embedded, namespace, ports, process
from surefoot.server.binary import find_temporal
from surefoot.server.connection import connect_to
from surefoot.server.embedded import down, running, up
from tests.server.helpers import crash, eventually, ports_of, script, servers_in

UP = """
import pathlib, signal, sys
from surefoot.server.embedded import up
server = up(pathlib.Path(sys.argv[1]), scratch=True)
signal.signal(signal.SIGHUP, signal.SIG_IGN)  # So that a test can send a second signal.
print(server.pid, flush=True)
if sys.argv[2:]:
    signal.pause()
"""


def up_command(home, *stay):
    command = [sys.executable, "-c", UP, str(home), *stay]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True)


async def client_of(server):
    return (await connect_to(server)).temporal


async def retention(server):
    service = (await client_of(server)).workflow_service
    found = await service.describe_namespace(DescribeNamespaceRequest(namespace="default"))
    return found.config.workflow_execution_retention_ttl.ToTimedelta()


async def start_run(server):
    await (await client_of(server)).start_workflow("Waits", id="kept", task_queue="q")


async def runs_kept(server):
    description = await (await client_of(server)).get_workflow_handle("kept").describe()
    return description.status == WorkflowExecutionStatus.RUNNING


@workflow.defn
class Waits:
    released = False

    @workflow.run
    async def run(self) -> str:
        await workflow.wait_condition(lambda: self.released)
        return "released"

    @workflow.signal
    def release(self) -> None:
        self.released = True


def test_server_is_private_on_the_usual_ports_syncs_fully_and_is_up_until_down(home):
    assert running(home) is None
    assert down(home) is False
    assert not home.exists()

    server = up(home)
    started = psutil.Process(server.pid)
    assert up(home) == running(home) == server
    assert httpx.get(server.ui, trust_env=False, timeout=60).status_code == 200
    assert ports_of(server) == ports.USUAL
    assert {socket.laddr.ip for socket in started.net_connections("inet")} == {"127.0.0.1"}
    assert stat.S_IMODE(home.stat().st_mode) == 0o700
    assert {"synchronous=FULL", "journal_mode=WAL"} <= set(started.cmdline())

    assert down(home) is True
    assert not process.alive(started)
    assert running(home) is None
    assert down(home) is False


async def test_scratch_server_keeps_its_first_run_for_years_and_takes_no_other_servers_ports_or_settings(
    home, monkeypatch
):
    monkeypatch.setenv("TEMPORAL_API_KEY", "for-the-cloud")
    server = up(home, scratch=True)
    client = await client_of(server)
    await (await client.start_workflow("Waits", id="first", task_queue="q")).terminate()
    # No API tells when a run will be deleted, and the namespace's setting can differ from what was applied.
    with closing(sqlite3.connect(home / "server" / "data" / "temporal.db")) as database:
        [(deletion,)] = database.execute("select max(visibility_timestamp) from timer_tasks")
    assert int(deletion[:4]) >= datetime.now(UTC).year + 9

    assert set(ports_of(server)).isdisjoint(ports.USUAL)
    variables = psutil.Process(server.pid).environ()
    assert [name for name in variables if name.startswith("TEMPORAL_")] == ["TEMPORAL_VERSION_CHECK_DISABLED"]


async def test_odd_home_that_the_user_made_keeps_its_mode_and_holds_its_own_database(home_at, tmp_path):
    home = home_at("-dash\nline with space q?x=1#y%41 é'\"$z")
    home.mkdir()
    home.chmod(0o755)
    server = up(home, scratch=True)
    assert running(home) == server
    assert await retention(server) == timedelta(days=3650)
    assert list(tmp_path.rglob("*.db")) == [home / "server" / "data" / "temporal.db"]
    assert stat.S_IMODE(home.stat().st_mode) == 0o755
    assert stat.S_IMODE((home / "server").stat().st_mode) == 0o700


@pytest.mark.parametrize("name", ["file", "file/below"])
def test_unusable_home_names_the_setting(tmp_path, name):
    (tmp_path / "file").touch()
    with pytest.raises(SurefootError, match="SUREFOOT_HOME"):
        up(tmp_path / name, scratch=True)
    assert running(tmp_path / name) is None
    assert down(tmp_path / name) is False


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_server_outlives_the_command_and_holds_none_of_its_pipes(home, used, ending):
    with up_command(home, "stay") as command:
        try:
            pid = int(command.stdout.readline())
            assert psutil.Process(command.pid).children(recursive=True) == []
            assert os.getsid(pid) != command.pid
            os.killpg(command.pid, signal.SIGHUP)
            os.killpg(command.pid, ending)
            command.terminate()  # In the background, the command ignores SIGINT.
            command.communicate(timeout=60)
        finally:
            command.kill()
    assert up(home, scratch=True).pid == pid


def test_commands_at_once_share_one_server(home):
    commands = [up_command(home) for _ in range(3)]
    pids = {int(command.communicate(timeout=150)[0]) for command in commands}
    assert [command.returncode for command in commands] == [0] * 3
    assert servers_in(home) == list(pids)
    assert len(pids) == 1


@pytest.mark.parametrize("moment", ["data.new/temporal.db", "data/temporal.db"])
@pytest.mark.parametrize("server_too", [False, True])
async def test_first_start_that_was_killed_is_made_good(home, moment, server_too):
    find_temporal()
    with up_command(home, "stay") as command:
        try:
            eventually(lambda: (home / "server" / moment).exists() or running(home))
        finally:
            os.killpg(command.pid, signal.SIGKILL)
    if server_too:
        process.kill(process.find(home / "server" / "data.new") + process.find(home / "server" / "data"))

    server = up(home, scratch=True)
    assert await retention(server) == timedelta(days=3650)
    assert servers_in(home) == [server.pid]


def test_server_that_is_still_starting_is_adopted(home, used, monkeypatch):
    launch, launched = process.launch, []

    def launch_and_die(*arguments):
        launched.extend(launch(*arguments))
        raise KeyboardInterrupt

    monkeypatch.setattr(process, "launch", launch_and_die)
    with pytest.raises(KeyboardInterrupt):
        up(home, scratch=True)
    monkeypatch.setattr(process, "launch", launch)
    assert up(home, scratch=True).pid == launched[0].pid


async def test_run_and_live_worker_survive_a_stop_and_a_kill(home, used):
    first = up(home)
    client = await client_of(first)
    async with Worker(client, task_queue="q", workflows=[Waits], workflow_runner=UnsandboxedWorkflowRunner()):
        before_stop = await client.start_workflow(Waits.run, id="stopped", task_queue="q")
        down(home)
        second = up(home)
        before_kill = await client.start_workflow(Waits.run, id="killed", task_queue="q")
        os.kill(second.pid, signal.SIGKILL)
        third = up(home)
        assert len({first.pid, second.pid, third.pid}) == 3
        assert ports_of(first) == ports_of(second) == ports_of(third)
        for run in (before_stop, before_kill):
            await run.signal(Waits.release)
            assert await run.result() == "released"
    assert await retention(third) == timedelta(days=3650)


def test_ports_found_when_the_usual_were_taken_are_kept(home, used):
    with ExitStack() as taken:
        for port in ports.USUAL:
            taken.enter_context(socket.create_server(("127.0.0.1", port)))
        first = up(home)
    assert set(ports_of(first)).isdisjoint(ports.USUAL)
    crash(first)
    assert ports_of(up(home)) == ports_of(first)


async def test_another_homes_server_on_our_ports_is_not_ours(home, used, home_at):
    ours, theirs = home, home_at("theirs")
    shutil.copytree(ours, theirs)
    first = up(ours)
    await start_run(first)
    crash(first)
    other = up(theirs)
    assert ports_of(other) == ports_of(first)

    assert running(ours) is None
    assert down(ours) is False
    moved = up(ours)
    assert set(ports_of(moved)).isdisjoint(ports_of(other))
    assert await runs_kept(moved)
    assert running(theirs) == other


@pytest.mark.parametrize("lost", ["grpc", "ui"])
def test_port_lost_to_another_server_at_the_last_moment_is_replaced(home, used, surefoot_server, monkeypatch, lost):
    choose = ports.choose
    contested = [choose()._replace(**{lost: getattr(ports_of(surefoot_server), lost)})]
    monkeypatch.setattr(ports, "choose", lambda *preferred: contested.pop() if contested else choose(*preferred))
    ours = up(home, scratch=True)
    assert not contested
    assert set(ports_of(ours)).isdisjoint(ports_of(surefoot_server))


def test_homes_that_start_at_once_each_get_their_own(home_at):
    homes = [home_at(name) for name in "abc"]
    with ThreadPoolExecutor(3) as pool:
        servers = list(pool.map(up, homes))
    assert len({port for server in servers for port in ports_of(server)}) == 6
    assert [servers_in(home) for home in homes] == [[server.pid] for server in servers]


def test_only_the_server_is_found_in_its_folder_through_a_link_and_whatever_its_state_file_says(home, used, tmp_path):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, cwd=home / "server" / "data") as shell:
        assert running(home) is None
        assert down(home) is False
        server = up(home, scratch=True)
        assert server.pid != shell.pid
        assert shell.poll() is None
    (tmp_path / "link").symlink_to(home)
    assert up(tmp_path / "link", scratch=True) == server
    (home / "server" / "ports.json").write_text('{"grpc": ')
    assert running(home) == up(home, scratch=True) == server
    assert json.loads((home / "server" / "ports.json").read_text()) == ports_of(server)._asdict()


@pytest.mark.parametrize(
    "damage",
    [b"", b"\xff\x00", b"[]", b"null", b'{"grpc": 1}', b'{"grpc": "x", "ui": 2000}', b'{"grpc": 70000, "ui": 2000}'],
)
def test_damaged_state_file_counts_as_none(tmp_path, damage):
    (tmp_path / "ports.json").write_bytes(damage)
    assert ports.recall(tmp_path / "ports.json") is None


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux names a deleted working folder.")
def test_server_whose_home_was_deleted_is_replaced(home, used):
    orphan = psutil.Process(up(home, scratch=True).pid)
    shutil.rmtree(home)
    assert running(home) is None
    assert servers_in(home) == [orphan.pid]
    fresh = up(home, scratch=True)
    assert not process.alive(orphan)
    assert servers_in(home) == [fresh.pid]


def test_damaged_database_is_reported_and_kept_and_a_long_log_is_set_aside(home, monkeypatch):
    database, log = embedded.database_file(home), home / "server" / "server.log"
    database.parent.mkdir(parents=True)
    database.write_text("damaged " * 1000)
    log.write_text("old\n" * 100)
    monkeypatch.setattr(embedded, "_LOG_BYTES", 100)
    with pytest.raises(SurefootError, match=r"(?s)server\.log.*not a database"):
        up(home, scratch=True)
    assert database.read_text() == "damaged " * 1000
    assert log.with_suffix(".log.old").read_text() == "old\n" * 100
    assert "old\n" not in log.read_text()


def test_server_that_dies_at_start_shows_the_end_of_its_log(home, tmp_path, monkeypatch):
    broken = script(tmp_path / "temporal", 'seq 1000; echo "out of disk" >&2; exit 1')
    monkeypatch.setattr(embedded, "find_temporal", lambda: broken)
    with pytest.raises(SurefootError, match=r"1000\n  out of disk") as error:
        up(home, scratch=True)
    assert len(str(error.value).splitlines()) < 20


def test_crash_shows_its_cause_and_not_its_stack(home, tmp_path, monkeypatch):
    broken = script(tmp_path / "temporal", 'echo "panic: no memory"; echo; echo "goroutine 1 [running]:"; seq 1000')
    monkeypatch.setattr(embedded, "find_temporal", lambda: broken)
    with pytest.raises(SurefootError, match="panic: no memory"):
        up(home, scratch=True)


def test_crash_that_leaves_half_a_database_is_tried_again_from_nothing_and_a_backup_is_kept(
    home, tmp_path, monkeypatch
):
    (home / "server" / "data").mkdir(parents=True)
    (home / "server" / "data" / "backup.db").write_text("All that is left beside a removed database.")
    crashed = tmp_path / "crashed"
    crash_once = f"[ -e '{crashed}' ] || {{ touch '{crashed}'; echo half > temporal.db; exit 2; }}"
    unlucky = script(tmp_path / "temporal", f"{crash_once}\nexec '{find_temporal()}' \"$@\"")
    monkeypatch.setattr(embedded, "find_temporal", lambda: unlucky)
    assert up(home, scratch=True) == running(home)
    assert crashed.exists()
    assert len(list(home.rglob("backup.db"))) == 1


def test_server_that_never_listens_is_not_left_behind(home, tmp_path, monkeypatch):
    stuck = script(tmp_path / "temporal", f"exec '{sys.executable}' -c 'import signal; signal.pause()' \"$@\"")
    monkeypatch.setattr(embedded, "find_temporal", lambda: stuck)
    monkeypatch.setattr(embedded, "START_SECONDS", 0.5)
    with pytest.raises(SurefootError, match="did not start"):
        up(home, scratch=True)
    assert servers_in(home) == []


def test_server_behind_a_wrapper_script_is_found_and_stopped(home, used, tmp_path, monkeypatch):
    wrapper = script(tmp_path / "temporal", f"'{find_temporal()}' \"$@\"; echo ended")
    monkeypatch.setattr(embedded, "find_temporal", lambda: wrapper)
    server = up(home, scratch=True)
    assert running(home) == server
    assert len(servers_in(home)) == 2
    assert down(home) is True
    assert servers_in(home) == []


async def test_frozen_server_is_replaced_by_up_and_killed_by_down(home, used, monkeypatch):
    frozen = up(home, scratch=True)
    await start_run(frozen)
    psutil.Process(frozen.pid).suspend()
    start = embedded._start
    with monkeypatch.context() as impatient:
        impatient.setattr(embedded, "START_SECONDS", 0.5)
        impatient.setattr(namespace, "ANSWER_SECONDS", 0.5)
        impatient.setattr(embedded, "_start", lambda *arguments: impatient.undo() or start(*arguments))
        fresh = up(home, scratch=True)
    assert servers_in(home) == [fresh.pid] != [frozen.pid]
    assert await runs_kept(fresh)

    frozen_again = psutil.Process(fresh.pid)
    frozen_again.suspend()
    monkeypatch.setattr(process, "STOP_SECONDS", 0.2)
    assert down(home) is True
    eventually(lambda: not process.alive(frozen_again))


@workflow.defn
class Naps:
    @workflow.run
    async def run(self) -> float:
        """The shortest of several short sleeps, which a busy machine hardly moves."""
        naps = []
        for _ in range(10):
            began = workflow.time()
            await workflow.sleep(0.05)
            naps.append(workflow.time() - began)
        return min(naps[1:])


async def test_short_timer_is_not_stretched_to_a_second(surefoot_server):
    client = await client_of(surefoot_server)
    async with Worker(client, task_queue="naps", workflows=[Naps], workflow_runner=UnsandboxedWorkflowRunner()):
        assert await client.execute_workflow(Naps.run, id="naps", task_queue="naps") < 0.7
