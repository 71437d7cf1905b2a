import shlex
import sys

import pytest

from surefoot.cli.app import SECTIONS
from surefoot.server import embedded


def test_init_writes_an_agent_that_runs_and_a_test_that_passes(surefoot, cli, tmp_path):
    steps = cli("init", "my agent").out
    # A user does not have these plugins, and they take seconds to import.
    without = ("-p", "no:langsmith_plugin", "-p", "no:schemathesis", "-p", "no:hypothesispytest")
    assert "2 passed" in surefoot.run("-m", "pytest", *without, "my agent", program=(sys.executable,)).out

    first = next(line for line in steps.splitlines() if line.startswith("  surefoot run"))
    assert "Answer, from rules" in cli(*shlex.split(first)[1:], "--yes").out
    assert (tmp_path / "my agent/shopping.txt").read_text() == "milk\n"
    assert "Added eggs. Added tea." in cli("run", "my agent/agent.py", "Add eggs and tea", "--yes").out


def test_init_names_the_pytest_that_pip_will_install_in_an_inactive_environment(cli, monkeypatch, tmp_path):
    scripts = tmp_path / "env/bin"
    scripts.mkdir(parents=True)
    (scripts / "pip").touch(mode=0o700)
    monkeypatch.setattr("sysconfig.get_path", lambda name: str(scripts))
    monkeypatch.setattr("surefoot.cli.commands.init.find_spec", lambda name: None)
    assert "  env/bin/pip install pytest pytest-asyncio\n  env/bin/pytest test_agent.py\n" in cli("init").out


def test_init_overwrites_nothing(cli, tmp_path):
    (tmp_path / "test_agent.py").write_text("mine")
    assert "Nothing was written" in cli("init", code=1).err
    assert (tmp_path / "test_agent.py").read_text() == "mine"
    assert not (tmp_path / "agent.py").exists()


def test_demo_with_no_terminal_approves_its_own_action_and_leaves_the_server_up(surefoot, cli, monkeypatch, tmp_path):
    del surefoot.env["TEMPORAL_ADDRESS"]
    monkeypatch.delenv("TEMPORAL_ADDRESS")
    home = tmp_path / "home"
    server = embedded.up(home, scratch=True)
    try:
        done = surefoot.run("demo")
        assert "the demo approves its own action" in done.err
        assert "Empties checkout.log" in done.err
        for expected in ("Answer, from rules", "symptoms:", "approved by the demo", f"{server.ui}/", "surefoot down"):
            assert expected in done.out
        assert server.ui in cli("up").out
        assert cli("list", "--json").json == []
        assert "has stopped" in cli("down").out
        assert embedded.running(home) is None
    finally:
        embedded.down(home)


def test_doctor_starts_nothing_and_shows_no_key(cli, monkeypatch, tmp_path):
    monkeypatch.delenv("TEMPORAL_ADDRESS")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-canary-0123456789")
    monkeypatch.setenv("SUREFOOT_MODEL", "openai:m")
    healthy = cli("doctor").out
    assert "not running" in healthy
    assert "the key in OPENAI_API_KEY" in healthy
    assert "canary" not in healthy
    assert not (tmp_path / "home").exists()

    monkeypatch.setenv("SUREFOOT_MODEL", "anthropic:m")
    monkeypatch.setenv("SUREFOOT_HOME", str(tmp_path / "shop.py" / "home"))
    broken = cli("doctor", code=1).out
    assert "Set ANTHROPIC_API_KEY" in broken
    assert "Set SUREFOOT_HOME" in broken


def test_help_imports_nothing_slow(surefoot, cli):
    surefoot.preload = ()
    done = surefoot.run("--help", PYTHONPROFILEIMPORTTIME="1")
    imported = {line.rpartition("|")[2].strip() for line in done.err.splitlines()}
    assert "typer" in imported
    assert not imported & {"asyncio", "httpx", "pydantic", "rich.console", "structlog", "temporalio"}
    every_command = "from surefoot.cli import app; app.build(list(app._SUMMARIES)); import sys; print(*sys.modules)"
    imported = surefoot.run("-c", every_command, program=(sys.executable,)).out.split()
    assert not {"httpx", "pydantic", "structlog", "temporalio"}.intersection(imported)
    assert cli("--version").out.startswith("surefoot 0.")


def test_every_command_has_help(cli):
    for name, summary in (each for section in SECTIONS.values() for each in section.items()):
        said = " ".join(cli(name, "--help").out.split())
        assert f"Usage: surefoot {name}" in said
        assert summary in said


@pytest.mark.usefixtures("own_server")  # `doctor` reads only a few runs, and open ones come first.
def test_doctor_names_the_option_for_an_exception_that_a_tool_does_not_declare(cli, name, tmp_path):
    (tmp_path / "bank.py").write_text(
        "from surefoot import Agent, tool\n"
        "from surefoot.testing import ScriptedModel, call\n"
        "@tool(effect='read', attempts=1, needed=False)\n"
        "def balance() -> int:\n"
        "    raise ValueError('Insufficient balance')\n"
        f"agent = Agent({name!r}, tools=[balance], model=ScriptedModel(call(balance), 'No.'))\n"
    )
    cli("run", "bank.py", "Look")
    assert 'errors={ValueError: "refused"}' in " ".join(cli("doctor").out.split())
