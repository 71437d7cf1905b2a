"""Tokens that are bound to tenants or to their own runs. See tests/engine/test_tenants.py for the client."""

import json
from collections import defaultdict

import pytest
from fastapi.routing import iter_route_contexts

from surefoot import Agent, SurefootError
from surefoot.testing import ScriptedModel, call
from surefoot.web import access_file, wrong_tokens
from surefoot.web.parameters import SCOPED_ROUTES
from tests.engine.support import QUICKLY_SETTLED, Bank, states
from tests.web.api import events_of, path_of, refused, waiting

ALL = {"rights": ["view", "start", "approve", "erase"], "roles": ["*"], "users": ["*"], "environments": ["*"]}
SECRET = "acme-secret"


PROBES = {
    **dict.fromkeys(("health", "me", "metrics", "list_runs", "list_asks", "_inbox", "openapi"), ({}, 200)),
    **dict.fromkeys(("list_audit", "list_costs", "list_standing_approvals"), ({}, 200)),
    "sign_in": ({}, 401),
    "sign_out": ({}, 204),
    "start_run": ({"json": {"agent": "bank", "goal": "Pay", "tenant": "acme", "user": "ann"}}, 403),
    "erase": ({"json": {"user": "ann", "tenant": "acme"}}, 403),
    "plan_undo": ({"params": {"tool": "pay"}}, 200),
    "start_undo": ({"json": {"tool": "pay"}}, 200),
    "resume_all": ({"json": {"stop_reason": "model_error"}}, 200),
}
"""For each route that takes a bound token and names no run: a request, and the status that another tenant gets."""
BODIES = {"answer": {"text": "Yes"}, "send_message": {"text": "Hello"}, "resolve": {"happened": True}}


async def test_no_route_shows_or_changes_another_tenants_run(site):
    bank, client = Bank(), site.harness.client
    run = await waiting(site, bank, tenant="acme", user=SECRET, id=f"{SECRET}-{site.token[:8]}")
    before = await client.trace(run)
    assert [each.id for each in await client.list()] == [run.id]
    # The router also has the routes that OpenAPI leaves out. Only the static files have no methods.
    routes = [
        (route.name, method, route.path_format)
        for route in iter_route_contexts(site.app.routes)
        for method in route.methods or ()
    ]
    assert {name for name, *_ in routes} >= SCOPED_ROUTES
    for binding in ({"tenants": ["globex"]}, {"tenants": ["globex", "initech"]}, {"own_runs": True, "users": []}):
        http = site.http(site.grant("other", **ALL | binding))
        for name, method, path in routes:

            def send(id=run.id, http=http, method=method, path=path, **request):
                url = path.format_map(defaultdict(lambda: "1", id=id, ask=run.pending[0].id))
                return http.request(method, url, **request)

            if name == "watch_asks":
                async with events_of(http, path) as events:
                    assert json.loads((await anext(events))["data"]) == {"count": 0}
            elif name in PROBES:
                request, status = PROBES[name]
                reply = await send(**request)
                # A token with several tenants may be told to name one.
                assert reply.status_code == status or "leave the tenant out" in reply.text, (name, reply.text)
                assert SECRET not in reply.text and "bank" not in reply.text, name
            elif name not in SCOPED_ROUTES:
                refused(await send(json={}), 403, "concerns all tenants and users")
            elif name == "call_tool":
                body = {"guard": "bank", "tool": "pay", "tenant": binding.get("tenants", ["acme"])[0]}
                refused(await send(json=body, headers={"Idempotency-Key": "1"}), 409, "is taken")
            elif name == "send_chat":
                body = {"agent": "bank", "text": "Hello", "tenant": binding.get("tenants", ["acme"])[0]}
                refused(await send(json=body), 409, "is taken")
            elif name == "follow_chat":
                whose = {"agent": "bank", "tenant": binding.get("tenants", ["acme"])[0]}
                assert (await send(params=whose)).status_code == 404
            elif name == "run_ag_ui":
                body = {"threadId": run.id, "runId": "1", "messages": [{"id": "1", "role": "user", "content": "Hi"}]}
                reply = await send(json=body, params={"tenant": binding.get("tenants", ["acme"])[0]})
                assert "RUN_ERROR" in reply.text and "is taken" in reply.text
            else:
                assert "{id}" in path, f"Add {name} to PROBES."
                replies = [await send(id, json=BODIES.get(name)) for id in (run.id, f"{run.id}~2", "absent")]
                assert [reply.status_code for reply in replies] == [404] * 3, (name, replies[0].text)
                assert replies[0].text.replace(run.id, "absent") == replies[2].text
    assert await client.trace(run) == before and not bank.paid


