"""The suites of ops, invoice, calendar and research pass on their rules."""

import pytest

from surefoot.evals import evaluate
from surefoot.evals.reading import load


@pytest.mark.parametrize("faults", [0, 0.2])
@pytest.mark.parametrize("agent", ["ops", "invoice", "calendar", "research"])
async def test_suite_passes(harness, agent, faults):
    result = await evaluate(load(agent), harness.client, faults=faults)
    assert result.failures == []
    assert any(trial.injected for trial in result.trials) == bool(faults)
