"""Standing approvals over HTTP."""

from surefoot.testing import ScriptedModel, call
from tests.engine.support import Bank
from tests.web.api import refused


async def test_an_approver_grants_and_revokes_within_their_own_tenant(site):
    agent = Bank(standing_approval=True, approver="finance", escalate={0.001: "director"}).agent()
    model = ScriptedModel(call("pay", amount=4), "Paid.")
    run = await site.harness.run(agent, "Pay", model=model, tenant="acme", user="own")
    rights, listed = ["view", "approve"], "/api/standing-approvals"
    fay = site.http(site.grant("fay", rights, roles=["finance"], tenants=["acme"]))
    other = site.http(site.grant("gus", rights, roles=["finance"], tenants=["globex"]))
    director = site.http(site.grant("di", rights, roles=["director"]))
    own = site.http(site.grant("own", rights, roles=["finance"], own_runs=True))
    assert (await fay.get(f"/api/runs/{run.id}")).json()["pending"][0]["allows_standing"]

    path, terms = f"/api/runs/{run.id}/asks/{run.pending[0].id}/approve", {"covers": "user", "at_most": {"amount": 9.5}}
    refused(await director.post(path, json={"standing": terms}), 403, "grant a standing approval")
    refused(await own.post(path, json={"standing": terms}), 403, "covers a user")
    refused(await fay.post(path, json={"standing": {"duration": "1y"}}), 422, "at most 30d")
    refused(await fay.post(path, json={"standing": {"at_mots": {}}}), 422, "no such field")
    assert "no argument 'sum'" in (await fay.post(path, json={"standing": {"free": ["sum"]}})).json()["detail"]
    edited = await fay.post(path, json={"standing": {}, "arguments": {"amount": 5}})
    assert "An edit cannot grant" in edited.json()["detail"]
    assert (await fay.post(path, json={"standing": terms})).status_code == 200

    [one] = (await fay.get(listed)).json()
    assert (one["by"], one["role"], one["fixed"]) == ("fay", "finance", {"to": "A"})
    assert (one["terms"]["at_most"], (await other.get(listed)).json()) == ({"amount": "9.5"}, [])
    refused(await other.post(f"{listed}/{one['id']}/revoke"), 404, "no standing approval")
    assert (await fay.post(f"{listed}/{one['id']}/revoke")).json()["revoked_by"] == "fay"
    assert [each["status"] for each in (await fay.get(listed, params={"ended": True})).json()] == ["revoked"]
    audited = [each for each in (await fay.get("/api/audit")).json() if each["action"] == "revoke"]
    assert [(each["standing_approval"], each["asked_by"]) for each in audited] == [(one["id"], "fay")]
    assert (await other.get("/api/audit")).json() == []
