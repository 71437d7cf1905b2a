import os

import httpx
import pytest

from surefoot.agents.payments.client import running
from tests.agents.helpers import FakeHost, Service


@pytest.fixture(autouse=True)
def settings(monkeypatch, tmp_path):
    """None of the developer's own settings, so that no test reaches their services, logs or model."""
    for name in list(os.environ):
        if name.startswith(
            (
                "SUREFOOT_OPS_",
                "SUREFOOT_CALENDAR_",
                "SUREFOOT_SMTP_",
                "SUREFOOT_REFUND_",
                "SUREFOOT_INVOICE_",
                "SUREFOOT_MODEL",
            )
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("SUREFOOT_HOME", str(tmp_path / "home"))
    # On a busy machine, a worker that is only slow must not count as lost.
    monkeypatch.setenv("SUREFOOT_HEARTBEAT", "60")


@pytest.fixture
async def service(monkeypatch, tmp_path):
    """A payments process with a new database, which both agents are pointed at."""
    async with running(tmp_path / "payments.db") as url:
        monkeypatch.setenv("SUREFOOT_REFUND_URL", url)
        monkeypatch.setenv("SUREFOOT_INVOICE_URL", url)
        async with httpx.AsyncClient(base_url=url, timeout=60, trust_env=False) as http:
            yield Service(http)


@pytest.fixture
def host(monkeypatch, tmp_path):
    """A folder of logs, and a PATH that holds only a fake systemctl. List it after `harness`, which needs the PATH."""
    made = FakeHost(tmp_path.resolve())
    monkeypatch.setenv("PATH", str(made.bin))
    monkeypatch.setenv("SUREFOOT_OPS_FOLDERS", str(made.logs))
    monkeypatch.setenv("SUREFOOT_OPS_SCAN", str(made.outside))
    monkeypatch.setenv("SUREFOOT_OPS_SERVICES", "web")
    return made
