import os

import pytest

from tests.postgres import postgres  # noqa: F401


@pytest.fixture(autouse=True)
def _own_settings(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith(("TEMPORAL_", "SUREFOOT_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("TEMPORAL_CONFIG_FILE", str(tmp_path / "temporal.toml"))
    monkeypatch.setenv("SUREFOOT_HOME", str(tmp_path / "home"))
