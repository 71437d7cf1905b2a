"""The table of errors, for reads and for writes that are known to have changed nothing."""

import asyncio
import sys
import threading
from collections import Counter

import httpx
import pytest
from pydantic import BaseModel

from surefoot import Agent, NotYet, ToolError, tool
from surefoot.testing import ScriptedModel, call
from tests.engine.support import FAST, Bank, heard, raw, states

GIVE_UP = call("give_up", reason="No.")


def status_error(status):
    request = httpx.Request("GET", "http://shop.test/orders/7?api_key=canary-in-url")
    with pytest.raises(httpx.HTTPStatusError) as raised:
        httpx.Response(status, request=request, text="No.").raise_for_status()
    return raised.value


def flaky(*outcomes, name="work", **options):
    """A tool that raises or returns each outcome in turn, and then the last for ever."""
    ran = []

    @tool(name=name, **FAST | options)
    def work(order: str = "7"):
        ran.append(order)
        outcome = outcomes[min(len(ran), len(outcomes)) - 1]
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    return work, ran


async def once_through(harness, work):
    model = ScriptedModel(call(work), "Done.", repeat=True)
    return await harness.run(Agent("desk", tools=[work]), "Go", model=model), model


async def test_model_hears_a_failure_as_data_after_the_right_number_of_attempts(harness):
    cases = [
        (status_error(404), "read", "not_found", 1),
        (ToolError("No.", advice="Try the backup."), "read", "refused", 1),
        (status_error(500), "read", "error", 3),
        (SystemExit(1), "read", "error", 3),
        ({"error": "down"}, "read", "bad_result", 1),
        (status_error(422), "write", "refused", 1),
        ({"error": {"status": 409}}, "write", "refused", 1),
        (ToolError("Down.", kind="unavailable"), "write", "unavailable", 3),
    ]
    made = [flaky(error, name=f"work{n}", effect=effect, risk="low") for n, (error, effect, *_) in enumerate(cases)]
    tools = [work for work, _ in made]
    model = ScriptedModel([call(work) for work in tools], GIVE_UP)
    run = await harness.run(Agent("desk", tools=tools), "Go", model=model)
    for number, ((work, ran), (*_, code, attempts)) in enumerate(zip(made, cases, strict=True)):
        told = heard(model, number)["error"]
        assert (told["tool"], told["code"], len(ran)) == (work.name, code, attempts)
        assert told["retry"] == (code not in ("refused", "not_found"))
        assert told["likely_cause"] and told["description"] and "result" not in heard(model, number)
    assert states(run) == ["failed"] * 3
    assert b"canary-in-url" not in b"".join(
        event.SerializeToString() for event in (await raw(harness, run).fetch_history()).events
    )


async def test_result_that_breaks_its_type_is_no_result_and_errors_can_be_data(harness):
    class Order(BaseModel):
        total: int

    @tool(effect="read")
    def order() -> Order:
        return {"totl": 3}

    log, _ = flaky({"error": "disk full"}, effect="read", detect_errors=False)
    model = ScriptedModel([call(order), call(log)], GIVE_UP)
    await harness.run(Agent("desk", tools=[order, log]), "Go", model=model)
    assert "total: Field required" in heard(model, 0)["error"]["description"]
    assert heard(model, 1)["result"] == {"error": "disk full"}


async def test_read_that_hangs_times_out_whether_sync_or_async(harness):
    release = threading.Event()

    @tool(effect="read", timeout=0.5, attempts=1)
    def stuck() -> None:
        release.wait()

    @tool(effect="read", timeout=0.5, attempts=1)
    async def waiting() -> None:
        await asyncio.Event().wait()

    run = await harness.run(
        Agent("desk", tools=[stuck, waiting]), "Go", model=ScriptedModel([call(stuck), call(waiting)], GIVE_UP)
    )
    release.set()
    assert {each.error for each in run.calls} <= {"timeout", "unavailable"}


@pytest.mark.parametrize("effect", ["read", "write"])
async def test_permission_denied_asks_a_person_who_can_say_try_again_or_stop(harness, effect):
    work, ran = flaky(status_error(403), status_error(403), "fine", effect=effect, risk="low")
    run, _ = await once_through(harness, work)
    assert (run.pending[0].kind, len(ran), states(run)) == ("blocked", 1, ["failed"] * (effect == "write"))
    stopped = await harness.reject(run)
    assert (stopped.status, stopped.stop_reason) == ("stopped", "blocked")
    run, _ = await once_through(harness, work)
    assert ((await harness.approve(run)).status, len(ran)) == ("ok", 3)


