"""Several approvers, escalation and joint asks, for callers whose roles come from their tokens."""

from datetime import UTC, datetime

from surefoot import Agent
from surefoot.testing import ScriptedModel, call
from tests.engine.support import Bank, shown, until
from tests.engine.test_joint_approvals import Offboarding
from tests.web.api import path_of, refused, waiting


def callers(site, *roles):
    return [site.http(site.grant(f"{role}-lead", ["view", "approve"], roles=[role])) for role in roles]


async def test_two_roles_approve_and_an_escalations_role_counts_only_after_its_time(site):
    bank = Bank(approver=["hr", "security"], escalate={0.2: "manager", "1h": "director"})
    hr, sales, manager, director = callers(site, "hr", "sales", "manager", "director")
    run = await waiting(site, bank)
    for caller in (sales, director):
        for verb in ("approve", "reject"):
            refused(await caller.post(path_of(run, verb)), 403, "lacks the role 'hr' or 'security'")
    await until(lambda: datetime.now(UTC) > run.pending[0].escalation[0].at)
    assert (await manager.post(path_of(run, "approve"))).status_code == 200
    [ask] = (await hr.get(path_of(run))).json()["pending"]
    assert (ask["approved_by"], bank.paid) == (["manager-lead"], [])
    assert (await hr.post(path_of(run, "approve"))).status_code == 200
    assert ((await site.harness.wait(run)).status, len(bank.paid)) == ("ok", 1)


async def test_edit_and_strike_on_a_joint_ask_need_the_other_person_again(site):
    team, (hr, security) = Offboarding(), callers(site, "hr", "security")
    run = await team.start(site.harness, "lock", "note", "wipe")
    approve = path_of(run, "approve")
    refused(await hr.post(approve, json={"strike": ["c9"]}), 409, "no call 'c9'")
    refused(await hr.post(approve, json={"arguments": {"employee": "ev"}}), 409, "say which to edit")
    assert (await hr.post(approve, json={"roles": ["security"]})).status_code == 422
    assert (await hr.post(approve)).status_code == 200
    assert (await security.post(approve, json={"strike": ["c1"], "edits": {"c2": {"employee": "ev"}}})).is_success
    run = await site.harness.wait(run)
    assert (run.pending[0].waiting_for, team.done) == (["hr"], [])
    assert (await hr.post(approve)).status_code == 409
    assert (await hr.post(path_of(run, "approve"))).status_code == 200
    await site.harness.wait(run)
    assert team.done == ["note ev", "wipe eve"]


async def test_a_sub_agents_ask_needs_both_people_under_either_runs_id(site):
    bank, (hr, security, sales) = Bank(approver=["hr", "security"]), callers(site, "hr", "security", "sales")
    child = bank.agent(model=ScriptedModel(call("pay", amount=5), "Paid."))
    desk = Agent("desk", tools=[child], model=ScriptedModel(call("bank", goal="Pay"), "Done."))
    run = await site.harness.run(desk, "Pay")
    assert run.pending[0].waiting_for == ["hr", "security"]
    refused(await sales.post(path_of(run, "approve")), 403, "lacks the role")
    assert (await hr.post(path_of(run, "approve"))).status_code == 200
    refused(await hr.post(path_of(run, "approve")), 409, "someone else")
    run = await shown(site.harness, run, lambda run: run.pending[0].approved_by == ["hr-lead"])
    assert (run.pending[0].waiting_for, bank.paid) == (["security"], [])
    own = await site.harness.client.show(run.pending[0].run)
    assert (await security.post(path_of(own, "approve"))).status_code == 200
    await shown(site.harness, run, lambda run: run.status == "ok")
    assert len(bank.paid) == 1
