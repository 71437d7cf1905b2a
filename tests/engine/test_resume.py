"""`resume`: a run that failed or used its budget goes on with the same turn."""

from surefoot import Budget
from surefoot.testing import ScriptedModel, call
from tests.engine.support import Bank, states


async def test_run_goes_on_after_its_budget_and_after_a_failure_with_no_new_message(harness):
    bank, client = Bank(risk="low"), harness.client
    bank.pay.undo(lambda: None)
    script = [call("pay", amount=amount) for amount in (1, 2, 3)]
    run = await harness.run(bank.agent(budget=Budget(steps=2)), "Pay", model=ScriptedModel(*script))
    assert run.stop_reason == "budget_steps"

    assert (await client.resume(run)).status == "accepted"
    run = await harness.wait(run)
    assert (run.status, len(bank.paid)) == ("failed", 3)

    model = ScriptedModel(*script, "Paid.")
    await harness.serve(bank.agent(), model)
    await client.resume(run)
    run = await harness.wait(run)
    assert (run.status, run.answer, states(run), len(bank.paid)) == ("ok", "Paid.", ["done"] * 3, 3)
    (packet,) = model.packets
    assert not any(turn.messages or turn.correction for turn in packet.turns)
    assert "Only a run that failed" in (await client.resume(run)).reason


async def test_writes_that_on_failure_undid_can_be_made_again_but_not_those_that_a_person_rolled_back(harness):
    bank, client = Bank(risk="low"), harness.client
    bank.pay.undo(lambda: None)
    pay = call("pay", amount=1)
    run = await harness.run(bank.agent(on_failure="rollback"), "Pay", model=ScriptedModel(pay))
    assert (run.status, states(run)) == ("failed", ["undone"])

    await harness.serve(bank.agent(on_failure="keep"), ScriptedModel(pay, pay))
    await client.resume(run)
    run = await harness.wait(run)
    assert (run.status, states(run)) == ("failed", ["undone", "done"])

    await harness.rollback(run)
    assert "A person rolled the run back" in (await client.resume(run)).reason
