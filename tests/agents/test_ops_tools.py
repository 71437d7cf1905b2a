"""The ops tools and their hooks, as plain functions."""

import os
import subprocess
import sys

import pytest

from surefoot import NOT_HAPPENED, NotYet, SurefootError, ToolContext, ToolError
from surefoot.agents.ops import tools
from surefoot.agents.ops.host import Scan
from surefoot.agents.ops.settings import Settings
from tests.agents.helpers import write_log


@pytest.fixture
def ctx(host, monkeypatch):
    monkeypatch.setattr(tools, "OVERSIZED_LOG", 200_000)
    return ToolContext(deps=Settings.from_environment(), run="run-1", idempotency_key="key-1")


def look(ctx):
    (log,) = tools.find_big_files(ctx).rotatable_logs
    return log.path


@pytest.mark.parametrize("way", ["file link", "folder link", "hard link", "dots", "same prefix"])
def test_file_outside_the_folders_is_not_rotated(host, ctx, way):
    target = host.outside / "app.log"
    if way == "same prefix":
        target = host.outside.rename(f"{host.logs}-old") / "app.log"
    lines, path = write_log(target), host.logs / "app.log"
    if way == "file link":
        path.symlink_to(target)
    elif way == "hard link":
        path.hardlink_to(target)
    elif way == "folder link":
        (host.logs / "sub").symlink_to(host.outside)
        path = host.logs / "sub" / "app.log"
    else:
        path = host.logs / ".." / target.parent.name / "app.log"
    assert tools.find_big_files(ctx).rotatable_logs == []
    with pytest.raises(ToolError, match="outside the folders"):
        tools.rotate_log(str(path), ctx)
    assert target.read_bytes() == lines


def test_data_files_are_not_offered_for_rotation(host, ctx):
    write_log(host.logs / "orders.csv")
    (host.logs / "000003.log").write_bytes(b"\0\1" * 200_000)
    found = tools.find_big_files(ctx)
    assert (found.rotatable_logs, len(found.other_files)) == ([], 2)
    assert "not text" in found.gaps[0]


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux tells how a file was opened.")
def test_log_whose_writer_does_not_append_is_refused(host, ctx):
    write_log(host.logs / "app.log")
    with (host.logs / "app.log").open("r+b"), pytest.raises(ToolError, match="not for appending"):
        tools.may_rotate(look(ctx), ctx)


def test_reconcile_finds_the_rotation_made_under_its_key(host, ctx):
    write_log(host.logs / "app.log")
    path = look(ctx)
    assert tools.find_rotation(path, ctx) is NOT_HAPPENED
    made = tools.rotate_log(path, ctx)
    assert tools.find_rotation(path, ctx) == made
    assert tools.find_rotation(path, ToolContext(deps=ctx.deps, idempotency_key="key-2")) is NOT_HAPPENED


def test_verify_fails_when_no_space_was_freed(host, ctx):
    (host.logs / "app.log").write_bytes(b"text\n" * 2000 + os.urandom(300_000))
    made = tools.rotate_log(look(ctx), ctx)
    tools.space_was_freed(made, ctx)
    (host.logs / "app.log").write_bytes(b"")
    (host.logs / "noise.log").write_bytes(os.urandom(8192).replace(b"\0", b"\1") + os.urandom(300_000))
    made = tools.rotate_log(look(ctx), ctx)
    with pytest.raises(ToolError, match="No space was freed"):
        tools.space_was_freed(made, ctx)


def test_verify_waits_for_a_service_that_is_starting(host, ctx):
    host.units(state="activating")
    with pytest.raises(NotYet):
        tools.service_is_up(tools.Restart(service="web.service", complaint=""), ctx)


def test_restart_that_is_denied_asks_for_permission(host, ctx):
    host.program("systemctl", "#!/bin/sh\necho 'Failed to restart web.service: Access denied' >&2; exit 1\n")
    with pytest.raises(ToolError, match="Access denied") as raised:
        tools.restart_service("web", ctx)
    assert raised.value.kind == "permission"
    assert "systemctl failed" in tools.list_services(ctx).gaps[0]


def test_recent_errors_are_grouped_and_hold_no_secret(host, ctx):
    host.program("journalctl", "#!/bin/sh\necho 'cannot reach pg://app:canary@db'\n")
    (host.logs / "app.log").write_text("".join(f"ERROR login {n} password=canary\nINFO fine\n" for n in range(3)))
    errors = tools.recent_errors(ctx)
    assert [(group.source, group.count) for group in errors.commonest] == [("app.log", 3), ("journal", 1)]
    assert "canary" not in errors.model_dump_json()


def test_processes_are_listed_without_their_command_lines(monkeypatch):
    monkeypatch.setattr("surefoot.agents.ops.host._TOP", 100_000)
    with subprocess.Popen([sys.executable, "-c", "input()", "canary"], stdin=subprocess.PIPE) as child:
        listed = tools.top_processes()
        child.communicate(b"\n")
    assert child.pid in [process.pid for process in listed.top]
    assert "canary" not in listed.model_dump_json()


def test_search_that_runs_out_of_time_says_so(host):
    write_log(host.logs / "app.log")
    scan = Scan([host.logs], seconds=0)
    assert list(scan) == []
    assert str(host.logs) in scan.gaps()[0]


@pytest.mark.parametrize(("name", "value"), [("FOLDERS", "/no/such"), ("SCAN", "/no/such"), ("SERVICES", "web,*")])
def test_bad_setting_is_named(monkeypatch, name, value):
    monkeypatch.setenv(f"SUREFOOT_OPS_{name}", value)
    with pytest.raises(SurefootError, match=f"SUREFOOT_OPS_{name}"):
        Settings.from_environment()
