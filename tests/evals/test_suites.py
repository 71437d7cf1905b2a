"""The suites of the ready-made agents pass with faults, and leave the user's mail server alone.

tests/agents/test_copies.py plays every case with no fault.
"""

import pytest

from surefoot.evals import evaluate
from surefoot.evals.faults import plan
from surefoot.evals.reading import load
from tests.smtp import SmtpServer


@pytest.mark.parametrize("agent", ["ops", "invoice", "calendar", "research", "price-watch", "report", "incident"])
async def test_suite_passes_with_faults(harness, monkeypatch, agent):
    suite = load(agent)
    cases = [suite.cases[index].name for index in plan(suite, suite.cases, share=0.2, seed=0)]
    with SmtpServer() as smtp:
        smtp.configure(monkeypatch)
        faulty = await evaluate(suite, harness.client, cases=cases, faults=1)
    assert any(trial.injected for trial in faulty.trials)
    assert (faulty.failures, smtp.messages) == ([], [])
