import os

import pytest

from tests.notify.receiver import SECRET, Receiver


@pytest.fixture(autouse=True)
def configure(monkeypatch):
    """None of the developer's channels, and a way to set SUREFOOT_NOTIFY_*."""
    for name in list(os.environ):
        if name.startswith(
            ("SUREFOOT_NOTIFY_", "SUREFOOT_SMTP_", "SUREFOOT_INBOX_", "SUREFOOT_INCIDENT_")
        ) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)

    def set_all(**values):
        for name, value in values.items():
            monkeypatch.setenv(f"SUREFOOT_NOTIFY_{name.upper()}", value)

    return set_all


@pytest.fixture
def receiver(configure, monkeypatch):
    with Receiver() as server:
        configure(webhook=f"{server.url}/hook", webhook_secret=SECRET)
        monkeypatch.setenv("SUREFOOT_INBOX_URL", "https://inbox.example.com/")
        yield server
