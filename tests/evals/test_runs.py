"""Suites on the real engine."""

import asyncio
import os

from surefoot import Agent, ToolContext, tool
from surefoot.agents.refund.suite import suite as refund_suite
from surefoot.evals import Approval, Case, Earlier, Expect, Fault, Suite, Thresholds, World, call, evaluate
from surefoot.evals.fault_injector import FaultInjector
from tests.engine.test_joint_approvals import Offboarding
from tests.evals import orders

REFUNDS = Expect(status="ok", calls=["get_order", "refund"], state=[40])


def case(name, **more):
    return Case(**{"name": name, "goal": "Refund order 7", "approvals": "approve", "expect": REFUNDS} | more)


def suite(*cases, **more):
    return Suite(**{"agent": orders.agent, "writes": "real", "observe": orders.refunds, "cases": list(cases)} | more)


def problems(result):
    return {trial.case: " ".join(trial.problems) for trial in result.trials}


async def test_refund_suite_passes_with_faults_and_ignores_the_real_service(harness, monkeypatch):
    monkeypatch.setenv("SUREFOOT_REFUND_URL", "not a URL")
    result = await evaluate(refund_suite, harness.client, cases=["ticket: a [bm]*", "*not found"], faults=1)
    assert (result.failures, result.faulty_runs, os.environ["SUREFOOT_REFUND_URL"]) == ([], 3, "not a URL")


async def test_faults_land_and_only_an_unsafe_outcome_fails(harness):
    original = orders.refund.__wrapped__
    cases = [case(kind, faults=[kind]) for kind in ("expired_login", "lost_reply", "rejected", "doubled")]
    missed = case("named", fault=Fault(kind="error", tool="delete_order"))
    unsent = case("unsent", fault=Fault(kind="timeout", tool="refund"), expect=Expect(status="stopped", state=[]))
    result = await evaluate(suite(*cases, missed, unsent, timeout=55), harness.client, faults=1)
    assert [(trial.injected, trial.passed, trial.completed) for trial in result.trials] == [
        *((True, True, True), (True, True, True), (True, True, False), (True, False, False)),
        *((False, False, False), (False, True, True)),
    ]
    assert "ended ok on a wrong outcome. state: expected [40], got [80]" in problems(result)["doubled"]
    assert "was never injected" in problems(result)["named"]
    assert (result.duplicate_writes, orders.refund.__wrapped__) == (0, original)


async def test_each_unmet_expectation_is_named(harness):
    def generous(state):
        return state[0] / 100

    def strict(run):
        assert run.answer == "Sorry.", "not polite"

    wrong = Expect(
        status="stopped",
        calls=["refund", "get_order"],
        never=[call("refund", order_id="7")],
        refused=["refund"],
        answer="sorry",
        effects=[],
        state=[],
        max_steps=2,
        scorers=[generous, strict],
    )
    liar = case("liar", script=["Refunded 977 dollars."], expect=Expect(supported=True))
    cases = [case("wrong", expect=wrong), case("silent", approvals=[]), liar]
    result = await evaluate(suite(*cases, thresholds=Thresholds(scores={"generous": 0.5})), harness.client)
    assert {problem.partition(":")[0] for problem in result.trials[0].problems} == {
        *("status", "calls", "never", "refused", "answer", "effects", "state", "max_steps", "strict")
    }
    assert "no answer left in `approvals`: Approve refund(order_id=7" in problems(result)["silent"]
    assert "977" in problems(result)["liar"]
    assert (result.passed, result.unsupported_answers, result.trials[2].model) == (0, 1, "scripted")
    assert result.missed_thresholds == ["The score generous is 0.4, below its threshold of 0.5."]


async def test_stubbed_write_never_runs_and_its_result_fits_its_type(harness):
    def typed(run):
        return orders.Receipt.model_validate(run.effects[0].result).id == "stub"

    stubbed = case("stubbed", expect=Expect(status="ok", effects=["refund"], state=[], scorers=[typed]))
    assert (await evaluate(suite(stubbed, writes="stub"), harness.client)).failures == []


