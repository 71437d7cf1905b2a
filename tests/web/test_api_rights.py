"""Who may do what."""

from surefoot import Agent, tool
from surefoot.testing import ScriptedModel, call
from tests.engine.support import QUICKLY_SETTLED, Bank, states
from tests.web.api import path_of, refused, waiting

EVERYTHING = ("view", "start", "approve")


async def test_each_route_needs_its_right(site):
    needs = {
        ("view",): [f"GET /api/{path}" for path in ("runs", "asks", "events", "runs/r", "pauses", "caps")]
        + [f"GET /api/runs/r/{part}" for part in ("trace", "events", "changes", "rollback", "asks/a", "files/f")]
        + [f"GET /api/{path}" for path in ("standing-approvals", "audit", "costs", "undos/plan", "undos/u")]
        + ["GET /metrics", "POST /codec/decode", "POST /codec/encode"],
        ("start",): ["POST /api/runs", "POST /api/resume", "POST /api/ag-ui/a", "GET /api/runs/r/chat?agent=a"]
        + [f"POST /api/runs/r/{part}" for part in ("messages", "calls", "resume", "chat")],
        ("erase",): ["POST /api/erase"],
        ("approve",): [f"POST /api/runs/r/asks/a/{verb}" for verb in ("approve", "reject", "resolve")]
        + ["POST /api/standing-approvals/s/revoke", "POST /api/undos", "POST /api/undos/u/stop"]
        + ["POST /api/pause", "POST /api/unpause", "POST /api/runs/r/rollback"],
        ("start", "approve"): ["POST /api/runs/r/cancel", "POST /api/runs/r/asks/a/answer"],
    }
    text = {"text": "Hello"}
    bodies = {"runs": {"agent": "a", "goal": "g"}, "messages": text, "answer": text, "resolve": {"happened": True}}
    bodies["calls"], headers = {"guard": "g", "tool": "t"}, {"Idempotency-Key": "k"}
    bodies |= {"erase": {"user": "ann"}, "chat": {"agent": "a", "text": "Hello"}}
    for rights, routes in needs.items():
        http = site.http(site.grant("lacking", [each for each in EVERYTHING if each not in rights], roles=["*"]))
        for method, path in map(str.split, routes):
            body = {"stop_reason": "failed"} if path == "/api/resume" else bodies.get(path.rpartition("/")[2], {})
            response = await http.request(method, path, json=body, headers=headers)
            refused(response, 403, f"lacks the right '{rights[-1]}'")
    paths = site.app.openapi()["paths"]
    assert sum(map(len, needs.values())) == sum(
        len(paths[each]) for each in paths if each not in ("/health", "/api/me")
    )
    scraped = await site.http(site.grant("prometheus", ["view"])).get("/metrics")
    assert "# TYPE surefoot_runs gauge" in scraped.text


async def test_only_another_person_with_the_role_approves_even_through_the_parent(site):
    bank = Bank(approver="finance", self_approval=False)
    payer = bank.agent(model=ScriptedModel(call("pay", amount=5), "Paid."))
    boss = Agent("boss", tools=[payer], model=ScriptedModel(call("bank", goal="Pay"), "Done."))
    await site.harness.serve(boss)
    requester = site.http(site.grant("requester", EVERYTHING, roles=["finance"]))
    run = await site.harness.client.wait(
        (await requester.post("/api/runs", json={"agent": "boss", "goal": "Go"})).json()["id"]
    )
    child = await site.harness.client.show(run.pending[0].run)
    support = site.http(site.grant("support-lead", EVERYTHING, roles=["support"]))
    alias = site.http(site.grant("Requester", EVERYTHING, roles=["*"]))
    for each in run, child:
        refused(await support.post(path_of(each, "approve")), 403, "lacks the role 'finance'")
        refused(await support.post(path_of(each, "reject")), 403, "lacks the role 'finance'")
        refused(await requester.post(path_of(each, "approve")), 403, "someone else must approve")
        refused(await alias.post(path_of(each, "approve")), 403, "someone else must approve")
    assert bank.paid == []
    lead = site.http(site.grant("finance-lead", ["approve"], roles=["finance"]))
    assert (await lead.post(path_of(run, "approve"))).status_code == 200
    assert ((await site.harness.wait(run)).status, bank.paid) == ("ok", [("A", 5)])


