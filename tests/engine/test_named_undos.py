"""The `undo` signal: a run takes back the writes that it names, and no others."""

from surefoot import Cap, Guard, ToolError
from surefoot.client.client import internals
from surefoot.core import archive
from surefoot.testing import ScriptedModel, call
from tests.engine.support import Bank, shown, states


def undo(harness, run, *calls):
    return internals(harness.client).send(run, "undo", calls=list(calls), by="ops")


async def test_closed_run_undoes_one_write_with_a_newer_hook_and_its_model_is_told(harness):
    bank, undone = Bank(risk="low"), []
    model = ScriptedModel(*(call("pay", amount=n) for n in (1, 2, 3)), "Paid.", "I see.")
    run = await harness.run(bank.agent(), "Pay", model=model)
    version = run.version
    bank.pay.undo(lambda amount: undone.append(int(amount)))
    await harness.serve(bank.agent(), model)

    assert "not one of this run's effects" in (await undo(harness, run.id, "c9")).reason
    for _ in range(2):
        assert (await undo(harness, run.id, "c2")).status == "accepted"
        run = await harness.wait(run)
    assert (run.status, run.answer, states(run), undone) == ("ok", "Paid.", ["done", "undone", "done"], [2])
    assert run.version == version
    assert ["a person undid it" in line for line in run.card["Forbidden next"]] == [True]
    await harness.send(run, "What now?")
    assert "a person has undone c2" in model.packets[-1].turns[-1].correction


async def test_open_run_undoes_while_it_waits_and_withdraws_its_older_decision(harness):
    bank, undone = Bank(approval=lambda amount: amount > 100), []
    bank.pay.undo(lambda amount: undone.append(int(amount)))
    model = ScriptedModel([call("pay", amount=1), call("pay", amount=500)], call("pay", amount=2), "Paid.")
    run = await harness.run(bank.agent(), "Pay", model=model)
    await shown(harness, run, lambda run: states(run) == ["done"])

    await undo(harness, run.id, "c1")
    run = await harness.client.wait(run, asks=False, timeout=60)
    assert (run.status, undone, [int(amount) for _, amount in bank.paid]) == ("ok", [1], [1, 2])
    assert "a person asked to undo c1" in model.packets[1].calls()[1].content


async def test_undone_write_gives_back_its_share_of_a_cap(harness):
    bank = Bank(risk="low", cap=Cap(1, per="1d", over="refuse"))
    bank.pay.undo(lambda: None)
    run = await harness.run(bank.agent(), "Pay", model=ScriptedModel(call("pay", amount=1), "Paid."))
    await undo(harness, run.id, "c1")
    await harness.wait(run)
    assert states(await harness.wait(await harness.client.start("bank", "Pay"))) == ["done"]


async def test_guard_undoes_archived_writes_and_a_failed_undo_holds_back_older_ones(harness, monkeypatch):
    monkeypatch.setenv("SUREFOOT_ROLLOVER_EVENTS", "40")
    monkeypatch.setattr(archive, "KEPT_CALLS", 1)
    bank, undone, run = Bank(risk="low"), [], harness._scope

    @bank.pay.undo
    def take_back(amount):
        if amount == 2:
            raise ToolError("It has been spent.")
        undone.append(int(amount))

    await harness.serve(Guard("bank", tools=[bank.pay]))
    for amount in range(1, 7):
        await harness.client.call("bank", "pay", {"amount": amount}, run=run)
    await undo(harness, run, "c1", "c2", "c3", "c5")
    await shown(harness, run, lambda run: "undo_failed" in states(run))
    assert (await harness.client.call("bank", "pay", {"amount": 7}, run=run)).status == "done"
    assert undone == [5, 3]
    plan = await harness.client.undo_plan(tool="pay")
    assert [each.call for each in plan.effects] == ["c7", "c6", "c4", "c2", "c1"]
    assert states(await harness.client.show(run)) == ["done", "undo_failed", "undone", "done", "undone", "done", "done"]
