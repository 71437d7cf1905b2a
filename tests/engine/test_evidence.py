import asyncio
from types import SimpleNamespace

import pytest

from surefoot import Agent, ToolError, tool
from surefoot.core.built_ins import Verification
from surefoot.core.evidence import _verifies
from surefoot.testing import ScriptedModel, call
from tests.engine.support import expired, heard


class Shop:
    def __init__(self, fresh_for=None, **options):
        self.total, self.reads, self.refunds, self.down = 100, 0, [], False

        @tool(effect="read", fresh_for=fresh_for, attempts=1)
        def order(order_id: str) -> dict:
            self.reads += 1
            if self.down:
                raise TimeoutError
            if order_id == "0":
                raise ToolError("No such order.", kind="not_found")
            return {"id": f"ORD-{order_id}", "total": self.total, "status": "paid"}

        @tool(**options)
        def refund(order_id: str) -> str:
            self.refunds.append(order_id)
            return "sent"

        self.tools = [order, refund]

    def run(self, harness, *lines, **options):
        self.model = ScriptedModel(*lines, repeat=True)
        return harness.run(Agent("shop", tools=self.tools, **options), "Help", model=self.model)


LOOK, REFUND = call("order", order_id="7"), call("refund", order_id="7")


async def test_stale_value_becomes_a_stub_and_supports_neither_a_write_nor_an_answer(harness):
    shop = Shop(fresh_for=0.001, risk="low")
    citing = call("refund", order_id="7", _decision={"evidence": ["c1"]})
    run = await shop.run(harness, LOOK, call("ask_user", question="Sure?"), citing, "The total is 100.", evidence=True)
    run = await harness.answer(run, "Yes")
    assert ("100" in shop.model.packets[-1].calls()[0].content, "expired" in heard(shop.model, 0)["stale"]) == (
        False,
        True,
    )
    assert (heard(shop.model, 2)["error"]["code"], shop.refunds) == ("stale_evidence", [])
    assert (run.stop_reason, "the figure 100" in run.stop_detail) == ("insufficient_evidence", True)


async def test_evidence_that_expired_during_the_wait_is_read_again_and_the_approval_stands(harness):
    shop = Shop(fresh_for=4)
    run = await harness.approve(await expired(await shop.run(harness, LOOK, REFUND, "Done.")))
    assert (run.status, shop.reads, shop.refunds) == ("ok", 2, ["7"])


async def test_evidence_that_changed_during_the_wait_is_shown_and_asked_about_again(harness):
    shop = Shop(fresh_for=4)
    run = await expired(await shop.run(harness, LOOK, REFUND, "Done."))
    shop.total = 60
    run = await harness.approve(run)
    assert (shop.refunds, "total was 100 and is now 60" in run.pending[0].prompt) == ([], True)
    assert ((await harness.approve(run)).status, shop.refunds) == ("ok", ["7"])


async def test_write_does_not_run_if_its_expired_evidence_cannot_be_read_again(harness):
    shop = Shop(fresh_for=4)
    run = await expired(await shop.run(harness, LOOK, REFUND, "Done."))
    shop.down = True
    run = await harness.approve(run)
    assert (shop.refunds, heard(shop.model, 1)["error"]["code"], run.status) == ([], "stale_evidence", "stopped")


async def test_tool_can_require_evidence_about_the_same_thing(harness):
    shop = Shop(risk="low", requires=["order"])
    run = await shop.run(harness, REFUND, call("order", order_id="8"), [LOOK, REFUND], REFUND, "Done.")
    assert [each.error for each in run.calls if each.tool == "refund"] == ["missing_evidence", "missing_evidence", None]


async def test_refunded_with_no_refund_is_corrected_and_then_stopped(harness):
    shop = Shop(risk="low")
    run = await shop.run(harness, "Refunded!", requires=["refund"])
    assert (run.status, run.stop_reason, run.answer, run.usage.steps) == ("stopped", "insufficient_evidence", None, 3)
    assert "successful call to refund" in run.stop_detail
    assert (await shop.run(harness, "Refunded!", REFUND, "Refunded!", requires=["refund"])).status == "ok"


async def test_answer_after_a_failed_look_up_is_never_ok_but_a_finding_of_nothing_is(harness):
    shop = Shop()
    assert (await shop.run(harness, call("order", order_id="0"), "There is no such order.")).status == "ok"
    shop.down = True
    run = await shop.run(harness, LOOK, call("take_note", kind="finding", text="Fine"), "It has shipped.", notes=True)
    assert (run.stop_reason, 'order(order_id="7") failed' in run.stop_detail) == ("insufficient_evidence", True)

    def recovered(packet):
        shop.down = False
        return LOOK

    assert (await shop.run(harness, LOOK, "It has shipped.", recovered, "It is paid.")).answer == "It is paid."


async def test_look_up_that_is_not_needed_may_fail(harness):
    @tool(effect="read", needed=False, attempts=1)
    def weather() -> str:
        raise TimeoutError

    assert (
        await harness.run(Agent("desk", tools=[weather]), "Go", model=ScriptedModel(call(weather), "Hi."))
    ).status == "ok"


