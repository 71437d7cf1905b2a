import io
import os
import shutil
import sys
import uuid
from pathlib import Path

import pytest

from surefoot.cli import main
from surefoot.runtime import loading
from surefoot.server import embedded
from tests.processes import ENGINE, Commands, Done


@pytest.fixture
def name():
    """An agent's name that no other test has, so that no worker takes another test's runs."""
    return f"shop{uuid.uuid4().hex[:8]}"


def new_server(tmp_path_factory):
    home = tmp_path_factory.mktemp("server")
    try:
        yield embedded.up(home, scratch=True)
    finally:
        embedded.down(home)


@pytest.fixture(scope="session")
def surefoot_server(tmp_path_factory):
    """Each test has a new home, whose record replays every run on the server. So no other folder's runs are here."""
    yield from new_server(tmp_path_factory)


@pytest.fixture
def own_server(tmp_path_factory):
    """For a test that pauses, caps or grants. That registers its database, and would hold other tests' writes."""
    yield from new_server(tmp_path_factory)


@pytest.fixture
def surefoot(request, tmp_path, name):
    """Real processes, in a folder that holds shop.py and team.py."""
    for file in ("shop.py", "team.py"):
        shutil.copy(Path(__file__).with_name(file), tmp_path)
    server = request.getfixturevalue("own_server" if "own_server" in request.fixturenames else "surefoot_server")
    with Commands(server, tmp_path, ENGINE) as commands:
        commands.env["SHOP_NAME"] = name
        yield commands


@pytest.fixture
def own_imports(monkeypatch, tmp_path):
    """What a test loads from its folder is forgotten afterwards."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(loading, "_folders", set())
    yield
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.fixture
def cli(surefoot, own_imports, monkeypatch, capsys):
    """`main()` in this process, with the same folder and settings. It saves a second of imports each time."""
    for variable in os.environ.keys() - surefoot.env.keys() - {"PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(variable)
    for variable, value in surefoot.env.items():
        monkeypatch.setenv(variable, value)
    monkeypatch.setattr(sys, "stdin", io.StringIO())

    def call(*arguments, code=0):
        with pytest.raises(SystemExit) as exited:
            main(list(map(str, arguments)))
        return Done(exited.value.code, *capsys.readouterr()).expect(code)

    return call


@pytest.fixture
def ledger(tmp_path):
    """The lines that shop.py has noted: those that start with any of the words."""
    path = tmp_path / "ledger.txt"
    path.touch()
    return lambda *words: [line for line in path.read_text().splitlines() if line.startswith(words)]
