"""The suites of price-watch, report and incident pass on their rules, and leave the user's mail server alone."""

import pytest

from surefoot.evals import evaluate
from surefoot.evals.reading import load
from tests.smtp import SmtpServer


@pytest.mark.parametrize("faults", [0, 0.2])
@pytest.mark.parametrize("agent", ["price-watch", "report", "incident"])
async def test_suite_passes(harness, monkeypatch, agent, faults):
    with SmtpServer() as smtp:
        smtp.configure(monkeypatch)
        result = await evaluate(load(agent), harness.client, faults=faults)
    assert (result.failures, smtp.messages) == ([], [])
    assert any(trial.injected for trial in result.trials) == bool(faults)