async def test_figures_and_ids_must_be_in_the_cited_results_or_derived_from_them(harness):
    def answer(text, **more):
        return call("final_answer", answer=text, **more)

    shop = Shop()
    run = await shop.run(
        harness,
        [LOOK, call("order", order_id="8")],
        answer("ORD-8 cost $100.00.", evidence=["c1"]),
        answer("Both cost 200."),
        answer("ORD-7 and ORD-8 cost 200 [c1, c2].", derived=[{"figure": 200, "formula": "100 + 100"}]),
        evidence=True,
    )
    told = [each.message for each in shop.model.packets[-1].calls("final_answer")]
    assert (run.status, "the id ord-8" in told[0], "the figure 200" in told[1]) == ("ok", True, True)


async def test_validators_send_an_answer_back(harness):
    async def polite(answer, ctx):
        await asyncio.sleep(0)
        if not answer.startswith("Dear"):
            raise ValueError(f"Greet them: {ctx.goal}")

    shop = Shop()
    run = await shop.run(
        harness,
        "No.",
        "Dear customer, " + "no " * 50,
        "Dear customer.",
        validators=[polite, lambda text: len(text) < 50],
    )
    assert (run.answer, "Greet them: Help" in shop.model.packets[-1].turns[0].correction) == ("Dear customer.", True)


def plan(*verifications):
    fixed = {"precondition": "None", "action": "Call it", "fallback": "Give up"}
    return call(
        "update_plan",
        subtasks=[{"goal": f"Task {n}", "verification": each, **fixed} for n, each in enumerate(verifications, 1)],
    )


@pytest.mark.parametrize(("status", "ends"), [("paid", "ok"), ("refunded", "stopped")])
async def test_subtask_is_done_only_when_its_verification_holds(harness, status, ends):
    shop = Shop(risk="low")
    steps = plan({"tool": "order"}, {"tool": "refund"}, {"tool": "order", "field": "status", "equals": status})
    run = await shop.run(
        harness, REFUND, plan({"tool": "order"}), steps, LOOK, "Done early.", REFUND, "Done.", plan=True
    )
    assert [each.error for each in run.calls[:2]] == ["no_plan", "invalid_arguments"]
    assert "Task 2" in shop.model.packets[-1].turns[4].correction
    assert (run.status, ["[done" in line for line in run.card["Plan"]]) == (ends, [True, True, ends == "ok"])


async def test_revised_plan_keeps_what_is_done(harness):
    shop = Shop()
    looks = [{"tool": "order"}] * 3
    more = [call("order", order_id=name) for name in "89"]
    run = await shop.run(
        harness, plan(*looks[:2], {"tool": "refund"}), LOOK, plan(*looks), "Done early.", more, "Done.", plan=True
    )
    assert (list(heard(shop.model, 2)["result"].values()), run.status, run.usage.steps) == (
        ["done", "open", "open"],
        "ok",
        6,
    )


async def test_failed_look_up_stands_if_its_fallback_is_refused_or_its_check_breaks(harness):
    backup = tool(name="backup", effect="read")(lambda: "fine")
    look = tool(name="look", effect="read", attempts=1, fallback=backup)(lambda: 1 / 0)
    checked = tool(name="checked", effect="read")(lambda: "fine")
    checked.check(attempts=1)(lambda: 1 / 0)
    agent = Agent(
        "desk", tools=[look, checked], model=ScriptedModel(lambda packet: call(packet.goal), "Shipped.", repeat=True)
    )
    runs = [
        await harness.run(agent, goal, forbid=forbid)
        for goal, forbid in [("look", []), ("look", ["backup"]), ("checked", [])]
    ]
    assert [run.status for run in runs] == ["ok", "stopped", "stopped"]


async def test_edited_write_rests_on_the_evidence_for_what_it_became(harness):
    shop = Shop(fresh_for=4, requires=["order"])
    proposed = call("refund", order_id="7", _decision={"evidence": ["c1"]})
    run = await expired(await shop.run(harness, [LOOK, call("order", order_id="8")], proposed, "Done."))
    run = await harness.approve(run, order_id="8")
    assert {each.arguments["order_id"] for each in run.calls if each.id.startswith("c3r")} >= {"8"}


async def test_evidence_that_changed_while_a_write_was_blocked_stops_it(harness):
    shop, tries = Shop(fresh_for=4), []

    @tool(risk="low")
    def refund(order_id: str) -> None:
        tries.append(1)
        raise ToolError("Log in.", kind="permission")

    shop.tools[1] = refund
    run = await expired(await shop.run(harness, LOOK, REFUND, "Done."))
    shop.total = 60
    await harness.approve(run)
    assert (tries, heard(shop.model, 1)["error"]["code"]) == ([1], "evidence_changed")


def test_plans_field_of_thousands_of_digits_matches_nothing():
    rows = SimpleNamespace(tool="rows", fresh=True, value=[1])
    assert _verifies(rows, Verification(tool="rows", field="0"))
    assert not _verifies(rows, Verification(tool="rows", field="1" * 5000))
