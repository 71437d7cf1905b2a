"""A model that is down for longer than one round of attempts."""

import pytest

from surefoot import Policy
from surefoot.authoring import agent
from surefoot.core.agent_spec import Timing
from surefoot.models import ModelError
from surefoot.testing import ScriptedModel, call
from surefoot.workflows.agent import decisions
from tests.engine.support import Bank, shown, start, states


@pytest.fixture(autouse=True)
def short_rounds(monkeypatch):
    monkeypatch.setattr(agent, "_DECIDING", Timing(timeout=30, attempts=1, backoff=0))
    monkeypatch.setattr(decisions, "_OUTAGE_PAUSE", 0.1)


def paying_then_down(down):
    def answer(packet):
        if down:
            raise ModelError("503 Service Unavailable")
        return "Paid."

    return ScriptedModel(call("pay", amount=1), answer)


@pytest.mark.parametrize("decide", [None, Policy(timeout=20)])
async def test_run_waits_out_an_outage_visibly_and_keeps_its_writes(harness, decide):
    bank, down = Bank(risk="low"), [True]
    bank.pay.undo(lambda: None)
    model = paying_then_down(down)
    run = await start(harness, bank.agent(on_failure="rollback", decide=decide), model)
    run = await shown(harness, run, lambda run: run.warnings and len(model.packets) > 3)
    assert (run.status, "503" in run.warnings[0]) == ("running", True)
    down.clear()
    run = await harness.wait(run)
    assert (run.status, states(run), run.warnings) == ("ok", ["done"], [])


@pytest.mark.parametrize("decide", [None, Policy(attempts=1)])
async def test_run_fails_when_the_outage_outlasts_the_limit_or_its_own_attempts(harness, monkeypatch, decide):
    monkeypatch.setattr(decisions, "OUTAGE_SECONDS", 3600 if decide else 0.01)
    run = await harness.run(Bank(risk="low").agent(decide=decide), "Pay", model=paying_then_down([True]))
    assert run.stop_reason == "model_unavailable"
