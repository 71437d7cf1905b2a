"""Writes whose outcome is in doubt, and writes that fail verification."""

import asyncio
import threading
import time

import pytest
from pydantic import BaseModel
from structlog.testing import capture_logs

from surefoot import NOT_HAPPENED, Agent, ToolContext, ToolError, tool
from surefoot.testing import ScriptedModel, call
from tests.engine.support import QUICKLY_SETTLED, Bank, heard, raw, shown, start, states, until


class Receipt(BaseModel):
    number: int


class Service:
    """A write that meets one fate for each attempt: `ok`, `lost reply`, `never arrived`, or an exception."""

    def __init__(self, *fates, **options):
        self.attempts, self.landed = [], []

        @tool(**{"risk": "low"} | QUICKLY_SETTLED | options)
        async def send(ctx: ToolContext) -> Receipt:
            self.attempts.append((ctx.idempotency_key, time.time(), ctx.deadline.timestamp()))
            fate = fates[min(len(self.attempts), len(fates)) - 1]
            if fate in ("ok", "lost reply"):
                self.landed.append(ctx.idempotency_key)
            if fate != "ok":
                raise ConnectionError(fate) if isinstance(fate, str) else fate
            return Receipt(number=len(self.landed))

        self.send = send
        self.model = ScriptedModel(call(send), "Done.")

    def find(self, ctx):
        return Receipt(number=1) if ctx.idempotency_key in self.landed else NOT_HAPPENED

    def run(self, harness):
        return harness.run(Agent("desk", tools=[self.send]), "Send", model=self.model)


@pytest.mark.parametrize("fate", ["lost reply", ToolError("Slow.", kind="timeout")])
async def test_unknown_write_is_not_retried_and_waits_for_a_person(harness, fate):
    backup = Service("ok", name="backup")
    service = Service(fate, fallback=backup.send)
    run = await service.run(harness)
    assert (states(run), run.pending[0].kind, service.attempts[0][0] in run.pending[0].prompt) == (
        ["unknown"],
        "resolution",
        True,
    )
    bad = await harness.client.resolve(run, run.pending[0], happened=True, result={"number": "one"})
    assert (bad.status, (await harness.client.approve(run, run.pending[0])).status) == ("ignored", "ignored")

    run = await harness.resolve(run, happened=True, result=Receipt(number=9))
    assert (run.status, states(run), heard(service.model)["result"]) == ("ok", ["done"], {"number": 9})
    assert (len(service.attempts), backup.attempts, len(service.model.packets)) == (1, [], 2)


@pytest.mark.parametrize("result", [{"error": "upstream"}, {"numbr": 1}])
async def test_write_with_a_bad_result_is_unknown(harness, result):
    @tool(risk="low")
    def send() -> Receipt:
        return result

    run = await harness.run(Agent("desk", tools=[send]), "Send", model=ScriptedModel(call(send)))
    assert states(run) == ["unknown"]


async def test_reconcile_finds_a_write_that_landed_and_the_model_never_hears_of_a_failure(harness):
    service = Service("lost reply", settle=3600)
    service.send.reconcile(service.find)
    run = await service.run(harness)
    assert (run.status, len(service.attempts), heard(service.model)) == ("ok", 1, {"id": "c1", "result": {"number": 1}})


async def test_did_not_happen_counts_only_after_the_attempt_has_settled(harness):
    service = Service("never arrived", "ok", settle=0.5)
    service.send.reconcile(service.find)
    run = await service.run(harness)
    (key, raised_at, _), (same_key, retried_at, _) = service.attempts
    assert (run.status, len(service.landed), same_key, retried_at >= raised_at + 0.5) == ("ok", 1, key, True)


async def test_request_that_lands_while_it_settles_is_not_sent_again(harness):
    service = Service("never arrived", "ok", settle=5)

    @service.send.reconcile
    def find(ctx):
        found = service.find(ctx)
        service.landed[:] = [ctx.idempotency_key]
        return found

    assert (states(await service.run(harness)), len(service.attempts)) == (["done"], 1)


@pytest.mark.parametrize("finding", [False, ToolError("Gone.", kind="not_found"), {"numbr": 1}])
async def test_reconcile_that_cannot_tell_leaves_it_to_a_person(harness, finding):
    service = Service("lost reply")

    @service.send.reconcile
    def find():
        if isinstance(finding, Exception):
            raise finding
        return finding

    run = await service.run(harness)
    assert (states(run), "cannot tell" in run.pending[0].prompt, len(service.attempts)) == (["unknown"], True, 1)


