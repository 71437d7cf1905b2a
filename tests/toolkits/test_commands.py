"""The commands toolkit, on real programs in the test's own folders."""

import os
import socket
import sys

import pytest
from filelock import FileLock

from surefoot import Agent, DefinitionError, ToolContext, ToolError
from surefoot.testing import ScriptedModel, call
from surefoot.toolkits import commands
from surefoot.toolkits.command_process import bubblewrap
from tests import conda

# The child holds a lock for as long as it lives, and the program goes on only once it has it.
LEAVES_A_CHILD = """
import fcntl, os, signal
fcntl.flock(os.open("lock", os.O_CREAT | os.O_RDWR), fcntl.LOCK_EX)
if not os.fork():
    signal.pause()
open("forked", "w").close()
"""


def python(code, *arguments, effect="read", ctx=None, **options):
    program = {"command": [sys.executable, "-ISc", code], "effect": effect}
    (made,) = commands({"python": program}, **{"sandbox": False} | options)
    return made(ctx or ToolContext(), arguments)


def child_is_gone(folder):
    with FileLock(folder / "lock", timeout=60):
        return (folder / "forked").exists()


def test_arguments_meet_no_shell_and_the_program_gets_no_input_or_secrets(monkeypatch):
    monkeypatch.setenv("WORKER_ONLY", "1")
    texts = ["a b; echo c", "$(echo d)", "*", "$HOME", "", "Zoë"]
    code = "import os, sys; print(sys.argv[1:], sorted(os.environ), repr(sys.stdin.read()), os.listdir())"
    assert python(code, *texts, env={"A": "1"}).stdout == f"{texts} ['A', 'HOME', 'LANG', 'PATH'] '' []\n"
    done = python("import os; os.write(2, b'\\xff' + os.environb[b'API_KEY']); os._exit(3)", env={"API_KEY": "canary"})
    assert (done.exit_code, done.stderr, done.stopped) == (3, "\ufffd[hidden]", None)


def test_arguments_can_be_narrowed():
    some, none = commands(
        {"echo": {"command": ["echo", "order"], "arguments": [r"\d+"]}, "pwd": {"arguments": []}}, sandbox=False
    )
    assert some(ToolContext(), ["7"]).stdout == "order 7\n"
    for made, argument in [(some, "7x"), (some, "7\n"), (some, "\0"), (some, "7" * 20_000), (none, "-P")]:
        with pytest.raises(ToolError) as caught:
            made(ToolContext(), [argument])
        assert caught.value.kind == "refused"


def test_whole_group_ends_with_the_program(tmp_path):
    assert python(LEAVES_A_CHILD, folder=tmp_path).exit_code == 0
    assert child_is_gone(tmp_path)


def test_whole_group_ends_at_the_output_cap(tmp_path):
    done = python(LEAVES_A_CHILD + "while True: print('x' * 99)", folder=tmp_path, max_bytes=1000)
    assert (len(done.stdout), "1000 bytes" in done.stopped, child_is_gone(tmp_path)) == (1000, True, True)


def test_time_cap_and_cancel_end_a_program_and_leave_a_write_unknown():
    hangs = "import os, signal; os.close(1); os.close(2); signal.pause()"
    assert "0.1 seconds" in python(hangs, timeout=0.1).stopped
    assert "cancelled" in python(hangs, ctx=ToolContext(cancelled=True)).stopped
    with pytest.raises(ToolError) as caught:
        python(hangs, timeout=0.1, effect="write")
    assert caught.value.kind == "timeout"


def test_memory_and_file_size_are_limited(tmp_path):
    assert "MemoryError" in python("bytearray(200 * 2**20)", max_memory_mb=100).stderr
    done = python("open('big', 'wb').write(bytes(3 * 2**20))", max_file_mb=1, folder=tmp_path)
    assert (done.exit_code, (tmp_path / "big").stat().st_size) == (1, 2**20)


