"""Undoing and resuming by filter, over HTTP."""

from surefoot import Budget, Guard
from surefoot.testing import ScriptedModel, call
from tests.engine.support import Bank
from tests.web.api import path_of, refused


async def test_undo_needs_the_right_the_role_the_tenant_and_the_plan_that_was_seen(site):
    bank, client, undone = Bank(approver="finance", approval=lambda: False), site.harness.client, []
    bank.pay.undo(lambda amount: undone.append(int(amount)))
    await site.harness.serve(Guard("bank", tools=[bank.pay]))
    for amount, tenant in ((1, "north"), (2, "south")):
        await client.call("bank", "pay", {"amount": amount}, tenant=tenant)
    site.access["require_approver_role"] = ["undo"]
    north = site.http(site.grant("north", ["view", "approve"], roles=["finance"], tenants=["north"]))
    south = site.http(site.grant("south", ["view", "approve"], tenants=["south"]))

    plan = (await north.get("/api/undos/plan", params={"agent": "bank"})).json()
    assert [each["arguments"]["amount"] for each in plan["effects"]] == ["1"]
    refused(await north.get("/api/undos/plan", params={"agnet": "bank"}), 422, "agnet")
    body = plan["filters"] | {"plan": plan["id"]}
    refused(await site.http(site.grant("viewer", ["view"])).post("/api/undos", json=body), 403, "'approve'")
    refused(await south.post("/api/undos", json={"agent": "bank"}), 403, "'finance'")
    refused(await south.post("/api/undos", json={"tenant": "north"}), 403, "limited to")
    refused(await north.post("/api/undos", json=body | {"plan": "undo-old"}), 409, "has changed")

    started = await north.post("/api/undos", json=body)
    job = (await north.get(started.headers["Location"], params={"wait": 60})).json()
    assert (started.status_code, job["status"], job["undone"]) == (202, "ended", 1)
    assert ((await north.post("/api/undos", json=body)).json(), undone) == (job, [1])
    refused(await south.get(started.headers["Location"]), 404, "no undo")
    refused(await south.post(f"{started.headers['Location']}/stop"), 404, "no undo")


async def test_resume_needs_the_identity_of_each_run(site):
    harness, model = site.harness, ScriptedModel(call("balance"), "Done.")
    agent = Bank().agent(budget=Budget(steps=1))
    plain, admin = [await harness.run(agent, "Look", model=model, role=role) for role in (None, "admin")]
    operator = site.http(site.grant("operator", ["view", "start", "approve"]))

    refused(await operator.post(f"{path_of(admin)}/resume"), 403, "'admin'")
    receipts = (await operator.post("/api/resume", json={"stop_reason": "budget_steps", "agent": "bank"})).json()
    assert {run: each["status"] for run, each in receipts.items()} == {plain.id: "accepted", admin.id: "ignored"}
    assert (await harness.wait(plain)).answer == "Done."
    refused(await operator.post(f"{path_of(plain)}/resume"), 409, "Only a run that failed")
