"""The suites of the ready-made agents pass on their rules, and leave the user's mail server alone."""

import pytest

from surefoot.evals import evaluate
from surefoot.evals.reading import load
from tests.smtp import SmtpServer


@pytest.mark.parametrize("agent", ["ops", "invoice", "calendar", "research", "price-watch", "report", "incident"])
async def test_suite_passes_with_faults(harness, monkeypatch, agent):
    suite = load(agent)
    with SmtpServer() as smtp:
        smtp.configure(monkeypatch)
        faulty = await evaluate(suite, harness.client, faults=0.2)
    assert any(trial.injected for trial in faulty.trials)
    assert (faulty.failures, smtp.messages) == ([], [])