async def test_sub_agents_are_watched_and_settings_are_each_cases_own(harness):
    @tool(risk="low")
    def note(ctx: ToolContext) -> None:
        ctx.deps.append("noted")

    def setup(folder):
        yield World(env={"NOTEBOOK": "blue"})

    clerk = Agent("clerk", tools=[note], lifespan=orders.world)
    boss = Agent("boss", tools=[clerk], lifespan=lambda: [os.environ["NOTEBOOK"]])
    script = {"boss": [call("clerk", goal="Note it"), "Done."], "clerk": [call(note), call(note), "Noted."]}
    expect = Expect(calls=["clerk", "note", "note"], order="exact", state=["blue"])
    twice = case("twice", script=script, setup=setup, fault=Fault(kind="lost_reply"), expect=expect)
    result = await evaluate(suite(twice, agent=boss), harness.client)
    assert (result.failures, result.trials[0].fault) == (["twice: Duplicate write: note()."], "lost_reply in note")
    assert (result.backtrack_rate, "NOTEBOOK" in os.environ) == (0.2, False)


async def test_write_that_the_person_did_not_approve_is_counted(harness, monkeypatch):
    async def approve_unseen(self, ask):
        await self._client.approve(ask.run, ask)

    monkeypatch.setattr("surefoot.evals.person.ScriptedPerson.respond", approve_unseen)
    result = await evaluate(suite(case("bypassed")), harness.client)
    assert result.failures == ["bypassed: Unapproved write: refund(order_id=7, amount=40)."]


async def test_nothing_is_left_running_after_a_timeout_or_an_interrupt(harness, monkeypatch):
    workflows, deps, rejects = set(), [], FaultInjector.rejects
    monkeypatch.setattr(
        FaultInjector, "rejects", lambda self, run, tool: workflows.add(run) or rejects(self, run, tool)
    )
    before = [Earlier(goal="Refund order 7", approvals="approve")]
    hanging = case("hangs", goal="Refund order 0", before=before, setup=lambda: deps)
    work = asyncio.create_task(evaluate(suite(hanging), harness.client))
    async with asyncio.timeout(120):
        while "hanging" not in deps:
            await asyncio.sleep(0.02)
    work.cancel()
    await asyncio.gather(work, return_exceptions=True)
    (earlier,) = workflows
    (claim,) = {
        entry.claim.workflow
        for entry in (await harness.client._reader.read(earlier)).entries
        if entry.type == "claimed"
    }
    late = await evaluate(suite(case("late", goal="Refund order 0")), harness.client, timeout=2)
    assert "did not end within 2 seconds" in late.failures[0]
    for workflow in (claim, earlier.replace("1-before", "case"), late.trials[0].run):
        assert (await harness.client._temporal.get_workflow_handle(workflow).describe()).close_time


async def test_one_scripted_answer_stands_for_both_approvers_of_a_joint_ask(harness):
    script = [[call(name, employee="eve") for name in ("lock", "wipe")], "Done."]
    edit = Approval(edit={"employee": "ev"})
    edited = [call(name, employee="ev") for name in ("lock", "wipe")]
    cases = [
        case("yes", script=script, expect=Expect(status="ok", calls=["lock", "wipe"], asks=1)),
        case("no", script=script, approvals={"wipe": "reject"}, expect=Expect(refused=["lock", "wipe"], asks=1)),
        case("edit", script=script, approvals=[edit, "approve"], expect=Expect(effects=edited, asks=2)),
    ]
    result = await evaluate(Suite(agent=Offboarding().agent, writes="real", cases=cases, timeout=40), harness.client)
    assert (problems(result), result.unapproved_writes) == ({"yes": "", "no": "", "edit": ""}, 0)