async def test_erasing_needs_its_own_right_and_stays_in_the_tokens_tenant(site):
    agent = Agent("greeter", model=ScriptedModel("Hello."))
    ours, theirs = [await site.harness.run(agent, "Hello", user="ann", tenant=each) for each in ("acme", "globex")]
    approver = site.http(site.grant("approver", **ALL | {"rights": ["view", "start", "approve"]}))
    refused(await approver.post("/api/erase", json={"user": "ann"}), 403, "lacks the right 'erase'")
    privacy = site.http(site.grant("privacy", ["erase"], tenants="acme"))
    assert (await privacy.post("/api/erase", json={"user": "ann"})).json()["runs"] == [ours.id]
    assert [run.id for run in await site.harness.client.list()] == [theirs.id]


async def test_bound_token_works_with_its_own_runs(site):
    bank = Bank()
    theirs = await waiting(site, bank, tenant="globex", user="ann")
    acme, ann = site.http(site.grant("shop", **ALL, tenants="acme")), site.http(site.grant("ann", **ALL, own_runs=True))
    both = site.http(site.grant("support", **ALL, tenants=["acme", "globex"]))
    start = {"agent": "bank", "goal": "Pay"}
    refused(await both.post("/api/runs", json=start), 403, "cannot leave the tenant out")
    refused(await acme.post("/api/runs", json=start | {"id": theirs.id}), 409, "is taken")
    ours = await site.harness.client.wait((await acme.post("/api/runs", json=start)).json()["id"])
    assert ours.tenant == "acme" and (await acme.get("/api/me")).json()["tenants"] == ["acme"]
    for http, runs in ((acme, [ours]), (ann, [theirs]), (both, [ours, theirs])):
        assert {each["id"] for each in (await http.get("/api/runs")).json()} == {run.id for run in runs}
        assert f'surefoot_runs{{agent="bank",status="needs_human"}} {len(runs)}.0' in (await http.get("/metrics")).text
    async with events_of(acme, "/api/events") as events:
        assert json.loads((await anext(events))["data"]) == {"count": 1}
    assert (await acme.post(path_of(ours, "approve"))).status_code == 200
    assert states(await site.harness.wait(ours)) == ["done"]


@pytest.mark.parametrize("binding", ["tenants:", "tenants: []", "own_runs:"])
def test_empty_binding_is_refused_and_does_not_mean_every_run(binding):
    with pytest.raises(SurefootError, match=binding.partition(":")[0]):
        access_file.parse(f"tokens:\n- name: a\n  token: t\n  rights: view\n  {binding}\n".encode())


async def test_undoing_and_resolving_can_need_the_approvers_role(site):
    site.access["require_approver_role"] = ["undo", "resolve"]
    clerk, finance = (site.http(site.grant(role, ["approve"], roles=[role])) for role in ("clerk", "finance"))
    bank, harness = Bank(approver="finance", **QUICKLY_SETTLED), site.harness

    @bank.pay.undo
    def take_back():
        raise TimeoutError

    payer = bank.agent(model=ScriptedModel(call("pay", amount=5), "Paid."))
    boss = Agent("boss", tools=[payer], model=ScriptedModel(call("bank", goal="Pay"), "Done."))
    run = await harness.approve(await harness.run(boss, "Pay"))
    refused(await clerk.post(f"{path_of(run)}/rollback"), 403, "lacks the role 'finance', which is needed to undo")
    assert (await finance.post(f"{path_of(run)}/rollback")).status_code == 200
    run = await harness.wait(run)
    resolve = {"url": path_of(run, "resolve"), "json": {"happened": True}}
    refused(await clerk.post(**resolve), 403, "needed to resolve")
    assert (await finance.post(**resolve)).status_code == 200


def test_wrong_tokens_wait_longer_and_longer_at_one_address_only():
    tokens = wrong_tokens.WrongTokens()
    delays = [tokens.delay(f"2001:db8::{number}", 0) for number in range(50)]
    assert delays[:22] == [0] * 20 + [0.5, 1] and delays[-1] == 10
    assert tokens.delay("192.0.2.1", 0) == tokens.delay("2001:db8::1", 30) == 0


async def test_right_token_is_not_delayed_by_wrong_ones_from_its_address(site, monkeypatch):
    monkeypatch.setattr(wrong_tokens, "FREE_TRIES", 0)
    assert (await site.http("wrong").get("/api/me")).elapsed.total_seconds() >= 0.5
    assert (await site.http().get(site.link("wrong"))).elapsed.total_seconds() >= 0.5
    monkeypatch.setattr(wrong_tokens.WrongTokens, "slow", None)
    assert (await site.http(site.token).get("/api/me")).status_code == 200
