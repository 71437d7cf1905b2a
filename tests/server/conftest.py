import os
import shutil
import socket

import platformdirs
import pytest

from surefoot.server import embedded, ports
from tests import new_servers


@pytest.fixture(autouse=True)
def _own_settings_and_ports(monkeypatch, tmp_path):
    """No test sees the developer's Temporal settings, takes the usual ports, or takes a port of a test beside it."""
    for name in [name for name in os.environ if name.startswith(("TEMPORAL_", "SUREFOOT_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(
        embedded, "_create_database", new_servers.create_database
    )  # These tests are about first starts.
    monkeypatch.setenv("TEMPORAL_CONFIG_FILE", str(tmp_path / "temporal.toml"))
    monkeypatch.setenv("SUREFOOT_HOME", str(tmp_path / "home"))
    first = 10_000 + 1_000 * (int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % 10)
    monkeypatch.setattr(ports, "_SPARE", range(first, first + 500))
    monkeypatch.setattr(ports, "USUAL", ports.choose())
    monkeypatch.setattr(ports, "_SPARE", range(first + 500, first + 1_000))


@pytest.fixture
def home_at(tmp_path):
    """Names homes, and stops their servers afterwards."""
    homes = []

    def name(folder):
        homes.append(tmp_path / folder)
        return homes[-1]

    yield name
    for home in homes:
        embedded.down(home)


@pytest.fixture
def home(home_at):
    return home_at("home")


@pytest.fixture(scope="session")
def _new_database(tmp_path_factory):
    home = tmp_path_factory.mktemp("template")
    embedded.up(home, scratch=True)
    embedded.down(home)
    return home / "server" / "data"


@pytest.fixture
def used(home, _new_database):
    """The home has a database already, which saves a test that is not about the first start half of its time."""
    shutil.copytree(_new_database, home / "server" / "data")


@pytest.fixture
def cache(monkeypatch, tmp_path):
    folder = tmp_path / "cache"
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda name: folder)
    return folder


@pytest.fixture
def refusing():
    """A port that is ours, and refuses connections."""
    with socket.socket() as own:
        own.bind(("127.0.0.1", 0))
        yield own


@pytest.fixture
def mute():
    """A port that takes connections and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as own:
        yield own
