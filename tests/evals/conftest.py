import os

import pytest

from tests.cli.conftest import cli, name, own_imports, surefoot

__all__ = ["cli", "name", "own_imports", "surefoot"]


@pytest.fixture(autouse=True)
def settings(monkeypatch):
    for variable in [variable for variable in os.environ if variable.endswith("_MODEL")]:
        monkeypatch.delenv(variable)
    # On a busy machine, a worker that is only slow must not count as lost.
    monkeypatch.setenv("SUREFOOT_HEARTBEAT", "60")
