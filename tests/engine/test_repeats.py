"""A write that repeats an earlier one, and the writes that follow a failed one."""

import uuid
from datetime import datetime
from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import BaseModel, Field

from surefoot import Agent, ToolError, tool
from surefoot.testing import ScriptedModel, call
from tests.engine.support import Bank, heard, shown, states

PAY = call("pay", amount=5)
GIVE_UP = call("give_up", reason="No backup.")


@pytest.mark.parametrize("waiver", [{"approval": lambda amount: amount > 5}, {"approval": False}])
async def test_repeat_needs_a_person_whatever_waived_approval(harness, waiver):
    bank = Bank(**waiver)
    run = await harness.run(bank.agent(), "Pay", model=ScriptedModel(PAY, repeat=True))
    assert (len(bank.paid), "This repeats c1" in run.pending[0].prompt) == (1, True)
    run = await harness.approve(run)
    assert (len(bank.paid), "This repeats c2" in run.pending[0].prompt) == (2, True)


async def test_repeat_is_found_in_a_later_turn_but_not_after_an_undo(harness):
    bank = Bank(approval=False)
    bank.pay.undo(lambda: None)
    run = await harness.run(bank.agent(), "Pay", model=ScriptedModel(PAY, "Paid.", PAY, "Paid.", PAY, "Paid."))
    run = await harness.send(await harness.rollback(run), "Pay after all")
    assert (run.status, states(run)) == ("ok", ["undone", "done"])
    assert "This repeats c2" in (await harness.send(run, "Thanks")).pending[0].prompt


@pytest.mark.parametrize("options", [{"risk": "low"}, {"approval": False, "repeat": "allow"}])
async def test_allowed_repeat_runs_and_the_model_is_told(harness, options):
    bank, model = Bank(**options), ScriptedModel(PAY, PAY, "Done.")
    run = await harness.run(bank.agent(), "Pay", model=model)
    assert (run.status, len(bank.paid), "You repeated yourself: c1" in heard(model)["notes"][0]) == ("ok", 2, True)


async def test_refused_repeat_never_runs(harness):
    bank, model = Bank(risk="low", repeat="refuse"), ScriptedModel(PAY, PAY, "Done.")
    await harness.run(bank.agent(), "Pay", model=model)
    assert (len(bank.paid), heard(model)["error"]["code"]) == (1, "repeated")


async def test_edit_that_makes_a_repeat_is_asked_about_again(harness):
    bank = Bank()
    run = await harness.run(bank.agent(), "Pay", model=ScriptedModel(PAY, call("pay", amount=6), "Done."))
    run = await harness.approve(await harness.approve(run), amount=5)
    assert (len(bank.paid), "This repeats c1" in run.pending[0].prompt) == (1, True)


@pytest.mark.parametrize("together", [False, True])
async def test_generated_default_does_not_hide_a_repeat(harness, together):
    paid = []

    @tool(approval=False)
    def pay(amount: int, reference: Annotated[str, Field(default_factory=lambda: uuid.uuid4().hex)]) -> None:
        paid.append(reference)

    model = ScriptedModel(*([[PAY, PAY]] if together else [PAY, PAY]), "Done.")
    await harness.run(Agent("bank", tools=[pay]), "Pay", model=model)
    assert len(paid) == 1


async def test_write_that_a_fallback_made_is_not_repeated_by_the_first_tool(harness):
    backup = Bank(approval=False, name="backup")

    @tool(approval=False, attempts=1, fallback=backup.pay)
    def pay(amount: int) -> None:
        raise ToolError("Down.", kind="unavailable")

    run = await harness.run(Agent("bank", tools=[pay]), "Pay", model=ScriptedModel(PAY, PAY))
    assert (len(backup.paid), "This repeats c1f" in run.pending[0].prompt) == (1, True)


@pytest.mark.parametrize(("childs_line", "asks"), [(PAY, 1), (call("balance"), 0)])
async def test_same_task_for_a_sub_agent_is_a_repeat_if_it_wrote(harness, childs_line, asks):
    child, task = Bank(approval=False).agent(model=ScriptedModel(childs_line, "Done.")), call("bank", goal="Pay")
    run = await harness.run(Agent("desk", tools=[child], model=ScriptedModel(task, task, "Done.")), "Pay")
    assert len(run.pending) == asks