async def test_requester_may_reject_their_own_request(site):
    bank = Bank(self_approval=False)
    run, admin = await waiting(site, bank, by="admin"), site.http(site.token)
    refused(await admin.post(path_of(run, "approve")), 403, "someone else must approve")
    assert (await admin.post(path_of(run, "reject"), json={"reason": "My mistake"})).status_code == 200
    assert ((await site.harness.wait(run)).calls[0].state, bank.paid) == ("refused", [])


async def test_role_user_and_environment_must_be_granted_to_start_a_run_or_to_steer_it(site):
    plain = site.http(site.grant("plain", EVERYTHING))
    shop = site.http(site.grant("shop", ["start"], roles=["operator"], users=["*"], environments=["production"]))
    for field, value in {"role": "operator", "user": "customer-7", "environment": "production"}.items():
        request = {"agent": "idle", "goal": "Go", "id": field, field: value}
        refused(await plain.post("/api/runs", json=request), 403, repr(value))
        assert (await shop.post("/api/runs", json=request)).json()[field] == value
        refused(await plain.post(f"/api/runs/{field}/messages", json={"text": "Do more"}), 403, repr(value))
    assert (await plain.post("/api/runs", json={"agent": "idle", "goal": "Go", "user": "plain"})).status_code == 201


async def test_starter_talks_to_and_cancels_only_its_own_runs(site):
    agent = Agent("asker", model=ScriptedModel(*(call("ask_user", question=f"Question {n}?") for n in range(4))))
    run = await site.harness.run(agent, "Ask", by="owner")
    owner, other = site.http(site.grant("owner", ["start"])), site.http(site.grant("other", ["view", "start"]))
    for path in f"{path_of(run)}/messages", path_of(run, "answer"):
        refused(await other.post(path, json={"text": "Mine"}), 403, "did not start")
    refused(await other.post(f"{path_of(run)}/cancel"), 403, "did not start")
    await owner.post(f"{path_of(run)}/messages", json={"text": "One"})
    await owner.post(path_of(await site.harness.wait(run), "answer"), json={"text": "Two"})
    approver = site.http(site.grant("approver", ["approve"]))
    await approver.post(path_of(await site.harness.wait(run), "answer"), json={"text": "Three"})
    await site.harness.wait(run)
    await owner.post(f"{path_of(run)}/cancel", json={"reason": "Enough"})
    run = await site.harness.wait(run)
    assert [each.content for each in run.conversation if each.role == "user"] == ["Ask", "One", "Two", "Three"]
    assert run.stop_detail == "Cancelled by owner: Enough"


async def test_approver_resolves_a_write_in_doubt_and_rolls_it_back(site):
    undone = []

    @tool(approval=False, **QUICKLY_SETTLED)
    def ship() -> None:
        """Ship it."""
        raise ConnectionResetError

    @ship.undo
    def recall() -> None:
        undone.append(True)

    run = await site.harness.run(Agent("shipper", tools=[ship]), "Ship", model=ScriptedModel(call("ship"), "Done."))
    lead = site.http(site.grant("lead", ["approve"]))
    refused(await lead.post(path_of(run, "resolve"), json={"happened": "yes"}), 422, "happened")
    assert (await lead.post(path_of(run, "resolve"), json={"happened": True})).status_code == 200
    assert states(await site.harness.wait(run)) == ["done"]
    refused(await lead.post(f"{path_of(run)}/rollback", json={"to": "c9"}), 409, "'c9'")
    assert (await lead.post(f"{path_of(run)}/rollback")).status_code == 200
    assert (states(await site.harness.wait(run)), undone) == (["undone"], [True])