@pytest.mark.parametrize("installed", [False, True])
def test_required_sandbox_that_cannot_be_had_refuses(tmp_path, monkeypatch, installed):
    (required,), (auto,) = (commands(["touch"], folder=tmp_path, sandbox=each) for each in (True, "auto"))
    if installed:
        (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'No permission to make a namespace' >&2; exit 1\n")
        (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ToolError, match="No permission" if installed else "not on the worker's PATH"):
        required(ToolContext(), ["made"])
    assert not (tmp_path / "made").exists()
    assert (auto(ToolContext(), ["made"]).sandboxed, (tmp_path / "made").exists()) == (False, True)


def test_sandbox_confines_files_and_network_or_else_refuses(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{conda.install('bubblewrap') / 'bin'}{os.pathsep}{os.environ['PATH']}")
    work, shared, private = tmp_path / "work", tmp_path / "shared", tmp_path / "private"
    work.mkdir()
    shared.write_text("shared")
    private.write_text("private")
    options = {"folder": work, "sandbox": True, "readable": [shared, sys.prefix, sys.base_prefix]}
    if bubblewrap(required=False) is None:
        with pytest.raises(ToolError, match="a sandbox is required"):
            python("pass", **options)
        return
    cat, touch, look = commands(
        {"cat": {"effect": "read"}, "touch": None, "look": {"command": ["touch"], "effect": "read"}}, **options
    )
    seen = cat(ToolContext(), [str(shared), str(private)])
    assert (seen.stdout, seen.exit_code, seen.sandboxed) == ("shared", 1, True)
    assert "Read-only" in look(ToolContext(), ["by-a-read"]).stderr
    assert "Read-only" in touch(ToolContext(), ["by-a-write", str(shared)]).stderr
    assert [each.name for each in work.iterdir()] == ["by-a-write"]
    with socket.create_server(("127.0.0.1", 0)) as server:
        connects = f"import socket; socket.socket().connect({server.getsockname()})"
        assert "ConnectionRefusedError" in python(connects, **options).stderr
        assert python(connects, network=True, **options).exit_code == 0
    escapes = LEAVES_A_CHILD.replace(
        "    signal.pause()", "    os.setsid(); print('x' * 99, flush=True); signal.pause()"
    )
    escapes = escapes.replace("if not os.fork()", "open('forked', 'w').close()\nif not os.fork()") + "signal.pause()"
    with pytest.raises(ToolError, match="10 bytes"):
        python(escapes, effect="write", max_bytes=10, **options)
    assert child_is_gone(work)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"programs": "ls"}, "list of names"),
        ({"programs": ["ls -l"]}, "fixed arguments"),
        ({"programs": {"ls": {"efect": "read"}}}, "at 'efect'.*The options are: .*effect"),
        ({"programs": {"ls": {"command": "ls -l"}}}, "list of strings"),
        ({"programs": {"ls": {"arguments": ["*"]}}}, "regular expression"),
        ({"programs": {"ls": {"arguments": None}}}, "list of strings"),
        ({"folder": "no/such/folder"}, "not a folder"),
        ({"env": {"HTTP_PORT": 80}}, "HTTP_PORT"),
        ({"sandbox": "yes"}, "sandbox"),
        ({"timeout": 0}, "timeout"),
    ],
)
def test_bad_options_are_refused_at_definition(options, cause):
    with pytest.raises(DefinitionError, match=cause):
        commands(**{"programs": ["ls"]} | options)


async def test_a_read_runs_at_once_and_a_write_waits_for_approval_and_is_judged_by_its_exit_code(harness, tmp_path):
    programs = {"ls": {"effect": "read"}, "mkdir": {"arguments": ["[a-z/]+"]}}
    tools = commands(programs, folder=tmp_path, prefix="staging", environments=["staging"], sandbox=False)
    model = ScriptedModel(
        [call("staging_run_ls"), call("staging_run_mkdir", arguments=["../up"])],
        call("staging_run_mkdir", arguments=["made"]),
        call("staging_run_mkdir", arguments=["no/parent"]),
        call("give_up", reason="It failed."),
    )
    run = await harness.run(Agent("desk", tools=tools), "Make a folder", model=model, environment="staging")
    assert ([each.error for each in run.calls[:2]], (tmp_path / "made").exists()) == ([None, "refused"], False)
    run = await harness.approve(await harness.approve(run))
    assert ([each.verified for each in run.effects], (tmp_path / "made").is_dir()) == ([True, False], True)
