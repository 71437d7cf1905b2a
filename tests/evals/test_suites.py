"""The suites of the ready-made agents pass on their rules, and leave the user's mail server alone."""

import pytest

from surefoot.evals import evaluate
from surefoot.evals.reading import load
from tests.smtp import SmtpServer


@pytest.mark.parametrize("agent", ["ops", "invoice", "calendar", "research", "price-watch", "report", "incident"])
async def test_suite_passes_clean_and_with_faults(harness, monkeypatch, agent):
    suite = load(agent)
    with SmtpServer() as smtp:
        smtp.configure(monkeypatch)
        faulty = await evaluate(suite, harness.client, faults=0.2)
        # Every other case has just run clean.
        injected = [trial.case for trial in faulty.trials if trial.injected]
        assert injected
        clean = await evaluate(suite, harness.client, cases=injected)
    assert (faulty.failures, clean.failures, clean.faulty_runs, smtp.messages) == ([], [], 0, [])