async def test_idempotent_write_goes_again_under_the_same_key(harness):
    service = Service("lost reply", "ok", idempotent=True, settle=3600)
    assert (states(await service.run(harness)), len(service.landed), len(set(service.landed))) == (["done"], 2, 1)


@pytest.mark.parametrize("later", [ToolError("Already cancelled."), ToolError("Down.", kind="unavailable")])
async def test_refusal_after_an_ambiguous_attempt_settles_nothing(harness, later):
    service = Service("lost reply", later, idempotent=True)
    run = await service.run(harness)
    assert (states(run), run.pending[0].kind, len(service.model.packets)) == (["unknown"], "resolution", 1)


async def test_persons_early_no_is_held_until_it_settles_and_a_repeat_needs_approval(harness):
    service = Service("never arrived", "ok", settle=3)
    service.model = ScriptedModel(call("send"), call("send"), "Done.")
    run = await service.run(harness)
    await raw(harness, run).signal(
        "resolve", {"ask": run.pending[0].id, "happened": False, "at": run.started_at.isoformat()}
    )
    run = await shown(harness, run, lambda run: run.pending and run.pending[0].kind == "approval")
    assert (states(run), heard(service.model)["error"]["code"], len(service.attempts)) == (
        ["failed"],
        "not_happened",
        1,
    )
    assert run.pending[0].opened_at.timestamp() >= service.attempts[0][1] + 3


async def test_run_does_not_close_nor_its_ask_expire_while_an_effect_is_unknown(harness):
    service = Service("lost reply")
    run = await harness.run(Agent("desk", tools=[service.send], ask_timeout=0.01), "Send", model=service.model)
    assert (await harness.client.cancel(run)).status == "accepted"
    assert ((await harness.client.show(run)).pending, run.pending[0].expires_at) == (run.pending, None)
    run = await harness.resolve(run, happened=True)
    assert (run.status, run.stop_reason, states(run)) == ("stopped", "cancelled", ["done"])


async def test_late_result_of_a_sync_write_counts(harness):
    ran = []

    @tool(risk="low", timeout=2, settle=60, idempotent=True)
    def send(ctx: ToolContext) -> int:
        ran.append(1)
        while not ctx.cancelled:
            time.sleep(0.01)
        return 7

    run = await harness.run(Agent("desk", tools=[send]), "Send", model=ScriptedModel(call(send), "Done."))
    assert (run.effects[0].result, ran) == (7, [1])


async def test_sync_write_that_is_still_running_is_neither_retried_nor_reconciled_away(harness):
    ran, release = [], threading.Event()

    @tool(risk="low", idempotent=True, **QUICKLY_SETTLED)
    def send() -> None:
        ran.append(1)
        release.wait()

    send.reconcile(lambda: NOT_HAPPENED)
    run = await harness.run(Agent("desk", tools=[send]), "Send", model=ScriptedModel(call(send)))
    release.set()
    assert (states(run), ran, "still running" in run.pending[0].prompt) == (["unknown"], [1], True)


async def test_long_write_reports_progress_and_a_stopping_worker_lets_it_finish(harness):
    release = asyncio.Event()

    @tool(risk="low", timeout=2400)
    async def migrate(ctx: ToolContext) -> str:
        ctx.progress("3 of 9 tables")
        await release.wait()
        return "migrated"

    agent, model = Agent("desk", tools=[migrate]), ScriptedModel(call(migrate), "Done.")
    run = await start(harness, agent, model)
    await shown(harness, run, lambda run: run.calls and run.calls[0].progress == "3 of 9 tables")
    stopping = asyncio.create_task(harness.stop())
    assert not (await asyncio.wait([stopping], timeout=1))[0]
    release.set()
    await stopping
    await harness.serve(agent, model)
    run = await harness.wait(run)
    assert (run.status, run.effects[0].result) == ("ok", "migrated")


async def test_write_with_no_outcome_in_a_terminated_run_is_unknown_and_can_be_resolved(harness):
    begun, release = asyncio.Event(), asyncio.Event()

    @tool(risk="low")
    async def send() -> None:
        begun.set()
        await release.wait()

    run = await start(harness, Agent("desk", tools=[send]), ScriptedModel(call(send)))
    await begun.wait()
    await raw(harness, run).terminate()
    release.set()
    run = await harness.client.show(run)
    assert (run.status, run.stop_reason, states(run)) == ("needs_human", "terminated", ["unknown"])
    assert await until(lambda: harness.client.pending()) == run.pending
    run = await harness.resolve(run, happened=True)
    assert (run.status, states(run), run.workflow) == ("stopped", ["done"], f"{run.id}~2")
    assert await harness.client.pending() == []


