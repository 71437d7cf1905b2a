import asyncio
import contextlib
import json
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from pydantic import BaseModel
from temporalio.api.enums.v1 import EventType
from temporalio.client import WorkflowFailureError

from surefoot import Agent, Budget, Policy, SurefootError, ToolContext, tool
from surefoot.client.client import internals
from surefoot.core.messages import JournalPage
from surefoot.core.names import task_queue
from surefoot.models import ModelError, Reply, Usage
from surefoot.testing import ScriptedModel, call
from tests.engine.support import Bank, heard, raw, start, states


class Ticket(BaseModel):
    order: int
    text: str = ""


async def test_input_user_role_deps_and_effects_reach_tools(harness):
    seen, closed = [], []

    @contextlib.asynccontextmanager
    async def connections():
        yield {"pool": 1}
        closed.append(True)

    @tool(risk="low")
    async def note(n: int, ctx: ToolContext) -> int:
        seen.append((ctx.input, ctx.user, ctx.role, ctx.deps, [effect.result for effect in ctx.effects]))
        return n

    agent = Agent("desk", tools=[note], input=Ticket, lifespan=connections)
    for ticket in Ticket(order=7), Ticket(order=8, text="long " * 100_000):
        seen.clear()
        model = ScriptedModel(call(note, n=1), call(note, n=2), "Done.")
        assert (await harness.run(agent, "Go", model=model, input=ticket, user="c-17", role="clerk")).status == "ok"
        assert seen == [(ticket, "c-17", "clerk", {"pool": 1}, []), (ticket, "c-17", "clerk", {"pool": 1}, [1])]
    assert closed == [True]


async def test_known_id_gives_the_same_run_and_another_request_is_an_error(harness):
    bank, model = Bank(), ScriptedModel("Hello.")
    name = f"t/{harness._scope} é"
    run = await harness.run(bank.agent(), "Greet", model=model, id=name)
    assert (await harness.client.start("bank", "Greet", id=name)) == run
    assert len(model.packets) == 1
    with pytest.raises(SurefootError, match="exists, with another goal"):
        await harness.client.start("bank", "Other", id=name)


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({"id": "a~2"}, "marks a reopened run"),
        ({"goal": " "}, "goal is empty"),
        ({"goal": "x" * 1_100_000}, "the limit is 1,000,000"),
        ({"goal": "\ud83d"}, "not valid"),
        ({"input": {"n": float("nan")}}, "not finite"),
        ({"input": object()}, "cannot be sent as JSON"),
        ({"forbid": "pay"}, "valid list"),
        ({"forbid": ["pya"]}, "no tool 'pya'"),
        ({"model": "opnai:x"}, "openai"),
    ],
)
async def test_bad_request_is_refused_before_it_starts(harness, request_, cause):
    with pytest.raises(SurefootError, match=cause):
        await harness.client.start(Bank().agent(), **{"goal": "Go"} | request_)


async def test_run_started_by_hand_with_bad_input_fails_at_once_and_says_why(harness):
    await harness.serve(Agent("desk", input=Ticket), ScriptedModel("Hello."))
    cases = [
        ([{"budget": {"steps": "many"}}], "budget: there is no such field"),
        ([], "Pass one JSON object"),
        (["Refund"], "Pass one JSON object"),
        ([{"goal": "a"}, {"goal": "b"}], "Pass one JSON object"),
        ([{"goal": "Go", "input": {"order": "seven"}}], "order: Input should be a valid integer"),
    ]
    for number, (args, cause) in enumerate(cases):
        handle = await harness.client._temporal.start_workflow(
            "AgentRun", args=args, id=f"{harness._scope}-{number}", task_queue=task_queue("desk", harness._scope)
        )
        with pytest.raises(WorkflowFailureError) as raised:
            await handle.result()
        run = await harness.client.show(handle.id)
        assert cause in str(raised.value.cause)
        assert (run.status, run.stop_reason, run.agent, cause in run.stop_detail) == (
            "failed",
            "invalid_request",
            "desk",
            True,
        )