async def test_fatal_error_halts_the_run_and_leaves_a_write_unknown(harness):
    run, model = await once_through(harness, flaky(ToolError("Corrupt.", kind="fatal"), effect="read")[0])
    assert (run.status, run.stop_reason, len(model.packets)) == ("failed", "fatal_error", 1)
    work, ran = flaky(ToolError("Corrupt.", kind="fatal"), risk="low", idempotent=True)
    run, model = await once_through(harness, work)
    assert (states(run), run.pending[0].kind) == (["unknown"], "resolution")
    run = await harness.resolve(run, happened=True)
    assert (run.status, states(run), len(ran), len(model.packets)) == ("failed", ["done"], 1, 1)


async def test_fallback_runs_after_a_system_failure_and_passes_approval(harness):
    backup, used = flaky("from backup", name="backup")
    work, ran = flaky(ToolError("Down.", kind="unavailable"), risk="low", fallback=backup)
    run, model = await once_through(harness, work)
    assert (len(ran), used, run.pending[0].tool) == (3, [], "backup")
    run = await harness.approve(run)
    assert (used, states(run), heard(model)["result"]) == (["7"], ["failed", "done"], "from backup")
    assert "backup" not in [spec.name for spec in model.packets[0].tools]


async def test_fallback_does_not_get_round_a_refusal_or_the_gate(harness):
    backup, used = flaky("from backup", name="backup", effect="read")
    await once_through(harness, flaky(ToolError("No."), effect="read", fallback=backup)[0])
    work, _ = flaky(OSError(), effect="read", fallback=backup)
    model = ScriptedModel(call(work), call(backup), GIVE_UP)
    await harness.run(Agent("desk", tools=[work]), "Go", model=model, forbid=["backup"])
    assert (used, [each.error for each in model.packets[-1].calls()]) == ([], ["forbidden", "unknown_tool"])


async def test_cached_read_is_reused_until_a_write(harness):
    look, ran = flaky("seen", effect="read", cache_for=600)
    bank = Bank(risk="low")
    model = ScriptedModel(call(look), call(look), call(look, order="8"), call("pay", amount=1), call(look), "Done.")
    run = await harness.run(Agent("desk", tools=[look, bank.pay]), "Go", model=model)
    assert (run.status, ran, heard(model, 1)["result"]) == ("ok", ["7", "8", "7"], "seen")


async def test_check_runs_before_anyone_is_asked_and_again_after_the_wait(harness):
    bank, frozen = Bank(), []

    @bank.pay.check
    def allowed(amount):
        if amount > 100 or frozen:
            raise ToolError("Not allowed.")

    model = ScriptedModel(call("pay", amount=500), call("pay", amount=5), "Not paid.")
    run = await harness.run(bank.agent(), "Pay", model=model)
    assert run.pending[0].arguments["amount"] == "5"
    frozen.append(True)
    run = await harness.approve(run)
    assert (bank.paid, run.effects, [each.error for each in run.calls]) == ([], [], ["refused", "refused"])


async def test_check_that_does_not_pass_refuses_the_call(harness):
    bank, times = Bank(risk="low"), []

    @bank.pay.check(attempts=2, backoff=0.01, waits=2)
    def broken(to):
        times.append(to)
        if to == "later":
            raise NotYet("Freeze window", after=0.01)
        return sys.exit() if to == "exit" else False

    model = ScriptedModel([call("pay", amount=1, to=to) for to in ("no", "exit", "later")], "No.")
    run = await harness.run(bank.agent(), "Pay", model=model)
    assert (bank.paid, [each.error for each in run.calls]) == ([], ["refused", "check_failed", "not_ready"])
    assert Counter(times) == {"no": 1, "exit": 2, "later": 3}


async def test_not_yet_is_waited_out_on_a_timer(harness):
    bank, times = Bank(risk="low"), []

    def third_time(ctx):
        times.append(ctx.idempotency_key)
        if len(times) % 3:
            raise NotYet(after=0.05)

    bank.pay.check(third_time)
    bank.pay.verify(third_time)
    run = await harness.run(bank.agent(), "Pay", model=ScriptedModel(call("pay", amount=1), "Paid."))
    assert (run.status, run.effects[0].verified, times) == ("ok", True, bank.keys * 6)
    events = (await raw(harness, run).fetch_history()).events
    assert sum(event.HasField("timer_fired_event_attributes") for event in events) == 4
