"""The ready-made agents use only the public API, so `surefoot init --from` can copy each as a project."""

import ast
import sys
from importlib import import_module
from pathlib import Path

import pytest

from surefoot.cli import main
from surefoot.runtime.loading import READY_MADE
from tests.frozen.surface_python import MODULES
from tests.processes import ENGINE, Commands
from tests.smtp import SmtpServer

ROOT = Path(__file__).parents[2]

WITHOUT_ORIGINALS = (sys.executable, str(Path(__file__).with_name("without_originals.py")))


def init(*arguments):
    with pytest.raises(SystemExit) as exited:
        main(["init", *map(str, arguments)])
    return exited.value.code


def imported_names(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = "." * node.level + f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from (prefix + alias.name for alias in node.names)


def test_ready_made_agents_and_examples_import_only_public_names():
    modules = [import_module(f"surefoot{suffix}") for suffix in MODULES]
    public = {f"{module.__name__}.{name}" for module in modules for name in module.__all__}
    files = [*ROOT.glob("surefoot/agents/**/*.py"), *ROOT.glob("examples/**/*.py")]
    used = {name for file in files for name in imported_names(file) if name.startswith(("surefoot", "."))}
    assert "surefoot.Agent" in used
    assert {name for name in used - public if not name.startswith("surefoot.agents.")} == set()


# The next test has the refund agent.
@pytest.mark.parametrize("name", [name for name in READY_MADE if name != "refund"])
def test_copy_passes_its_own_evals_outside_the_checkout_and_sends_no_mail(surefoot_server, tmp_path, name):
    assert init(tmp_path / "my project", "--from", name) == 0
    with Commands(surefoot_server, tmp_path, ENGINE) as commands, SmtpServer() as smtp:
        commands.env |= smtp.environment
        commands.run("eval", "my project/evals.py", program=WITHOUT_ORIGINALS)
    assert smtp.messages == []


def test_renamed_copy_runs_its_own_code_and_its_evals_pass_and_ignore_the_real_settings(surefoot_server, tmp_path):
    assert init(tmp_path, "--from", "refund") == 0
    for file, old, new in [("__init__.py", '    "refund",', '    "returns",'), ("policy.py", "DAYS = 30", "DAYS = 8")]:
        path = tmp_path / "refund_agent/refund" / file
        path.write_text(path.read_text().replace(old, new))
    with Commands(surefoot_server, tmp_path, ENGINE) as commands:
        run = commands.run("run", "agent.py", "Refund order 1006", "--json").json
        assert (run["agent"], "refunds end after 8" in run["answer"]["message"]) == ("returns", True)
        commands.run("eval", "evals.py", program=WITHOUT_ORIGINALS, SUREFOOT_REFUND_URL="not a URL")


def test_unknown_agent_or_an_existing_file_writes_nothing(tmp_path, capsys):
    folder = tmp_path / "project"
    assert init(folder, "--from", "refunds") == 2
    assert "one of: ops, refund" in capsys.readouterr().err
    assert not folder.exists()
    folder.mkdir()
    (folder / "evals.py").write_text("mine")
    assert init(folder, "--from", "refund") == 1
    assert [path.read_text() for path in folder.iterdir()] == ["mine"]