async def test_hook_that_needs_a_lost_result_asks_for_it(harness):
    service, verified = Service("lost reply"), []
    service.send.verify(lambda result: verified.append(result))
    run = await harness.resolve(await service.run(harness), happened=True)
    assert (states(run), "needs its result" in run.pending[0].prompt) == (["done"], True)
    run = await harness.resolve(run, happened=True, result={"number": 4})
    assert (run.status, verified) == ("ok", [Receipt(number=4)])


@pytest.mark.parametrize(
    ("verdict", "accept", "status"), [(False, True, "ok"), ("The amount does not match.", False, "stopped")]
)
async def test_run_is_not_ok_over_a_failed_verification_unless_a_person_accepts_it(harness, verdict, accept, status):
    bank, model = Bank(risk="low"), ScriptedModel(call("pay", amount=1), "Paid!")
    bank.pay.verify(lambda: verdict)
    run = await harness.run(bank.agent(), "Pay", model=model)
    assert (heard(model)["error"]["code"], run.pending[0].kind) == ("verification_failed", "approval")
    assert (states(run), run.effects[0].verified) == (["done"], False)
    assert (await (harness.approve(run) if accept else harness.reject(run))).status == status


async def test_repeating_a_write_that_failed_verification_needs_approval(harness):
    bank = Bank(approval=False)
    bank.pay.verify(attempts=1)(lambda: 1 / 0)
    run = await harness.run(bank.agent(), "Pay", model=ScriptedModel(call("pay", amount=1), repeat=True))
    assert (len(bank.paid), run.pending[0].call, "failed its verification" in run.pending[0].prompt) == (1, "c2", True)


async def test_same_write_twice_in_one_decision_runs_once_and_keys_differ_between_runs(harness):
    bank, model = Bank(risk="low"), ScriptedModel([call("pay", amount=1), call("pay", amount="1")], "Done.")
    agent = bank.agent()
    for _ in range(2):
        run = await harness.run(agent, "Pay", model=model)
        assert sorted(each.error or "" for each in run.calls) == ["", "duplicate"]
    assert len(set(bank.keys)) == len(bank.keys) == 2


async def test_error_that_wraps_another_is_only_as_sure_as_that_one(harness):
    @tool(risk="low", settle=0, errors={KeyError: "not_found"})
    def pay(cause: str, kind: str | None = None) -> None:
        error = ToolError("It went wrong.", kind)
        if cause == "itself":
            raise error from error
        try:
            raise {"timeout": TimeoutError, "key": KeyError}[cause]
        except Exception:
            raise error from None

    sure = [call(pay, cause="key"), call(pay, cause="timeout", kind="refused"), call(pay, cause="itself")]
    run = await harness.run(Agent("bank", tools=[pay]), "Pay", model=ScriptedModel([*sure, call(pay, cause="timeout")]))
    assert states(run) == ["failed"] * 3 + ["unknown"]
    assert "while handling TimeoutError" in run.pending[0].prompt
    assert "while handling TimeoutError" not in repr(run.calls[:3])


async def test_undeclared_exception_names_the_remedy_and_settles_from_when_it_was_raised(harness):
    service = Service(ValueError("Insufficient balance"), timeout=3600)
    with capture_logs() as logs:
        run = await service.run(harness)
    assert 'errors={ValueError: "refused"}' in run.pending[0].prompt
    assert any("errors=" in line.get("hint", "") for line in logs)
    assert states(await harness.resolve(run, happened=False)) == ["failed"]


@pytest.mark.parametrize(("change", "landed", "state"), [(0, 0, "done"), (1, 1, "done"), (1, 0, "failed")])
async def test_idempotent_retry_reads_expired_evidence_again_and_reconciles_a_change(harness, change, landed, state):
    reads = []

    @tool(effect="read", fresh_for=2)
    def stock() -> int:
        reads.append(len(service.attempts))
        return change * len(service.attempts)

    service = Service("lost reply" if landed else "never arrived", "ok", idempotent=True, backoff=2)
    service.send.reconcile(service.find)
    model = ScriptedModel(call(stock), call("send"), "Done.")
    run = await harness.run(Agent("desk", tools=[stock, service.send]), "Send", model=model)
    assert (states(run), len(service.attempts), reads[-1]) == ([state], 2 - change, 1)