class Mailbox:
    """The name of each backup says what becomes of it."""

    def __init__(self, fate="", backup=(), **delete):
        self.deleted = []

        @tool(**{"risk": "low"} | dict(backup))
        def back_up(name: str) -> None:
            if name == "refused":
                raise ToolError("No space.")

        back_up.check(lambda name: name != "check")
        back_up.verify(lambda name: name != "verify")

        @tool(**{"risk": "high"} | delete)
        def remove(copy: int = 0) -> None:
            self.deleted.append(True)

        self.tools = [back_up, remove]
        self.model = ScriptedModel([call(back_up, name=fate), call(remove)], GIVE_UP)

    def run(self, harness, **options):
        return harness.run(Agent("mail", tools=self.tools, **options), "Remove", model=self.model)


async def test_risky_write_is_skipped_after_an_earlier_write_of_its_decision_fails(harness):
    mailbox, invalid, misspelt = Mailbox(approval=False), call("back_up"), call("backup", name="a")
    failing = [*(call("back_up", name=fate) for fate in ("refused", "check", "verify")), invalid, misspelt]
    mailbox.model = ScriptedModel(*([first, call("remove", copy=n)] for n, first in enumerate(failing)), GIVE_UP)
    await mailbox.run(harness)
    errors = [heard(mailbox.model, index)["error"] for index in range(1, 10, 2)]
    assert (mailbox.deleted, [error["code"] for error in errors]) == ([], ["skipped"] * 5)
    assert all(f"c{2 * n + 1} " in error["description"] for n, error in enumerate(errors))


async def test_ask_for_a_skipped_write_is_withdrawn(harness):
    mailbox = Mailbox("refused")
    run = await shown(harness, await mailbox.run(harness), lambda run: run.closed_at)
    assert (run.pending, mailbox.deleted, run.calls[1].error) == ([], [], "skipped")


@pytest.mark.parametrize(("delete", "agent"), [({"risk": "low"}, {}), ({}, {"after_failed_write": "continue"})])
async def test_low_risk_write_or_an_agent_that_says_so_goes_on(harness, delete, agent):
    mailbox = Mailbox("refused", approval=False, **delete)
    await mailbox.run(harness, **agent)
    assert mailbox.deleted == [True]


@pytest.mark.parametrize(("order", "deleted"), [((0, 1), [True]), ((1, 0), [])])
async def test_write_after_a_rejected_one_runs_only_if_it_is_approved_after_the_rejection(harness, order, deleted):
    mailbox = Mailbox(backup={"approval": True})
    run = await shown(harness, await mailbox.run(harness), lambda run: len(run.pending) == 2)
    asks = sorted(run.pending, key=lambda ask: ask.call)
    for index in order:
        await (harness.client.reject, harness.client.approve)[index](run, asks[index])
    await harness.wait(run)
    assert mailbox.deleted == deleted


async def test_approval_does_not_cover_another_version_of_the_tool(harness):
    old, new, model = Bank(version=1), Bank(version=2), ScriptedModel(PAY, "Done.")
    run = await harness.run(old.agent(), "Pay", model=model)
    await harness.serve(new.agent(), model)
    run = await harness.approve(run)
    assert (old.paid, new.paid, "another version" in run.pending[0].prompt) == ([], [], True)
    assert (states(await harness.approve(run)), len(new.paid)) == (["done"], 1)


class Payment(BaseModel):
    amount: Decimal = Decimal(5)
    at: datetime | None = None


@pytest.mark.parametrize(
    "pair",
    [
        ({"amount": 5}, {"amount": "5.00"}),
        ({}, {"amount": 5}),
        ({"at": "2026-01-01T12:00Z"}, {"at": "2026-01-01T13:00+01:00"}),
    ],
)
async def test_same_value_in_another_spelling_is_a_repeat(harness, pair):
    @tool(approval=False)
    def pay(payment: Payment) -> None: ...

    model = ScriptedModel(*(call(pay, payment=each) for each in pair))
    run = await harness.run(Agent("bank", tools=[pay]), "Pay", model=model)
    assert (states(run), len(run.pending)) == (["done"], 1)


async def test_write_that_returns_after_another_write_is_not_dropped(harness):
    bank = Bank(risk="low")
    await harness.run(bank.agent(), "Pay", model=ScriptedModel([PAY, call("pay", amount=6), PAY, PAY], "Done."))
    assert [amount for _, amount in bank.paid] == [5, 6, 5]


async def test_approval_does_not_cover_a_nested_default_that_a_deploy_changes(harness):
    ran, model = [], ScriptedModel(call("restart", options={}), "Done.")

    def deployed(default):
        class Options(BaseModel):
            force: bool = default

        @tool
        def restart(options: Options) -> None:
            ran.append(options.force)

        return Agent("ops", tools=[restart])

    run = await harness.run(deployed(False), "Restart", model=model)
    await harness.serve(deployed(True), model)
    assert (len((await harness.approve(run)).pending), ran) == (1, [])
