"""A write that a worker hands back, for want of a key or a database."""

import pytest

from surefoot import Agent, ToolError, tool
from surefoot.activities.tools.invocations import _Attempt
from surefoot.storage import WorkerNotReady, payloads
from surefoot.testing import ScriptedModel, call
from surefoot.workflows.guard import writes
from tests.engine.support import Bank, heard, states


@pytest.mark.parametrize("what", ["check", "evidence"])
async def test_write_that_was_held_up_meets_its_check_and_its_evidence_again(harness, monkeypatch, what):
    world = {"check": "open", "evidence": "open"}

    @tool(effect="read", fresh_for=0.001)
    def status() -> str:
        return world["evidence"]

    bank, given = Bank(risk="low", requires=[status]), _Attempt.given
    bank.pay.check(lambda: None if world["check"] == "open" else "It has closed.")

    async def held_up_once(self, names):
        if (self._tool.name, self._part, world[what]) == ("pay", "call", "open"):
            world[what] = "closed"
            raise WorkerNotReady("No key.")
        return await given(self, names)

    monkeypatch.setattr(_Attempt, "given", held_up_once)
    model = ScriptedModel(call(status), call("pay", amount=1), "No.")
    run = await harness.run(Agent("bank", tools=[status, bank.pay]), "Pay", model=model)
    assert (states(run), bank.paid, "closed" in str(heard(model))) == (["failed"], [], True)


async def test_check_is_made_again_after_evidence_that_was_slow_to_read(harness, monkeypatch):
    monkeypatch.setattr(writes, "_RECHECK_SECONDS", 0)
    tries, closed = [], []

    @tool(effect="read", fresh_for=0.001)
    def status() -> str:
        closed.extend(tries)
        return "the same"

    @tool(risk="low", requires=[status], backoff=0.01)
    def pay() -> None:
        tries.append(True)
        raise ToolError("Busy.", kind="unavailable")

    pay.check(lambda: "It has closed." if closed else None)
    model = ScriptedModel(call(status), call(pay), "No.")
    await harness.run(Agent("bank", tools=[status, pay]), "Pay", model=model)
    assert (len(tries), "closed" in str(heard(model))) == (1, True)


async def test_write_whose_report_cannot_be_encoded_is_in_doubt_and_not_repeated(harness, monkeypatch):
    bank, encode = Bank(risk="low"), payloads._Storing.encode

    async def held_up_once(self, given):
        if any(b'"receipt":1' in payload.data for payload in given):
            raise WorkerNotReady("No database.")
        return await encode(self, given)

    monkeypatch.setattr(payloads._Storing, "encode", held_up_once)
    run = await harness.run(bank.agent(), "Pay", model=ScriptedModel(call("pay", amount=1), "Done."))
    assert (states(run), len(bank.paid)) == (["unknown"], 1)