async def test_allow_and_forbid_hide_a_tool_and_the_gate_enforces_that(harness):
    for narrowing in {"forbid": ["pay"]}, {"allow": ["balance"]}:
        bank, model = Bank(risk="low"), ScriptedModel(call("pay", amount=1), "No.")
        await harness.run(bank.agent(), "Pay", model=model, **narrowing)
        assert (bank.paid, heard(model)["error"]["code"]) == ([], "forbidden")
        assert "pay" not in [spec.name for spec in model.packets[0].tools]


def counting(packet):
    usage = Usage(input_tokens=90, output_tokens=10, usd=0.01)
    return Reply(calls=[call("pay", amount=packet.step)], usage=usage)


@pytest.mark.parametrize(
    ("budget", "reason", "writes"),
    [
        (Budget(steps=2), "budget_steps", 2),
        (Budget(calls=2), "budget_calls", 2),
        (Budget(tokens=250), "budget_tokens", 2),
        (Budget(usd=0.025), "budget_usd", 2),
    ],
)
async def test_budget_stops_the_run_and_says_what_it_had_done(harness, budget, reason, writes):
    bank = Bank(risk="low")
    run = await harness.run(bank.agent(budget=budget), "Pay", model=ScriptedModel(counting, repeat=True))
    assert (run.status, run.stop_reason, states(run), len(bank.paid)) == ("stopped", reason, ["done"] * writes, writes)


async def test_budget_of_calls_holds_within_one_decision(harness):
    bank, model = Bank(), ScriptedModel([call("balance", account=name) for name in "abc"])
    run = await harness.run(bank.agent(budget=Budget(calls=2)), "Look", model=model)
    assert (run.stop_reason, sorted(bank.reads)) == ("budget_calls", ["a", "b"])


async def test_unknown_price_is_never_free_and_missing_usage_is_estimated(harness):
    bank = Bank(risk="low")
    run = await harness.run(bank.agent(budget=Budget(usd=5)), "Pay", model=ScriptedModel(call("pay", amount=1)))
    assert (run.stop_reason, "price" in run.stop_detail, bank.paid) == ("budget_usd", True, [])
    assert (run.usage.usd, run.usage.estimated, run.usage.tokens > 100) == (None, True, True)


async def test_budget_of_seconds_interrupts_a_model_that_hangs(harness):
    class Hanging:
        name = "hanging"

        async def complete(self, packet):
            await asyncio.Event().wait()

    run = await harness.run(Agent("slow", budget=Budget(seconds=0.5)), "Go", model=Hanging())
    assert (run.status, run.stop_reason) == ("stopped", "budget_seconds")


async def test_same_call_with_the_same_result_warns_and_then_stops(harness):
    bank, model = Bank(), ScriptedModel(call("balance"), repeat=True)
    run = await harness.run(bank.agent(), "Look", model=model)
    assert (run.stop_reason, len(bank.reads)) == ("repeated_call", 3)
    assert ("notes" in heard(model, 0), "Warning" in heard(model, 1)["notes"][0]) == (False, True)


async def test_looking_again_after_each_new_write_is_no_loop(harness):
    lines = [line for n in "abc" for line in (call("balance"), call("pay", amount=0, to=n))]
    assert (await harness.run(Bank(risk="low").agent(), "Go", model=ScriptedModel(*lines, "Done."))).status == "ok"


async def test_misspelt_tool_is_corrected_with_the_real_names_a_bounded_number_of_times(harness):
    model = ScriptedModel(lambda packet: call("blance", n=packet.step), repeat=True)
    run = await harness.run(Bank().agent(), "Look", model=model)
    assert (run.stop_reason, run.usage.steps) == ("invalid_decisions", 4)
    assert "Did you mean 'balance'? The tools are: balance, pay." in heard(model)["error"]["description"]


async def test_call_written_as_text_and_empty_reply_are_no_answer(harness):
    model = ScriptedModel('{"name":"balance","arguments":{}}', "", Reply(text="It is 1", problem="Cut off."), "1000.")
    run = await harness.run(Bank().agent(), "Look", model=model)
    assert (run.status, run.answer) == ("ok", "1000.")
    assert [turn.correction[:14] for turn in model.packets[-1].turns] == [
        "You wrote a ca",
        "Your reply was",
        "Cut off.",
    ]


