"""The whole engine, with each real adapter, against a model server on loopback."""

import time

import pytest

from surefoot import Agent, Policy
from tests.engine.support import Bank, raw
from tests.models.mock import Call, Drip, MockServer, Raw, Say


@pytest.fixture
def server(monkeypatch):
    with MockServer() as mock:
        for name, value in mock.env.items():
            monkeypatch.setenv(name, value)
        yield mock


@pytest.mark.parametrize("model", ["openai:m", "openai-chat:m", "anthropic:m", "ollama:m"])
async def test_run_goes_through_each_adapter_and_across_a_restart(harness, server, model):
    bank = Bank()
    server.script(Say(calls=[Call("balance", id="x"), Call("pay", {"amount": 10}, id="x")]), Say("Paid."))
    run = await harness.run(bank.agent(), "Pay", model=model)
    await harness.serve(bank.agent(), model)
    run = await harness.approve(run)
    assert (run.answer, bank.paid, len(server.requests), run.usage.estimated) == ("Paid.", [("A", 10)], 2, False)
    assert "receipt" in str(server.requests[1].body)


async def test_cut_off_arguments_never_run_and_the_model_hears_why(harness, server):
    bank = Bank(risk="low")
    server.script(Say(calls=[Call("pay", '{"amount": 10, "to": "hel')]), Say("Sorry."))
    run = await harness.run(bank.agent(), "Pay", model="openai-chat:m")
    assert (run.status, bank.paid, '"hel' in str(server.requests[1].body)) == ("ok", [], False)


async def test_rate_limit_is_waited_out_and_a_dripping_reply_meets_its_deadline(harness, server):
    times = []

    def limited(request):
        times.append(time.monotonic())
        return Raw({"error": {"message": "Slow down"}}, 429, {"Retry-After": "1"}) if len(times) == 1 else Drip()

    server.script(limited, limited, Raw(b"", 503), Say("Hello."))
    run = await harness.run(Agent("desk", decide=Policy(timeout=3, backoff=0.01)), "Go", model="openai-chat:m")
    assert (run.answer, run.usage.steps, times[1] - times[0] >= 0.95) == ("Hello.", 1, True)


async def test_bad_key_waits_for_a_person_and_is_in_no_history(harness, server, monkeypatch, capsys):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-canary-4711")
    server.script(Raw({"error": {"message": "Incorrect API key: sk-canary-4711"}}, 401), Say("Hello."))
    run = await harness.run(Agent("desk"), "Go", model="openai:m")
    assert (run.pending[0].kind, "OPENAI_API_KEY" in run.pending[0].prompt, len(server.requests)) == (
        "blocked",
        True,
        1,
    )
    assert (await harness.approve(run)).answer == "Hello."
    history = b"".join(event.SerializeToString() for event in (await raw(harness, run).fetch_history()).events)
    assert (b"canary" in history, "canary" in str(capsys.readouterr())) == (False, False)