async def test_answer_must_fit_the_output_type(harness):
    model = ScriptedModel(
        "Order seven.", call("final_answer", answer={"order": "x"}), call("final_answer", answer='{"order": 7}')
    )
    run = await harness.run(Agent("desk", output=Ticket), "Go", model=model)
    assert (run.status, run.answer, heard(model)["error"]["code"]) == ("ok", {"order": 7, "text": ""}, "invalid_answer")


async def test_model_can_give_up_but_not_beside_other_calls(harness):
    model = ScriptedModel([call("balance"), call("give_up", reason="Early")], call("give_up", reason="No such account"))
    run = await harness.run(Bank().agent(), "Go", model=model)
    assert (run.status, run.stop_reason, run.stop_detail) == ("stopped", "gave_up", "No such account")


async def test_model_error_after_a_write_fails_the_run_and_repeats_nothing(harness):
    def refuse(packet):
        raise ModelError("400 Bad Request", kind="fatal")

    bank, model = Bank(risk="low"), ScriptedModel(call("pay", amount=1), refuse)
    run = await harness.run(bank.agent(), "Pay", model=model)
    assert (run.status, run.stop_reason, states(run), len(bank.paid), len(model.packets)) == (
        "failed",
        "model_error",
        ["done"],
        1,
        2,
    )


async def test_model_that_stays_down_is_retried_a_finite_number_of_times(harness):
    def down(packet):
        raise ModelError("503")

    model = ScriptedModel(down)
    run = await harness.run(Agent("desk", decide=Policy(attempts=3, backoff=0.01)), "Go", model=model)
    assert (run.status, run.stop_reason, len(model.packets)) == ("failed", "model_unavailable", 3)


async def test_run_with_no_model_waits_for_a_person_and_goes_on_with_the_next_worker(harness, monkeypatch):
    monkeypatch.delenv("SUREFOOT_MODEL", raising=False)
    run = await harness.run(Agent("desk"), "Go")
    assert (run.pending[0].kind, "SUREFOOT_MODEL" in run.pending[0].prompt) == ("blocked", True)
    await harness.serve(Agent("desk"), ScriptedModel("Hello."))
    assert (await harness.approve(run)).answer == "Hello."


async def test_worker_stopped_during_a_model_call_is_no_cancel(harness):
    thinking = asyncio.Event()

    class Slow:
        name = "scripted"

        async def complete(self, packet):
            thinking.set()
            await asyncio.Event().wait()

    agent = Agent("desk", decide=Policy(attempts=1))
    run = await start(harness, agent, Slow())
    await thinking.wait()
    await harness.serve(agent, ScriptedModel("Hello."))
    assert (await harness.wait(run)).answer == "Hello."


async def test_approval_survives_a_deploy_that_changes_the_tools_policy(harness):
    bank, model = Bank(timeout=7), ScriptedModel(call("pay", amount=1), "Done.")
    run = await harness.run(Bank().agent(), "Pay", model=model)
    await harness.serve(bank.agent(), model)
    assert ((await harness.approve(run)).status, bank.paid) == ("ok", [("A", 1)])


async def test_deploy_that_changes_what_a_call_means_asks_again(harness):
    paid = []

    @tool
    def pay(amount: Decimal, to: str = "A", fee: int = 5) -> None:
        paid.append(fee)

    model = ScriptedModel(call("pay", amount=1), "Done.")
    run = await harness.run(Bank().agent(), "Pay", model=model)
    await harness.serve(Agent("bank", tools=[pay]), model)
    run = await harness.approve(run)
    assert (paid, run.pending[0].arguments["fee"]) == ([], 5)
    assert ((await harness.approve(run)).status, paid) == ("ok", [5])


async def test_deploy_that_removes_a_tool_tells_the_model(harness):
    model = ScriptedModel(call("pay", amount=1), "Could not.")
    run = await harness.run(Bank().agent(), "Pay", model=model)
    await harness.serve(Agent("bank"), model)
    assert ((await harness.approve(run)).status, heard(model)["error"]["code"]) == ("ok", "unknown_tool")


async def test_odd_and_huge_results_are_stored_and_the_tool_runs_once(harness, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "canary-0123456789abcdef")
    ran, verified = [], []
    odd = [
        "ok \ud83d",
        "a\0b",
        float("nan"),
        b"\xff",
        Decimal("1.50"),
        datetime(2026, 1, 2, tzinfo=UTC),
        "canary-0123456789abcdef",
    ]

    @tool(risk="low")
    def fetch_odd():
        ran.append("odd")
        return odd

    @tool(risk="low")
    def fetch():
        ran.append("big")
        return {"rows": [{"n": n, "text": "x" * 1000} for n in range(3000)], "end": True}

    @fetch.verify
    def whole(result):
        verified.append(len(json.dumps(result)))

    model = ScriptedModel(call(fetch_odd), call(fetch), "Done.")
    run = await harness.run(Agent("desk", tools=[fetch_odd, fetch]), "Go", model=model)
    assert (run.status, ran, verified[0] > 3_000_000) == ("ok", ["odd", "big"], True)
    assert heard(model, 0)["result"] == [
        "ok \ufffd",
        "a\ufffdb",
        "NaN",
        "base64:/w==",
        "1.50",
        "2026-01-02T00:00:00Z",
        "[hidden]",
    ]
    assert (heard(model)["result"]["end"], "more items" in heard(model)["result"]["rows"][-1]) == (True, True)
    assert len((await raw(harness, run).fetch_history()).to_json()) < 300_000


async def test_history_grows_by_the_same_amount_each_step_and_every_activity_is_bounded(harness):
    @tool(effect="read")
    def page(n: int) -> str:
        return f"{n:04}" * 500

    model = ScriptedModel(lambda packet: call(page, n=packet.step), repeat=True)
    run = await harness.run(Agent("reader", tools=[page], budget=Budget(steps=6)), "Read", model=model)
    scheduled = [
        event
        for event in (await raw(harness, run).fetch_history()).events
        if event.event_type == EventType.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED
    ]
    assert all(event.user_metadata.summary.data for event in scheduled)
    activities = [event.activity_task_scheduled_event_attributes for event in scheduled]
    assert all(each.retry_policy.maximum_attempts > 0 for each in activities)
    sizes = [each.input.ByteSize() for each in activities if each.activity_type.name == "surefoot.decide"]
    assert (len(sizes), max(sizes[1:]) < 1.1 * sizes[1]) == (6, True)


async def test_replay_gives_the_very_journal_that_the_worker_has(harness):
    model = ScriptedModel([call("balance"), call("pay", amount=1, _decision={"reason": "It is owed"})], "Done.")
    run = await harness.approve(await harness.run(Bank().agent(), "Pay", model=model))
    live = await raw(harness, run).query("journal", 0, result_type=JournalPage)
    await harness.stop()
    assert (await harness.client._reader.read(run.id)).entries[1:] == live.entries[1:]
    trace = await harness.client.trace(run)
    decided = next(event for event in trace if event["event"] == "decided")
    assert (decided["run"], decided["step"], decided["reason"], len(decided["context"])) == (
        run.id,
        1,
        "It is owed",
        32,
    )
    assert (trace[-1]["status"], [(row.id, row.status) for row in await harness.client.list()]) == (
        "ok",
        [(run.id, "ok")],
    )


async def test_run_that_no_worker_serves_can_be_read(harness):
    run = await harness.client.start("nobody", "Hello")
    picked_up = await internals(harness.client).wait_for_pickup(run.id)
    assert (picked_up, (await harness.client.show(run)).goal) == (False, "Hello")
    with pytest.raises(SurefootError, match="There is no run 'missing'"):
        await harness.client.show("missing")


async def test_mistake_in_an_agents_rules_fails_the_run_at_once_and_says_where(harness):
    run = await harness.run(Agent("desk", tools=[Bank().balance], rules=lambda packet: {}["goal"]), "Go", model="rules")
    assert run.stop_reason == "model_error"
    assert "KeyError('goal') in test_loop.py, line" in run.stop_detail
